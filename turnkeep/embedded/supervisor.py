"""The supervisor: a detached process that runs a folder's servers while any process uses them.

Run as `python -m turnkeep.embedded.supervisor HOME LOCK_FD`. It inherits the held lifecycle lock,
so that nobody joins half-started servers even if its parent dies. It writes `ready` to stdout, or
why it failed.
"""

import contextlib
import logging
import os
import signal
import sys
import time
from pathlib import Path

from turnkeep.core.errors import TurnkeepError, Unavailable
from turnkeep.embedded import ports
from turnkeep.embedded.home import Home, Status
from turnkeep.embedded.locks import Lock
from turnkeep.embedded.processes import RedisServer, TemporalServer

_log = logging.getLogger(__name__)


def stop_leftovers(home: Home) -> None:
    """Stop the servers of a supervisor that was killed."""
    TemporalServer.stop_leftover(home.temporal)
    RedisServer.stop_leftover(home.redis)


def _choose_ports(home: Home) -> dict[str, int]:
    chosen = ports.pinned()
    for role, port in chosen.items():
        if not ports.is_free(port):
            raise Unavailable(
                f"{ports.VARIABLES[role]} asks for port {port}, which is in use or not allowed. "
                "Stop the program that listens there, choose another port, or unset the variable."
            )
    remembered = home.read().ports
    for role in ports.VARIABLES:
        if role not in chosen:
            port = remembered.get(role, 0)
            while not 0 < port < 65536 or port in chosen.values() or not ports.is_free(port):
                port = ports.free_port()
            chosen[role] = port
    return chosen


class _Supervisor:
    def __init__(self, home: Home) -> None:
        stop_leftovers(home)
        self._home = home
        self._ports = _choose_ports(home)
        self._servers = (
            RedisServer(home.redis, self._ports["redis"]),
            TemporalServer(home.temporal, self._ports["temporal"], self._ports["ui"]),
        )

    def start(self) -> None:
        """Start each server that is down."""
        for server in self._servers:
            if server.pid is None:
                _log.info("starting %s on port %d", server.program, server.port)
                server.start()
        self._home.write(Status(self._ports))

    def stop(self) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        for server in reversed(self._servers):
            server.stop()
        _log.info("stopped")

    def watch(self, lifecycle: Lock, users: Lock) -> None:
        """Restart servers that die. Return, holding `lifecycle`, once the last user has gone."""
        retry_at = 0.0
        while True:
            time.sleep(0.1)
            if not lifecycle.try_acquire():
                continue
            if users.try_acquire():
                users.release()
                return
            if time.monotonic() > retry_at and any(s.pid is None for s in self._servers):
                try:
                    self.start()
                except (TurnkeepError, OSError) as error:
                    _log.error("%s", error)
                    retry_at = time.monotonic() + 1
                    with contextlib.suppress(OSError):
                        self._home.write(Status(self._ports, str(error)))
            lifecycle.release()


def _run(home: Home, inherited_lock_fd: int) -> None:
    # Never closed: the locks must last until the process has gone.
    alive, lifecycle, users = (
        Lock(home.supervisor_lock),
        Lock(home.lifecycle_lock),
        Lock(home.users_lock),
    )
    if not alive.wait(5):
        raise Unavailable(f"Another supervisor runs in {home.path}. Try again.")
    alive.record_holder(os.getpgrp())
    supervisor = _Supervisor(home)
    try:
        supervisor.start()
        os.close(inherited_lock_fd)
        with contextlib.suppress(BrokenPipeError):  # the parent died; others may be waiting
            os.write(sys.stdout.fileno(), b"ready")
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        supervisor.watch(lifecycle, users)
    finally:
        supervisor.stop()
        alive.release()  # before `lifecycle`, so that the next user sees no supervisor


def main() -> None:
    if os.fork():  # daemonise, so that the parent has no child to reap
        os._exit(0)
    os.setsid()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    try:
        _run(Home(Path(sys.argv[1])), int(sys.argv[2]))
    except (TurnkeepError, OSError) as error:
        _log.error("%s", error)
        sys.stdout.buffer.write(str(error).encode(errors="replace"))
        sys.exit(1)


if __name__ == "__main__":
    main()
