"""The pace of Python's cycle collector."""

import gc

_YOUNG_OBJECTS = 50_000


def collect_less_often() -> None:
    """At the default pace, loading one long session sets off collections of the whole heap."""
    young, *older = gc.get_threshold()
    if 0 < young < _YOUNG_OBJECTS:
        gc.set_threshold(_YOUNG_OBJECTS, *older)
