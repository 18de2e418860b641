"""Real Temporal and Redis servers in a folder, shared by every process that uses that folder."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

from turnkeep.core.errors import Unavailable
from turnkeep.embedded.home import DEFAULT_HOME, DefaultHome, Home
from turnkeep.embedded.ports import HOST
from turnkeep.embedded.project import Project

__all__ = ["Addresses", "located", "running"]


@dataclass(frozen=True)
class Addresses:
    """Where the servers listen: Temporal's `host:port`, Redis's URL and the URL of the UI."""

    temporal: str
    redis_url: str
    ui: str | None


@contextlib.asynccontextmanager
async def located(home: Path) -> AsyncIterator[Path]:
    """The folder that the setting `home` stands for. By default, that is the project's store."""
    _check_system()
    from turnkeep.embedded import placement  # needs fcntl

    if not (isinstance(home, DefaultHome) and home == DEFAULT_HOME):
        yield placement.named(Home(home).path)
        return
    project = Project.around(Path.cwd())
    store = await asyncio.to_thread(placement.store_for, project)
    try:
        yield store
    finally:
        # It may have been in use until now, or a repository may have been made meanwhile.
        await asyncio.to_thread(placement.protect, Project.at(project.folder))


@contextlib.asynccontextmanager
async def running(home: Path) -> AsyncIterator[Addresses]:
    """Start the servers that keep their data in `home`, or join them if they are up.

    They stop when the last process that uses them exits or is killed. On a normal exit it waits for
    them to stop, so the folder can then be deleted or opened again.
    """
    _check_system()
    from turnkeep.embedded.users import using  # needs fcntl

    async with using(home) as ports:
        yield Addresses(
            temporal=f"{HOST}:{ports['temporal']}",
            redis_url=f"redis://{HOST}:{ports['redis']}/0",
            ui=f"http://{HOST}:{ports['ui']}",
        )


def _check_system() -> None:
    if os.name != "posix":
        raise Unavailable(
            "The embedded servers need Linux or macOS. On Windows, use WSL, "
            "or set TEMPORAL_ADDRESS and TURNKEEP_REDIS_URL to your own servers."
        )
