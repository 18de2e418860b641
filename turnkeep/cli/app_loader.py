"""Finds the `App` that a command line names: `FILE`, `MODULE`, or either with `:name`."""

import importlib
import importlib.util
import sys
import sysconfig
import traceback
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from turnkeep.core.errors import InvalidInput, TurnkeepError

if TYPE_CHECKING:
    from turnkeep.app import App


class _AppNotFound(Exception):
    """The app's own file or module was not found, as opposed to something that it imports."""


def load_app(spec: str) -> "App":
    target, _, name = spec.rpartition(":")
    if not target or not name.isidentifier():
        target, name = spec, ""
    try:
        module = _import(target)
    except _AppNotFound:
        raise InvalidInput(
            f"There is no file or module {target!r}. Give one that holds an App, like agents.py "
            "or shop.agents:app."
        ) from None
    except (Exception, SystemExit) as error:
        raise TurnkeepError(f"{target} cannot be loaded.\n{with_location(error)}") from error
    return _pick(module, target, name)


def _import(target: str) -> ModuleType:
    _add_to_path(Path.cwd())
    if Path(target).is_file():
        return _import_file(Path(target).resolve())
    if not all(part.isidentifier() for part in target.split(".")) or target.endswith(".py"):
        raise _AppNotFound
    try:
        return importlib.import_module(target)
    except ModuleNotFoundError as error:
        if f"{target}.".startswith(f"{error.name}."):
            raise _AppNotFound from None
        raise


def _import_file(path: Path) -> ModuleType:
    """Import a file under the name that its sibling modules use, so that it runs only once."""
    parts, root = [] if path.stem == "__init__" else [path.stem], path.parent
    while (root / "__init__.py").is_file():
        parts, root = [root.name, *parts], root.parent
    _add_to_path(root)
    if root != path.parent:
        return importlib.import_module(".".join(parts))
    name = f"_app_{path.stem}" if path.stem in sys.modules else path.stem
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise _AppNotFound
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _add_to_path(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


def with_location(error: BaseException) -> str:
    """The error's message, prefixed with the last line of the user's own code that led to it."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}:{error.lineno}: {type(error).__name__}: {error.msg}"
    message = str(error) if isinstance(error, TurnkeepError) else f"{type(error).__name__}: {error}"
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith("<")
        and not Path(frame.filename).is_relative_to(Path(__file__).parents[1])
    ]
    libraries = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
    own = [f for f in frames if not any(map(Path(f.filename).is_relative_to, libraries))]
    # turnkeep's own errors say what is wrong, and a library's line would add nothing.
    if not (frames := own if isinstance(error, TurnkeepError) else own or frames):
        return message
    return f"{frames[-1].filename}:{frames[-1].lineno}: {message}"


def _pick(module: ModuleType, target: str, name: str) -> "App":
    from turnkeep.app import App

    apps = {key: value for key, value in vars(module).items() if isinstance(value, App)}
    if not apps:
        raise InvalidInput(f"{target} holds no App. Add one at its top level: app = App(agent)")
    if not name and len({id(app) for app in apps.values()}) == 1:
        return next(iter(apps.values()))
    if (name or "app") in apps:
        return apps[name or "app"]
    problem = f"has no App called {name!r}" if name else "holds several Apps"
    raise InvalidInput(f"{target} {problem}. Choose: {', '.join(f'{target}:{a}' for a in apps)}")
