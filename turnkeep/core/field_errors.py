"""What is wrong with each part of a value, in words for the person who typed it."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from turnkeep.core.errors import FieldError

if TYPE_CHECKING:
    from jsonschema import ValidationError

MISSING = "Fill this in."
UNKNOWN = "There is no such field. Check its spelling."

_TYPES = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "decimal": "a number",
    "boolean": "yes or no",
    "array": "a list",
    "list": "a list",
    "object": "a group of named values",
    "dictionary": "a group of named values",
    "datetime": "a date and time",
    "null": "empty",
}
_KEYWORDS = {
    "minimum": "This should be at least {}.",
    "maximum": "This should be at most {}.",
    "exclusiveMinimum": "This should be over {}.",
    "exclusiveMaximum": "This should be under {}.",
    "multipleOf": "This should be a multiple of {}.",
    "minLength": "This should have at least {} characters.",
    "maxLength": "This should have at most {} characters.",
    "minItems": "This should have at least {} items.",
    "maxItems": "This should have at most {} items.",
    "uniqueItems": "No item may be here twice.",
    "pattern": "This is not written in the form that is needed: {}",
    "enum": "This is not one of the choices.",
    "const": "This is not one of the choices.",
}
_PYDANTIC = {
    r"^Field required": MISSING,
    r"^Extra inputs are not permitted": UNKNOWN,
    r"^(Value error|Assertion failed), ": "",
    r"^Input should have timezone info": "Choose a time zone",
    r"^Input should not have timezone info": "This takes no time zone",
    r"^String should match pattern '(.*)'": r"This is not written in the form that is needed: \1",
    r" after validation, not \d+$": "",
    r"^(Input|String|List|Tuple|Set|Dictionary|Value|Decimal input) should": "This should",
}
# A worker stores a refusal only as text. This finds the validator's own words in what
# `check_edit` and `flows.answers.refusal` write, so change it along with them.
_REFUSAL = re.compile(
    r"The edit was refused: invalid arguments for [\w-]+: (.*?)(?:\. Correct them\..*)?"
    r"|The answer does not fit: (.*?)(?:\. Give it as JSON that fits\..*)?",
    re.DOTALL,
)


def plainly(message: str) -> str:
    """One of Pydantic's messages, or a validator's own."""
    if (found := re.match(r"Input should be a valid (\w+)", message)) and found[1] in _TYPES:
        return f"This should be {_TYPES[found[1]]}."
    for pattern, words in _PYDANTIC.items():
        message = re.sub(pattern, words, message)
    return message[:1].upper() + message[1:] + ("." if message[-1:].isalnum() else "")


def of_schema(error: "ValidationError") -> list[FieldError]:
    """Quotes the schema and never the value, which may be a secret."""
    path, keyword = list(error.absolute_path), str(error.validator)
    rule: Any = error.validator_value
    value: Any = error.instance
    if error.context:
        members: dict[object, list[ValidationError]] = {}
        for each in error.context:
            members.setdefault(each.relative_schema_path[0], []).append(each)
        return [field for each in min(members.values(), key=_distance) for field in of_schema(each)]
    if keyword == "required":
        return [FieldError([*path, name], MISSING) for name in rule if name not in value]
    if keyword == "additionalProperties" and isinstance(error.schema, dict):
        known = error.schema.get("properties", {})
        if "patternProperties" not in error.schema:
            return [FieldError([*path, name], UNKNOWN) for name in value if name not in known]
    if keyword == "type":
        kinds = [_TYPES.get(each, each) for each in ([rule] if isinstance(rule, str) else rule)]
        return [FieldError(path, f"This should be {' or '.join(kinds)}.")]
    words = _KEYWORDS.get(keyword, "This is not allowed here.").format(rule)
    return [FieldError(path, re.sub(r"\b1 (character|item)s", r"1 \1", words))]


def _distance(errors: "Sequence[ValidationError]") -> tuple[bool, bool, int]:
    """How far a value is from a member of a union. The nearest is the one that was meant."""
    other_type = any(each.validator == "type" and not each.relative_path for each in errors)
    return other_type, any(each.validator == "const" for each in errors), len(errors)


def of_refusal(refusal: str, value: Any) -> list[FieldError]:
    """The fields that a worker's refusal of `value` names. Workers of any release store only text."""
    if not (found := _REFUSAL.fullmatch(refusal)):
        return []
    problems: list[tuple[list[str | int], str]] = []
    for part in (found[1] or found[2] or "").split("; "):
        where, _, message = part.partition(": ")
        if message and (path := _path_in(value, where, message == "Field required")):
            problems.append((path, message))
        elif problems:  # A validator's own words may hold a semicolon.
            problems[-1] = problems[-1][0], f"{problems[-1][1]}; {part}"
        else:
            problems.append(([], part))
    return [FieldError(path, plainly(message)) for path, message in problems]


def _path_in(value: Any, where: str, is_missing: bool) -> list[str | int]:
    """Pydantic's location also names the members of unions, which are no part of the value."""
    path: list[str | int] = []
    steps = where.split(".")
    for at, step in enumerate(steps, 1):
        if is_missing and at == len(steps):
            path.append(step)
        elif isinstance(value, dict) and step in value:
            path.append(step)
            value = value[step]
        elif isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            path.append(int(step))
            value = value[int(step)]
    return path
