"""Turns a person's edit of the arguments that they were shown into input for the tool's validator.

What is shown has been validated: a validator may have changed it, and secrets are masked. So each
value that the person left alone is taken from the model's own input, and is not validated twice.
"""

from contextlib import suppress
from datetime import datetime
from decimal import Decimal, InvalidOperation
from typing import Any

from turnkeep.core.arguments import MASK, masked, secrets_in
from turnkeep.core.asks.models import Edit, ValidatedArgs
from turnkeep.core.errors import InvalidDecision
from turnkeep.core.wire import JsonObject, canonical


def input_for(edit: JsonObject, before: ValidatedArgs, schema: JsonObject) -> JsonObject:
    merged: JsonObject = _merge(edit, before.args, before.input)
    if MASK in secrets_in(merged, schema) and MASK not in secrets_in(before.input, schema):
        raise InvalidDecision(f"it cannot be told which secret {MASK} stands for. Type it in.")
    return merged


def _same(one: Any, other: Any) -> bool:
    """Unlike `==`, this tells 1 from true."""
    return canonical(one) == canonical(other)


def _merge(edit: Any, shown: Any, source: Any) -> Any:
    if _same(edit, shown):
        return source
    if all(isinstance(each, dict) for each in (edit, shown, source)):
        # The model may have used another alias than the one that is shown.
        merged = {key: value for key, value in source.items() if key not in shown}
        for key, value in edit.items():
            if key in shown and key in source:
                merged[key] = _merge(value, shown[key], source[key])
            elif key not in shown or not _same(value, shown[key]):
                merged[key] = value
        return merged
    if all(isinstance(each, list) for each in (edit, shown, source)) and len(shown) == len(source):
        return _merge_items(edit, shown, source)
    return edit


def _merge_items(edit: list[Any], shown: list[Any], source: list[Any]) -> list[Any]:
    edited, before = [canonical(item) for item in edit], [canonical(item) for item in shown]
    changed = [at for at, (new, old) in enumerate(zip(edited, before, strict=False)) if new != old]
    if len(edit) == len(shown) and len(changed) == 1:
        return list(map(_merge, edit, shown, source))
    # Items may have moved, so one is matched only if a single input looks like it.
    inputs: dict[str, dict[str, Any]] = {}
    for text, given in zip(before, source, strict=True):
        inputs.setdefault(text, {})[canonical(given)] = given
    return [
        next(iter(inputs[text].values())) if len(inputs.get(text, ())) == 1 else item
        for text, item in zip(edited, edit, strict=True)
    ]


def reviewed(
    edit: JsonObject, before: ValidatedArgs, after: ValidatedArgs, schema: JsonObject
) -> Edit:
    """`after` is what the tool's validator made of `input_for(edit, ...)`."""
    return Edit(
        args=after.args,
        source=after.source,
        unconfirmed=not _is_seen(after.args, masked(edit, schema), before.args),
        changes_a_secret=secrets_in(after.input, schema) != secrets_in(before.input, schema),
    )


def _is_seen(value: Any, typed: Any, shown: Any) -> bool:
    """Whether the editor has seen all of `value`: they typed each part, or it is as it was shown."""
    if isinstance(value, dict) and isinstance(typed, dict):
        earlier = shown if isinstance(shown, dict) else {}
        return typed.keys() <= value.keys() and all(
            _is_seen(item, typed[key], earlier.get(key))
            if key in typed
            else item is None or (key in earlier and _same(item, earlier[key]))
            for key, item in value.items()
        )
    if isinstance(value, list) and isinstance(typed, list):
        return len(value) == len(typed) and all(map(_is_seen, value, typed, [None] * len(value)))
    return _same(value, typed) or _is_respelt(value, typed)


def _is_respelt(value: Any, typed: Any) -> bool:
    """The same number or time, such as 7.0 for 7. Text that validation changed is not."""
    if isinstance(value, str) and isinstance(typed, str):
        with suppress(ValueError):
            return "T" in value and datetime.fromisoformat(value) == datetime.fromisoformat(typed)
        return False
    with suppress(InvalidOperation):
        return Decimal(str(value)) == Decimal(str(typed))
    return False
