"""What a tool's JSON schema says about a call's arguments: which are secrets, decimals or unknown."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

from turnkeep.core.wire import JsonObject, canonical, parse_storable

MASK = "**********"
"""What a secret is shown as. pydantic shows a `SecretStr` the same way."""

_SHAPES: dict[type, str] = {str: "string", list: "array", dict: "object"}
_Visit = Callable[[Any, list[JsonObject]], Any]


def alternatives(
    schema: object, root: JsonObject, seen: frozenset[str] = frozenset()
) -> Iterator[JsonObject]:
    """The schema, and each one that it refers to or combines."""
    if not isinstance(schema, dict):
        return
    yield schema
    if isinstance(ref := schema.get("$ref"), str) and ref.startswith("#") and ref not in seen:
        target: Any = root
        for name in ref.split("/")[1:]:
            target = target.get(name) if isinstance(target, dict) else None
        yield from alternatives(target, root, seen | {ref})
    for keyword in "anyOf", "oneOf", "allOf":
        for each in schema.get(keyword) or ():
            yield from alternatives(each, root, seen)


def _schemas_of(key: str | int, parents: list[JsonObject]) -> Iterator[object]:
    for parent in parents:
        if isinstance(key, int):
            fixed = parent.get("prefixItems") or []
            yield fixed[key] if key < len(fixed) else parent.get("items")
        elif key in (parent.get("properties") or {}):
            yield parent["properties"][key]
        else:
            yield parent.get("additionalProperties")
            yield from (parent.get("patternProperties") or {}).values()


def _map(value: Any, root: JsonObject, visit: _Visit) -> Any:
    """`value`, with each part replaced by `visit(part, the schemas that it may have)`."""

    def walk(part: Any, schemas: Iterator[object]) -> Any:
        options = [option for schema in schemas for option in alternatives(schema, root)]
        part = visit(part, options)
        if isinstance(part, dict):
            return {key: walk(item, _schemas_of(key, options)) for key, item in part.items()}
        if isinstance(part, list):
            return [walk(item, _schemas_of(at, options)) for at, item in enumerate(part)]
        return part

    return walk(value, iter([root]))


def unknown_names(value: Any, root: JsonObject) -> Iterator[tuple[list[str | int], list[str]]]:
    """The path of each key that its object has no field for, with the fields that it has."""

    def walk(
        part: Any, schemas: Iterator[object], path: list[str | int]
    ) -> Iterator[tuple[list[str | int], list[str]]]:
        options = [option for schema in schemas for option in alternatives(schema, root)]
        if isinstance(part, list):
            for at, item in enumerate(part):
                yield from walk(item, _schemas_of(at, options), [*path, at])
        elif isinstance(part, dict):
            objects = [each for each in options if _may_be_object(each)]
            names = list({name: None for each in objects for name in each.get("properties", ())})
            for key, item in part.items():
                if key not in names and objects and all(map(_has_fixed_names, objects)):
                    yield [*path, key], names
                else:
                    yield from walk(item, _schemas_of(key, options), [*path, key])

    return walk(value, iter([root]), [])


def _may_be_object(schema: JsonObject) -> bool:
    if "properties" in schema or "type" in schema:
        return "object" in schema.get("type", "object")
    return not schema.keys() & {"$ref", "anyOf", "oneOf", "allOf", "enum", "const"}


def _has_fixed_names(schema: JsonObject) -> bool:
    """Whether keys other than its properties are refused or dropped.

    A schema with a title is taken for a pydantic class, which drops them unless it says otherwise.
    """
    takes_others = schema.get("additionalProperties", "title" not in schema) is not False
    return "properties" in schema and not takes_others and "patternProperties" not in schema


def _is_secret(value: Any, schemas: list[JsonObject]) -> bool:
    return value is not None and any(each.get("format") == "password" for each in schemas)


def with_secrets_replaced(
    args: JsonObject, schema: JsonObject, replace: Callable[[Any], Any]
) -> JsonObject:
    changed: JsonObject = _map(args, schema, lambda v, s: replace(v) if _is_secret(v, s) else v)
    return changed


def masked(args: JsonObject, schema: JsonObject) -> JsonObject:
    return with_secrets_replaced(args, schema, lambda _: MASK)


def secrets_in(args: JsonObject, schema: JsonObject) -> list[Any]:
    found = []

    def collect(value: Any, schemas: list[JsonObject]) -> Any:
        if not _is_secret(value, schemas):
            return value
        found.append(value)
        return MASK

    _map(json.loads(canonical(args)), schema, collect)
    return found


def has_secrets(schema: JsonObject | None) -> bool:
    return '"format": "password"' in json.dumps(schema)


def masked_text(text: str, schema: JsonObject) -> str:
    """A model's arguments, not yet validated, with their secrets masked.

    If the tool takes a secret, whatever does not fit the schema's shape is masked too, since the
    secret may be in it: text that is not JSON, a misspelt key's value, or an object sent as text.
    """
    if not has_secrets(schema):
        return text
    with suppress(ValueError):
        if isinstance(args := parse_storable(text.strip() or "{}"), dict):
            shown = _map(args, schema, _masked_if_secret_or_misplaced)
            return text if shown == args else canonical(shown)
    return MASK


def _masked_if_secret_or_misplaced(value: Any, schemas: list[JsonObject]) -> Any:
    if _is_secret(value, schemas) or _has_wrong_shape(value, schemas):
        return MASK
    names = {name for each in schemas for name in each.get("properties") or ()}
    if not (isinstance(value, dict) and names):
        return value
    takes_others = any(
        each.get("additionalProperties", False) is not False or "patternProperties" in each
        for each in schemas
    )
    folded = {name.casefold() for name in names}
    return {
        key: item if key in names or (takes_others and key.casefold() not in folded) else MASK
        for key, item in value.items()
    }


def _has_wrong_shape(value: Any, schemas: list[JsonObject]) -> bool:
    """Whether an object or a list is expected, and this is text or the other of the two."""
    given = _SHAPES.get(type(value))
    types = " ".join(str(each.get("type")) for each in schemas)
    return given is not None and given not in types and ("object" in types or "array" in types)


def with_exact_decimals(text: str | bytes, schema: JsonObject) -> JsonObject:
    """Parse valid arguments. A number that a float would round becomes text, if that is allowed."""

    def number(value: Any, schemas: list[JsonObject]) -> Any:
        if not isinstance(value, Decimal):
            return value
        # This is how pydantic describes a `Decimal`.
        takes_text = any(each.get("type") == "string" for each in schemas)
        takes_both = takes_text and any(each.get("type") == "number" for each in schemas)
        return str(value) if takes_both and Decimal(repr(float(value))) != value else float(value)

    args: JsonObject = _map(json.loads(text.strip() or "{}", parse_float=Decimal), schema, number)
    return args
