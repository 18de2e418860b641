"""Reads users' functions: how they can be called, and which parameters the model fills in."""

import inspect
import re
import typing
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace, UnionType
from typing import Annotated, Any, Union

from turnkeep.agents.context import Context
from turnkeep.core.errors import InvalidInput

_CONTEXT_TYPES = re.compile(r"^((?:\w+\.)*Context)\[.*\]$")


def check_arity(function: object, what: str, *parameters: str) -> None:
    """Refuse a function that cannot be called with just these parameters."""
    way_out = f"Give a function of ({', '.join(parameters)})."
    if not callable(function):
        raise InvalidInput(f"{what} is {function!r}. {way_out}")
    try:
        signature = inspect.signature(function, follow_wrapped=False)
    except (TypeError, ValueError):
        return  # Some built-in functions have no signature.
    try:
        signature.bind(*parameters)
    except TypeError:
        raise InvalidInput(f"{what} takes ({', '.join(signature.parameters)}). {way_out}") from None


def required_parameters(function: Callable[..., Any]) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [
        p.name for p in parameters if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD
    ]


def unbound(function: Callable[..., Any]) -> tuple[Callable[..., Any], set[str]]:
    """The function inside any partials, and the keywords that they bind."""
    bound: set[str] = set()
    while isinstance(function, partial):
        bound |= function.keywords.keys()
        function = function.func
    return function, bound


def local_names(function: Callable[..., Any]) -> dict[str, Any]:
    """The locals that string annotations name. Call it while their scope is still running."""
    definition = _definition(function)
    texts = [a for a in getattr(definition, "__annotations__", {}).values() if isinstance(a, str)]
    wanted = set(re.findall(r"\w+", " ".join(texts)))
    found: dict[str, Any] = {}
    frame = inspect.currentframe()
    while frame and wanted:
        if frame.f_globals is getattr(definition, "__globals__", None) and (
            definition.__qualname__.startswith(f"{frame.f_code.co_qualname}.")
        ):
            found = {k: v for k, v in frame.f_locals.items() if k in wanted} | found
        frame = frame.f_back
    return found


def without_context(
    name: str, function: Callable[..., Any], names: dict[str, Any], *, skip_first: bool = False
) -> tuple[Callable[..., Any], bool]:
    """A stub with only the model's parameters, and whether a context comes before them.

    `skip_first`: the first parameter is a context, whatever its type.
    """
    inner, bound = unbound(function)
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name not in bound]
    parameters = parameters[skip_first:]
    # Only these are resolved: other types may be imported for the type checker alone.
    annotations = {
        p.name: _CONTEXT_TYPES.sub(r"\1", p.annotation)
        if isinstance(p.annotation, str)
        else p.annotation
        for p in parameters
        if p.annotation is not p.empty
    }
    hints = typing.get_type_hints(
        SimpleNamespace(__annotations__=annotations),
        getattr(_definition(function), "__globals__", {}),
        names,
        include_extras=True,
    )
    parameters = [p.replace(annotation=hints.get(p.name, p.empty)) for p in parameters]
    takes_context = bool(parameters) and _is_context(parameters[0].annotation)
    if takes_context and parameters[0].kind is inspect.Parameter.KEYWORD_ONLY:
        raise InvalidInput(f"{name}: make the Context the first parameter, and positional.")
    parameters = parameters[takes_context:]
    if any(_is_context(p.annotation) for p in parameters):
        raise InvalidInput(f"{name}: make the Context the first parameter.")

    def stub() -> None: ...

    stub.__name__ = stub.__qualname__ = name
    stub.__doc__ = inner.__doc__
    stub.__annotations__ = {p.name: hints[p.name] for p in parameters if p.name in hints}
    stub.__dict__["__signature__"] = inspect.Signature(parameters)
    return stub, takes_context or skip_first


def return_type(function: Callable[..., Any], names: dict[str, Any]) -> Any:
    """`Any` if it has none, or one that is imported for the type checker alone."""
    definition = _definition(function)
    try:
        only = SimpleNamespace(__annotations__={"return": definition.__annotations__["return"]})
        return typing.get_type_hints(only, definition.__globals__, names, include_extras=True)[
            "return"
        ]
    except Exception:
        return Any


def _definition(function: Callable[..., Any]) -> Any:
    """The `def` that holds the annotations."""
    inner = inspect.unwrap(unbound(function)[0])
    if inspect.isclass(inner):
        return inner.__init__
    return inner if inspect.isroutine(inner) else type(inner).__call__


def _is_context(hint: Any) -> bool:
    if typing.get_origin(hint) in (Annotated, Union, UnionType):
        return any(map(_is_context, typing.get_args(hint)))
    if type(hint).__name__ == "TypeAliasType":
        return _is_context(hint.__value__)
    return (typing.get_origin(hint) or hint) is Context
