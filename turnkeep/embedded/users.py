"""Joining and leaving a folder's servers.

A user is a process that needs them. The first starts the supervisor, and the last stops it.
"""

import asyncio
import contextlib
import subprocess
import sys
import time
from collections.abc import AsyncIterator
from pathlib import Path

from turnkeep.core.errors import InvalidInput, Unavailable
from turnkeep.embedded import ports, programs
from turnkeep.embedded.home import Home
from turnkeep.embedded.locks import POLL_SECONDS, Lock

_SECONDS_TO_LOCK = 300  # longer than the slowest start
_SECONDS_TO_STOP = 30


@contextlib.asynccontextmanager
async def using(path: Path) -> AsyncIterator[dict[str, int]]:
    """Count as a user of the folder's servers, and yield their ports by role."""
    pins = ports.pinned()
    home = Home(path)
    home.create()
    with (
        Lock(home.lifecycle_lock) as lifecycle,
        Lock(home.users_lock) as users,
        Lock(home.supervisor_lock) as supervisor,
    ):
        try:
            await _join(home, users, supervisor)
            yield _published(home, pins)
        finally:
            await _leave(home, lifecycle, users, supervisor)


async def _acquire(lifecycle: Lock) -> None:
    deadline = time.monotonic() + _SECONDS_TO_LOCK
    while not lifecycle.try_acquire():
        if time.monotonic() > deadline:
            raise Unavailable(
                f"Another process has held {lifecycle.path} for minutes. "
                "Resume or stop it, or set TURNKEEP_HOME to another folder."
            )
        await asyncio.sleep(POLL_SECONDS)


async def _join(home: Home, users: Lock, supervisor: Lock) -> None:
    # A separate descriptor: if this task is cancelled, the new supervisor keeps the lock.
    with Lock(home.lifecycle_lock) as lifecycle:
        await _acquire(lifecycle)
        users.try_acquire(shared=True)
        if not supervisor.held_elsewhere():
            # Install in this process, so that progress shows, and outside the lock: it can be slow.
            lifecycle.release()
            for name in ("redis-server", "temporal"):
                await asyncio.to_thread(programs.find, name)
            await _acquire(lifecycle)
            if not supervisor.held_elsewhere():
                await _start_supervisor(home, lifecycle)
        lifecycle.release()


async def _start_supervisor(home: Home, lifecycle: Lock) -> None:
    def start() -> subprocess.Popen[bytes]:
        with home.log.open("ab") as log:
            return subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-m",
                    "turnkeep.embedded.supervisor",
                    home.path,
                    str(lifecycle.fd),
                ],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                pass_fds=[lifecycle.fd],
                start_new_session=True,
            )

    output, _ = await asyncio.to_thread(start().communicate)
    if output != b"ready":
        raise Unavailable(
            output.decode(errors="replace")
            or f"The embedded servers did not start. See {home.log}."
        )


def _published(home: Home, pins: dict[str, int]) -> dict[str, int]:
    status = home.read()
    if status.error:
        raise Unavailable(status.error)
    if status.ports.keys() != ports.VARIABLES.keys():
        raise Unavailable(
            f"The servers in {home.path} have lost the record of their ports. "
            "Stop the processes that use them, and start again."
        )
    for role, port in pins.items():
        if status.ports[role] != port:
            raise InvalidInput(
                f"{ports.VARIABLES[role]} is {port}, but the server in {home.path} already runs "
                f"on port {status.ports[role]}. Unset it, or stop the processes that use them."
            )
    return status.ports


async def _leave(home: Home, lifecycle: Lock, users: Lock, supervisor: Lock) -> None:
    await _acquire(lifecycle)
    users.release()
    if users.try_acquire():
        users.release()
        stopping = asyncio.get_running_loop().run_in_executor(None, _stop, home, supervisor)
        try:
            await asyncio.shield(stopping)
        finally:
            await stopping  # if cancelled, the thread still uses the locks
    lifecycle.release()


def _stop(home: Home, supervisor: Lock) -> None:
    from turnkeep.embedded.supervisor import stop_leftovers

    supervisor.terminate_holder(_SECONDS_TO_STOP)
    stop_leftovers(home)
