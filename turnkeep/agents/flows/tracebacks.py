"""Finds the user's own line in a flow's traceback."""

import sysconfig
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

_LIBRARIES = (
    str(Path(__file__).parents[2]) + "/",
    "<frozen",
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
)


def where(frames: traceback.StackSummary, function: Callable[..., Any]) -> str:
    """A line like "At flows.py:12, in total: return 1 / 0", or nothing if no frame is the user's."""
    home = getattr(getattr(function, "__code__", None), "co_filename", None)
    for frame in reversed(frames):
        if frame.filename == home or not frame.filename.startswith(_LIBRARIES):
            source = f": {frame.line:.200}" if frame.line else ""
            return f"\nAt {Path(frame.filename).name}:{frame.lineno}, in {frame.name}{source}"
    return ""
