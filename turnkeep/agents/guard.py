"""Guards: an application's checks on what goes into and comes out of a turn."""

import difflib
import inspect
from collections.abc import Iterable

from turnkeep.agents.parameters import check_arity
from turnkeep.core.errors import InvalidInput
from turnkeep.core.wire import Duration, seconds

_PARAMETERS = {
    "message": ("ctx", "text"),
    "request": ("ctx", "messages"),
    "call": ("ctx", "tool", "args"),
    "result": ("ctx", "tool", "text"),
    "answer": ("ctx", "output"),
}


class Guard:
    """Checks or changes what goes into and comes out of a turn.

    Subclass it, and define any of these methods, sync or async.

    - `message(ctx, text)`: a user's message, before the session has it.
    - `request(ctx, messages)`: pydantic-ai messages on their way to a model.
    - `call(ctx, tool, args)`: a call's validated arguments. It may return only an `Approval`.
    - `result(ctx, tool, text)`: a call's result, before it is stored.
    - `answer(ctx, output)`: the final answer. `raise Retry("why")` sends it back to the model.

    Return None to accept the value, return another to replace it, or `raise Reject("why")`.
    """

    timeout: Duration = 30.0
    """The time limit for each method. A timeout or an unexpected error counts as a rejection."""


class Reject(Exception):
    """Raise it in a guard to block a value. Anyone who can read the turn sees the reason."""


class Retry(Exception):
    """Raise it in an `answer` guard to have the model answer again. The model reads the reason."""


def defining(guards: Iterable[Guard], method: str) -> list[Guard]:
    return [guard for guard in guards if callable(getattr(guard, method, None))]


def checked_guards(guards: object, owner: str) -> list[Guard]:
    if isinstance(guards, str) or not isinstance(guards, Iterable):
        raise InvalidInput(f"{owner}: guards takes a list; write guards=[...].")
    return [_checked(guard, owner) for guard in guards]


def _checked(guard: object, owner: str) -> Guard:
    if isinstance(guard, type) and issubclass(guard, Guard):
        raise InvalidInput(f"{owner}: a guard is a class; write {guard.__name__}().")
    if not isinstance(guard, Guard):
        raise InvalidInput(f"{owner}: {guard!r} is not a guard. Subclass turnkeep.Guard.")
    name = type(guard).__name__
    missing = [method for method in _PARAMETERS if not defining([guard], method)]
    # A misspelt method would guard nothing, in silence.
    for other, _ in inspect.getmembers(type(guard), inspect.isfunction):
        meant = difflib.get_close_matches(other, missing, 1, cutoff=0.85)
        if meant and not other.startswith("_"):
            raise InvalidInput(
                f"{name}.{other} is never called. Name it {meant[0]}, or _{other} if it is a helper."
            )
    if len(missing) == len(_PARAMETERS):
        raise InvalidInput(f"{name} guards nothing. Define one of: {', '.join(_PARAMETERS)}.")
    for method, parameters in _PARAMETERS.items():
        if method not in missing:
            check_arity(getattr(guard, method), f"{name}.{method}", *parameters)
    seconds(guard.timeout, f"{name}.timeout")
    return guard
