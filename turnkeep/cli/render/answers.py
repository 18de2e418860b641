"""The type of answer that a question wants, in plain words, and the short ways to type one."""

from typing import Any

from turnkeep.cli.render.escaping import json_text, name
from turnkeep.core.asks.models import Ask
from turnkeep.core.errors import InvalidDecision
from turnkeep.core.wire import JsonObject

_YES_NO = {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False}
_TYPES = {
    "boolean": "true or false",
    "integer": "a whole number",
    "number": "a number",
    "string": "text",
    "array": "a JSON list",
    "object": "a JSON object",
    "null": "null",
}
_FORMATS = {
    "date": "a date, as YYYY-MM-DD",
    "date-time": "a date and time, as YYYY-MM-DDTHH:MMZ",
    "time": "a time, as HH:MM",
    "duration": "a duration, as PT1H30M",
}
_BOUNDS = {
    "minimum": "at least",
    "exclusiveMinimum": "over",
    "maximum": "at most",
    "exclusiveMaximum": "under",
}
_MAX_DEPTH = 4  # A type can contain itself.


def wanted(ask: Ask) -> str:
    """What to type. Empty for plain text. Choices and an object's fields follow on their own lines."""
    root = ask.answer_schema
    if root is None:
        return "a secret" if ask.secret else ""
    schema, secret = _resolved(root, root), "a secret: " * ask.secret
    if schema.get("type") == "boolean":
        return f"{secret}yes or no"
    if numbered := _numbered(schema):
        lines = (f"  {number}. {_label(value)}" for number, value in numbered.items())
        return "\n".join([f"{secret}a choice, by name or number", *lines])
    required = schema.get("required", ())
    lines = (
        f"  {json_text(key)}: {_in_words(field, root, 1)}{'' if key in required else ' (optional)'}"
        for key, field in schema.get("properties", {}).items()
    )
    return "\n".join([secret + _in_words(schema, root), *lines])


def as_sent(ask: Ask, typed: str) -> str:
    """The text for `inbox.answer`: `y` becomes `true`, and a choice's number becomes the choice."""
    if (root := ask.answer_schema) is None:
        return typed
    schema, text = _resolved(root, root), typed.strip()
    if schema.get("type") == "boolean":
        options: dict[str, Any] = _YES_NO
    elif choices := schema.get("enum"):
        exact = {spell(value): value for spell in (json_text, _label) for value in choices}
        folded = {label.lower(): value for label, value in exact.items()}
        options = {**_numbered(schema), **folded, **exact}
    else:
        return text
    for key in text, text.lower():
        if key in options:
            value = options[key]
            return value if isinstance(value, str) and value.strip() else json_text(value)
    fits = "yes or no" if options is _YES_NO else _in_words(schema, root)
    raise InvalidDecision(f"The answer does not fit: give {fits}. The ask is still open.")


def _resolved(schema: Any, root: JsonObject) -> JsonObject:
    if not isinstance(schema, dict):
        return {}
    target = root.get("$defs", {}).get(schema.get("$ref", "").removeprefix("#/$defs/"), {})
    only = {"enum": [schema["const"]]} if "const" in schema else {}
    return {**target, **schema, **only}


def _numbered(schema: JsonObject) -> dict[str, Any]:
    """Empty if a number could be taken for one of the choices itself."""
    choices = schema.get("enum", ())
    if any(_label(value).isdigit() for value in choices):
        return {}
    return {str(number): value for number, value in enumerate(choices, 1)}


def _label(value: object) -> str:
    return name(value) if isinstance(value, str) and value.strip() else json_text(value)


def _in_words(given: Any, root: JsonObject, depth: int = 0) -> str:
    schema = _resolved(given, root)
    if choices := schema.get("enum"):
        return f"one of {', '.join(map(_label, choices))}"
    if depth < _MAX_DEPTH and (either := schema.get("anyOf") or schema.get("oneOf")):
        return " or ".join(dict.fromkeys(_in_words(each, root, depth + 1) for each in either))
    words = _FORMATS.get(str(schema.get("format"))) or _TYPES.get(str(schema.get("type")), "JSON")
    if depth < _MAX_DEPTH and schema.get("items"):
        words += f", each item {_in_words(schema['items'], root, depth + 1)}"
    if depth and (keys := schema.get("properties")):
        words += f" with {', '.join(map(json_text, keys))}"
    bounds = (f"{how} {json_text(schema[key])}" for key, how in _BOUNDS.items() if key in schema)
    return ", ".join([words, *bounds])
