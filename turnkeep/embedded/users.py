"""Joining and leaving a folder's servers. The first user starts the keeper; the last stops it."""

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

_SECONDS_AT_GATE = 300  # longer than the slowest start
_SECONDS_TO_STOP = 30


@contextlib.asynccontextmanager
async def using(path: Path) -> AsyncIterator[dict[str, int]]:
    """Count as a user of the folder's servers, and yield their ports by role."""
    pins = ports.pinned()
    home = Home(path)
    home.create()
    with (
        Lock(home.gate_lock) as gate,
        Lock(home.users_lock) as users,
        Lock(home.keeper_lock) as keeper,
    ):
        try:
            await _join(home, users, keeper)
            yield _published(home, pins)
        finally:
            await _leave(home, gate, users, keeper)


async def _enter(gate: Lock) -> None:
    deadline = time.monotonic() + _SECONDS_AT_GATE
    while not gate.take():
        if time.monotonic() > deadline:
            raise Unavailable(
                f"Another process has held {gate.path} for minutes. "
                "Resume or stop it, or set TURNKEEP_HOME to another folder."
            )
        await asyncio.sleep(POLL_SECONDS)


async def _join(home: Home, users: Lock, keeper: Lock) -> None:
    for programs_found in (False, True):
        # An opening of its own: if this task is cancelled, the new keeper goes on holding it.
        with Lock(home.gate_lock) as gate:
            await _enter(gate)
            users.take(shared=True)
            up = keeper.held_elsewhere()
            if not up and programs_found:
                await _start_keeper(home, gate)
            gate.release()
        if up or programs_found:
            return
        # Here, so that the user sees an install's progress; outside the gate, as it can be slow.
        for name in ("redis-server", "temporal"):
            await asyncio.to_thread(programs.find, name)


async def _start_keeper(home: Home, gate: Lock) -> None:
    def start() -> subprocess.Popen[bytes]:
        with home.log.open("ab") as log:
            return subprocess.Popen(
                [sys.executable, "-P", "-m", "turnkeep.embedded.keeper", home.path, str(gate.fd)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                pass_fds=[gate.fd],
                start_new_session=True,
            )

    said, _ = await asyncio.to_thread(start().communicate)
    if said != b"ready":
        raise Unavailable(
            said.decode(errors="replace") or f"The embedded servers did not start. See {home.log}."
        )


def _published(home: Home, pins: dict[str, int]) -> dict[str, int]:
    record = home.read()
    if record.error:
        raise Unavailable(record.error)
    if record.ports.keys() != ports.VARIABLES.keys():
        raise Unavailable(
            f"The servers in {home.path} have lost the record of their ports. "
            "Stop the processes that use them, and start again."
        )
    for role, port in pins.items():
        if record.ports[role] != port:
            raise InvalidInput(
                f"{ports.VARIABLES[role]} is {port}, but the server in {home.path} already runs "
                f"on port {record.ports[role]}. Unset it, or stop the processes that use them."
            )
    return record.ports


async def _leave(home: Home, gate: Lock, users: Lock, keeper: Lock) -> None:
    await _enter(gate)
    users.release()
    if users.take():
        users.release()
        stopping = asyncio.get_running_loop().run_in_executor(None, _stop, home, keeper)
        try:
            await asyncio.shield(stopping)
        finally:
            await stopping  # if cancelled, the thread still uses the locks
    gate.release()


def _stop(home: Home, keeper: Lock) -> None:
    from turnkeep.embedded.keeper import stop_leftovers

    keeper.evict(_SECONDS_TO_STOP)
    stop_leftovers(home)
