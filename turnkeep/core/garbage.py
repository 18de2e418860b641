"""The pace of Python's cycle collector."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_YOUNG_OBJECTS = 50_000


@contextmanager
def collecting_less_often() -> Iterator[None]:
    """At the default pace, loading one long session sets off collections of the whole heap."""
    young, *older = gc.get_threshold()
    if not 0 < young < _YOUNG_OBJECTS:
        yield
        return
    gc.set_threshold(_YOUNG_OBJECTS, *older)
    try:
        yield
    finally:
        gc.set_threshold(young, *older)
