"""Replaces the worker when the app's Python files change. The rest of the process stays up."""

import asyncio
import importlib.util
import sys
import sysconfig
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from watchfiles import PythonFilter, awatch

from turnkeep.cli.app_loader import load_app, with_location
from turnkeep.cli.render.text import line
from turnkeep.cli.terminal import Terminal
from turnkeep.workers import Tuning, running

if TYPE_CHECKING:
    from turnkeep.app import App
    from turnkeep.client import Client

_LIBRARIES = [
    Path(__file__).resolve().parents[1],
    *(Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "platlib")),
]


@asynccontextmanager
async def reloading(
    source: str, terminal: Terminal, app: "App", tk: "Client", tuning: Tuning | None = None
) -> AsyncIterator[None]:
    roots, stop = _roots(source), asyncio.Event()
    started = asyncio.Event()

    async def serve() -> None:
        changed = asyncio.Event()
        async with AsyncExitStack() as worker, asyncio.TaskGroup() as group:
            group.create_task(watch(changed))
            await worker.enter_async_context(running(app, tk, tuning))
            started.set()
            while await changed.wait() and not stop.is_set():
                changed.clear()
                await replace(worker)

    async def watch(changed: asyncio.Event) -> None:
        folders = {file.parent for file in _own_modules(roots).values()} or roots
        try:
            async for _ in awatch(
                *folders,
                watch_filter=PythonFilter(),
                stop_event=stop,
                ignore_permission_denied=True,
            ):
                changed.set()
        except (OSError, RuntimeError) as error:
            terminal.error(f"Files cannot be watched, so edits need a restart: {error}")
            await stop.wait()
        changed.set()

    async def replace(worker: AsyncExitStack) -> None:
        try:
            fresh = await asyncio.to_thread(_load_again, source, roots)
        except Exception as error:
            terminal.error(f"{error}\nNot reloaded. Correct it and save again.")
            return
        try:
            await worker.aclose()
            await worker.enter_async_context(running(fresh, tk, tuning))
        except Exception as error:
            way_out = "Not reloaded, and no worker is running. Correct it and save again."
            terminal.error(f"{with_location(error)}\n{way_out}")
        else:
            terminal.say(line(("Reloaded", "bold green"), f": agents {', '.join(fresh.agents)}."))

    # One task enters and leaves every worker, as Temporal's worker requires.
    async with asyncio.TaskGroup() as group:
        group.create_task(serve())
        await started.wait()
        try:
            yield
        finally:
            stop.set()


def _roots(source: str) -> set[Path]:
    """The folders that `load_app` imports the user's code from."""
    file = Path(source if Path(source).is_file() else source.rpartition(":")[0])
    if not file.is_file():
        return {Path.cwd()}
    root = file.resolve().parent
    while (root.parent / "__init__.py").is_file():
        root = root.parent
    return {Path.cwd(), root}


def _own_modules(roots: set[Path]) -> dict[str, Path]:
    own = {}
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if name.startswith("__") or not isinstance(file, str) or not file.endswith(".py"):
            continue
        if "site-packages" in file:
            continue
        path = Path(file).resolve()
        if any(map(path.is_relative_to, roots)) and not any(map(path.is_relative_to, _LIBRARIES)):
            own[name] = path
    return own


def _load_again(source: str, roots: set[Path]) -> "App":
    for name, path in _own_modules(roots).items():
        del sys.modules[name]
        # Cached bytecode looks current after an edit of the same length within the same second.
        with suppress(OSError):
            Path(importlib.util.cache_from_source(str(path))).unlink()
    importlib.invalidate_caches()
    return load_app(source)
