"""An event loop with no I/O and no timers.

On it, "run until the flow waits" is exact, and tasks take their turns in the same order each time.
"""

import asyncio
import contextvars
import os
import sys
import threading
import traceback
from collections import deque
from collections.abc import Callable, Coroutine
from functools import cache
from typing import Any, NoReturn

from turnkeep.core.errors import FlowFailed

_TIMERS = (
    "used asyncio's timers, which a replay would run again. "
    "Use ctx.sleep, or the timeout of ctx.ask or ctx.event"
)
_IO = (
    "used the network, a thread or a process, which a replay would do again. "
    "Do that in a tool, and ctx.call it"
)
_IO_METHODS = (
    "run_in_executor", "getaddrinfo", "getnameinfo", "create_connection", "create_server",
    "create_unix_connection", "create_unix_server", "create_datagram_endpoint", "start_tls",
    "subprocess_exec", "subprocess_shell", "connect_read_pipe", "connect_write_pipe", "add_reader",
    "add_writer", "sock_connect", "sock_accept", "sock_recv", "sock_recv_into", "sock_sendall",
    "add_signal_handler", "call_soon_threadsafe",
)  # fmt: skip
_IO_EVENTS = frozenset(
    {
        "socket.connect",
        "socket.bind",
        "socket.getaddrinfo",
        "socket.gethostbyname",
        "http.client.send",
        "subprocess.Popen",
        "os.system",
    }
)

_FILES = "changed a file or a database, which a replay would do again. Do that in a tool"
_FILE_EVENTS = frozenset(
    {
        "os.mkdir",
        "os.rmdir",
        "os.link",
        "os.symlink",
        "os.chmod",
        "os.remove",
        "os.rename",
        "os.truncate",
        "sqlite3.connect",
    }
)
# Importing a module writes its bytecode, and a log's handler may open or rotate its file.
_MAY_WRITE = ("importlib.", "logging")

_running = threading.local()


class FlowLoop(asyncio.AbstractEventLoop):
    def __init__(self) -> None:
        self._ready: deque[tuple[asyncio.Handle, Callable[..., Any], Any, contextvars.Context]] = (
            deque()
        )
        self.tasks: dict[asyncio.Task[Any], None] = {}
        """Those that have not ended, oldest first."""
        self.misuse: tuple[str, traceback.StackSummary] | None = None
        """What the flow did that it must not, and where. Catching the error does not undo it."""
        self.stopped = False
        _watch_blocking_io()

    def run_until_idle(self) -> None:
        outer = asyncio._get_running_loop()
        asyncio._set_running_loop(self)
        _running.loop = self
        try:
            while self._ready and not self.stopped:
                handle, callback, args, context = self._ready.popleft()
                if not handle.cancelled():
                    try:
                        context.run(callback, *args)
                    except (SystemExit, KeyboardInterrupt):
                        continue  # Its task has the exception too.
        finally:
            _running.loop = None
            asyncio._set_running_loop(outer)

    def refuse(self, what: str) -> NoReturn:
        self.misuse = self.misuse or (what, traceback.extract_stack())
        raise FlowFailed(f"The flow {what}.")

    def call_soon(  # type: ignore[override]
        self, callback: Callable[..., Any], *args: Any, context: contextvars.Context | None = None
    ) -> asyncio.Handle:
        context = context or contextvars.copy_context()
        handle = asyncio.Handle(callback, args, self, context)
        self._ready.append((handle, callback, args, context))
        return handle

    def create_future(self) -> asyncio.Future[Any]:
        return asyncio.Future(loop=self)

    def create_task(self, coro: Coroutine[Any, Any, Any], **options: Any) -> asyncio.Task[Any]:  # type: ignore[override]
        options.pop("eager_start", None)
        task = asyncio.Task(coro, loop=self, **options)
        self.tasks[task] = None
        task.add_done_callback(self.tasks.pop)
        return task

    def get_debug(self) -> bool:
        return False

    def is_running(self) -> bool:
        return True

    def is_closed(self) -> bool:
        return False

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        """These would be logged again at each replay, and a call's failure is recorded anyway."""


def _refusing(what: str) -> Callable[..., NoReturn]:
    def method(loop: FlowLoop, *_: Any, **__: Any) -> NoReturn:
        loop.refuse(what)

    return method


for _name in ("time", "call_later", "call_at", *_IO_METHODS):
    setattr(FlowLoop, _name, _refusing(_IO if _name in _IO_METHODS else _TIMERS))


@cache
def _watch_blocking_io() -> None:
    """Blocking libraries never reach the loop. An audit hook cannot be removed, so it is added late."""

    def hook(event: str, args: tuple[Any, ...]) -> None:
        writes = event in _FILE_EVENTS or (event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR))
        if (writes or event in _IO_EVENTS) and (loop := getattr(_running, "loop", None)):
            if not writes:
                loop.refuse(_IO)
            stack = traceback.walk_stack(sys._getframe())
            if not any(f.f_globals.get("__name__", "").startswith(_MAY_WRITE) for f, _ in stack):
                loop.refuse(_FILES)

    sys.addaudithook(hook)
