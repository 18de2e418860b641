"""Derives a function's JSON schema with pydantic-ai, and validates arguments against it."""

import dataclasses
import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from pydantic import BaseModel, RootModel, ValidationError
from pydantic_core import to_json

from turnkeep.agents.parameters import unbound, without_context
from turnkeep.agents.unions import Unions
from turnkeep.core.arguments import masked
from turnkeep.core.asks.models import ValidatedArgs
from turnkeep.core.errors import InvalidInput
from turnkeep.core.wire import JsonObject, canonical, explain


class Signature:
    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        names: dict[str, Any],
        *,
        skip_first: bool = False,
    ) -> None:
        from pydantic_ai import Tool

        try:
            shown, self._takes_context = without_context(
                name, function, names, skip_first=skip_first
            )
            self._schema = Tool(
                shown, takes_ctx=False, schema_generator=_schema_generator()
            ).function_schema
        except InvalidInput:
            raise
        except Exception as error:
            reason = str(error).strip().partition("\n\n")[0]
            raise InvalidInput(
                f"The parameters of {name} cannot be described to a model: {reason} "
                "Give each a type that JSON can hold, defined at module level."
            ) from None
        self._bound = unbound(function)[1]
        self.description = self._schema.description or ""
        self.schema = self._schema.json_schema
        self._unions = Unions(self.schema, self._schema.validator)
        self._aliases = {name: alias for alias, name in self._schema.parameter_names.items()}

    def check(self, args: JsonObject, *, exact: bool) -> ValidatedArgs:
        """Validate `args`. With `exact`, refuse them if they might differ when the tool runs."""
        values = self._validate(args)
        single = self._schema.single_arg_name
        named = {self._aliases.get(name, name): value for name, value in values.items()}
        self._unions.check(args, values[single] if single else named)
        shown = self._show(values)
        with suppress(InvalidInput, TypeError, ValueError):
            if self._validate(shown) == values:
                return ValidatedArgs(args=shown)
        # A validator transforms its input, so the call runs from the model's raw JSON. Defaults
        # are pinned where possible, since a default factory may give a new value each time.
        pinned = _with_defaults(args, shown)
        for same_values in True, False:  # Some values, such as NaN, equal nothing.
            for source in (pinned, args) if same_values else (args, pinned):
                with suppress(InvalidInput, TypeError, ValueError):
                    again = self._validate(source)
                    if again == values if same_values else self._show(again) == shown:
                        return ValidatedArgs(args=shown, source=source)
        if exact:
            raise InvalidInput(
                "they validate to different values each time, so the tool's validators must be "
                "made repeatable"
            )
        return ValidatedArgs(args=shown, source=args)

    def _show(self, values: dict[str, Any]) -> JsonObject:
        if single := self._schema.single_arg_name:
            shown = _as_json(values[single])
            shown = shown if isinstance(shown, dict) else {single: shown}
        else:
            shown = {self._aliases.get(name, name): _as_json(v) for name, v in values.items()}
        return masked(shown, self.schema)

    def bind(self, ctx: object, args: JsonObject) -> tuple[list[Any], dict[str, Any]]:
        values = self._validate(args)
        positional: list[Any] = [ctx] if self._takes_context else []
        positional += [values.pop(name) for name in self._schema.positional_fields]
        if rest := self._schema.var_positional_field:
            positional += values.pop(rest)
        return positional, values

    def _validate(self, args: JsonObject) -> dict[str, Any]:
        if not self._schema.single_arg_name and (fixed := self._bound & args.keys()):
            raise InvalidInput(f"{min(fixed)}: this argument cannot be set")
        try:
            return dict(self._schema.validator.validate_json(canonical(args)))
        except ValidationError as error:
            raise InvalidInput(explain(error)) from None


@cache
def _schema_generator() -> Any:
    from pydantic_ai.tools import GenerateToolJsonSchema

    class MarkingSecrets(GenerateToolJsonSchema):
        """pydantic marks a `SecretStr` in a schema, but not a `Secret[int]`."""

        def json_or_python_schema(self, schema: Any) -> JsonObject:
            described = super().json_or_python_schema(schema)
            serialiser = schema.get("serialization", {}).get("function")
            is_secret = "secret" in getattr(serialiser, "__name__", "")
            return {**described, "format": "password"} if is_secret else described

    return MarkingSecrets


def _as_json(value: Any) -> Any:
    return json.loads(to_json(plain(value), inf_nan_mode="strings", fallback=_stable_repr))


def plain(value: Any, leaf: Callable[[Any], Any] = lambda value: value) -> Any:
    """Values as the tool gets them: a model's own serialiser may hide or rewrite its fields."""
    if isinstance(value, RootModel):
        return plain(value.root, leaf)
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        aliases = {name: field.validation_alias for name, field in fields.items()}
        return {a if isinstance(a := aliases.get(k), str) else k: plain(v, leaf) for k, v in value}
    if dataclasses.is_dataclass(value):
        return {f.name: plain(getattr(value, f.name), leaf) for f in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {key: plain(item, leaf) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        # Their order differs between processes, and an approval must hold on every worker.
        return sorted(map(_as_json, value), key=canonical)
    return [plain(item, leaf) for item in value] if isinstance(value, list | tuple) else leaf(value)


def _stable_repr(value: object) -> str:
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


def _with_defaults(given: Any, shown: Any) -> Any:
    """`given`, with whatever it leaves out, at any depth, taken from `shown`."""
    if isinstance(given, dict) and isinstance(shown, dict):
        return shown | {key: _with_defaults(item, shown.get(key)) for key, item in given.items()}
    if isinstance(given, list) and isinstance(shown, list) and len(given) == len(shown):
        return list(map(_with_defaults, given, shown))
    return given
