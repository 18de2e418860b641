"""Checks arguments against a JSON schema, where the tool's own code is not at hand."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

from turnkeep.core import field_errors, patterns
from turnkeep.core.arguments import unknown_names
from turnkeep.core.errors import FieldError, InvalidInput, with_fields
from turnkeep.core.text import clip
from turnkeep.core.wire import JsonObject, canonical

if TYPE_CHECKING:
    from jsonschema import ValidationError

# The messages of these keywords quote names or the schema, and never a value.
_QUOTE_NO_VALUE = {
    *("required", "dependentRequired", "dependencies", "const"),
    *("additionalProperties", "unevaluatedProperties"),
}


def check_against(schema: JsonObject, args: JsonObject) -> None:
    # Slow to import, and most processes never need it.
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    draft = validators.validator_for(schema, default=Draft202012Validator)
    kind = validators.extend(draft, {"pattern": _pattern})  # type: ignore[no-untyped-call]
    adapted = _adapted(schema, {name for each in _objects_in(args) for name in each})
    try:
        # An empty registry, so that a schema's `$ref` is never fetched.
        errors = list(kind(adapted, registry=Registry()).iter_errors(args))
    except Unresolvable as error:
        raise InvalidInput(f"the tool's schema refers to {error.ref}, which it lacks") from None
    if errors:
        # An error may quote an object that holds the secret, or one part of the secret.
        quote = not any(map(_is_secret, _objects_in(schema)))
        message = "; ".join(_explained(error, quote) for error in errors[:10])
        fields = [field for error in errors[:10] for field in field_errors.of_schema(error)]
        raise with_fields(InvalidInput(message), fields)


def check_names(schema: JsonObject, typed: Any, shown: Any = None) -> None:
    """Refuse a name that a person added to `shown`, and that Pydantic would drop in silence."""
    known = {path[-1] for path, _ in unknown_names(shown, schema)}
    problems: list[str] = []
    fields: list[FieldError] = []
    for path, names in unknown_names(typed, schema):
        if path[-1] not in known and len(fields) < 10:
            close = get_close_matches(str(path[-1]), names, 1)
            advice = f"did you mean {close[0]}?" if close else f"the fields are {', '.join(names)}"
            problems.append(f"{'.'.join(map(str, path))}: there is no such field ({advice})")
            words = f"There is no such field. {field_errors.plainly(advice)}"
            fields.append(FieldError(path, words))
    if fields:
        raise with_fields(InvalidInput("; ".join(problems)), fields)


def check_schema(schema: JsonObject) -> None:
    """Raises `InvalidInput` unless it is a JSON schema. Its patterns are not compiled."""
    from jsonschema import Draft7Validator, Draft202012Validator

    # Schemas in use have the forms of either draft, whichever they name.
    errors = [
        next(draft(draft.META_SCHEMA).iter_errors(schema), None)
        for draft in (Draft7Validator, Draft202012Validator)
    ]
    if errors[0] and errors[1]:
        raise InvalidInput(_explained(errors[0], quote=True))


def _explained(error: "ValidationError", quote: bool) -> str:
    message, value = error.message, repr(error.instance)
    if not (quote or error.validator in _QUOTE_NO_VALUE):
        if message.startswith(value):
            message = f"the value{message.removeprefix(value)}"
        else:
            message = (
                f"the value does not fit {error.validator}: {canonical(error.validator_value)}"
            )
    return ": ".join(filter(None, [".".join(map(str, error.path)), clip(message, 200)]))


def _is_secret(schema: JsonObject) -> bool:
    return schema.get("writeOnly") is True or schema.get("format") == "password"


def _objects_in(value: Any) -> Iterator[JsonObject]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _objects_in(item)


def _pattern(_: object, pattern: str, value: Any, __: object) -> Iterator["ValidationError"]:
    from jsonschema import ValidationError

    if isinstance(value, str) and not patterns.matches(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _adapted(schema: Any, names: set[str]) -> Any:
    """`schema`, as jsonschema needs it to check arguments that have these property names."""
    if isinstance(schema, list):
        return [_adapted(item, names) for item in schema]
    if not isinstance(schema, dict):
        return schema
    adapted = {}
    for keyword, value in schema.items():
        if keyword == "patternProperties" and isinstance(value, dict):
            adapted[keyword] = {_NamePattern.of(k, names): _adapted(value[k], names) for k in value}
        elif keyword in ("properties", "$defs", "definitions") and isinstance(value, dict):
            adapted[keyword] = {name: _adapted(inner, names) for name, inner in value.items()}
        elif keyword in ("const", "enum"):
            adapted[keyword] = value
        elif keyword != "$schema":  # On meeting it, jsonschema goes back to its own `pattern`.
            adapted[keyword] = _adapted(value, names)
    return adapted


class _NamePattern(str):
    """A Python pattern that lists the names which an ECMA-262 pattern matches, and prints as it.

    Three of jsonschema's keywords give the keys of `patternProperties` straight to `re`.
    """

    original: str

    @classmethod
    def of(cls, pattern: str, names: set[str]) -> str:
        if patterns.is_python(pattern):
            return pattern
        matched = [re.escape(name) for name in sorted(names) if patterns.matches(pattern, name)]
        # The comment keeps apart two patterns that match the same names.
        listed = cls(rf"(?#{pattern.encode().hex()})\A(?:{'|'.join(matched) or '(?!)'})\Z")
        listed.original = pattern
        return listed

    def __repr__(self) -> str:
        return repr(self.original)
