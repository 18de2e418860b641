"""A function's parameters as a JSON schema, and JSON as its arguments. pydantic-ai derives both."""

import inspect
import json
import typing
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_json

from turnkeep.agents.context import Context
from turnkeep.core.asks import Checked
from turnkeep.core.errors import InvalidInput
from turnkeep.core.wire import JsonObject, canonical, explain


class Signature:
    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        from pydantic_ai import Tool

        try:
            shown, self._takes_context = _without_context(name, function)
            self._schema = Tool(shown, takes_ctx=False).function_schema
        except InvalidInput:
            raise
        except Exception as error:
            reason = str(error).strip().partition("\n\n")[0]
            raise InvalidInput(
                f"The parameters of {name} cannot be described to a model: {reason} "
                "Give each a type that JSON can hold, defined at module level."
            ) from None
        self.description = self._schema.description or ""
        self.schema = self._schema.json_schema
        self._aliases = {name: alias for alias, name in self._schema.parameter_names.items()}

    def check(self, args: JsonObject) -> Checked:
        values = self._validate(args)
        single = self._schema.single_arg_name
        named = (
            values[single] if single else {self._aliases.get(k, k): v for k, v in values.items()}
        )
        shown = json.loads(to_json(named, inf_nan_mode="strings", fallback=repr))
        with suppress(InvalidInput, TypeError, ValueError):
            if self._validate(shown) == values:
                return Checked(args=shown)
        # A validator transforms its input, so the call runs from the model's own words. Defaults
        # are pinned, since one may differ each time it is made.
        with suppress(InvalidInput, TypeError, ValueError):
            if self._validate(pinned := {**shown, **args}) == values:
                return Checked(args=shown, source=pinned)
        return Checked(args=shown, source=args)

    def bind(self, ctx: Context, args: JsonObject) -> tuple[list[Any], dict[str, Any]]:
        values = self._validate(args)
        positional: list[Any] = [ctx] if self._takes_context else []
        positional += [values.pop(name) for name in self._schema.positional_fields]
        if rest := self._schema.var_positional_field:
            positional += values.pop(rest)
        return positional, values

    def _validate(self, args: JsonObject) -> dict[str, Any]:
        try:
            return dict(self._schema.validator.validate_json(canonical(args)))
        except ValidationError as error:
            raise InvalidInput(explain(error)) from None


def _without_context(name: str, function: Callable[..., Any]) -> tuple[Callable[..., Any], bool]:
    inner = function.func if isinstance(function, partial) else function
    annotated = inner if inspect.isroutine(inner) else type(inner).__call__
    hints = typing.get_type_hints(annotated, include_extras=True)
    parameters = [
        p.replace(annotation=hints.get(p.name, p.empty))
        for p in inspect.signature(function).parameters.values()
    ]
    takes_context = bool(parameters) and parameters[0].annotation is Context
    parameters = parameters[takes_context:]
    if any(p.annotation is Context for p in parameters):
        raise InvalidInput(f"{name}: make the Context the first parameter.")

    def shown() -> None: ...

    shown.__name__ = shown.__qualname__ = name
    shown.__doc__ = inner.__doc__
    shown.__annotations__ = {
        p.name: p.annotation for p in parameters if p.annotation is not p.empty
    }
    shown.__dict__["__signature__"] = inspect.Signature(parameters)
    return shown, takes_context
