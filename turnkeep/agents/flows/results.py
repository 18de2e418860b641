"""Turns a call's recorded result into what a flow's `await` gives or raises."""

import json
from functools import lru_cache
from typing import Any

from pydantic import ValidationError
from pydantic_core import SchemaValidator

from turnkeep.core.errors import (
    Denied,
    InvalidInput,
    OutcomeUnknown,
    ResultUnavailable,
    ToolError,
    TurnFailed,
)
from turnkeep.core.flows.answers import read_text
from turnkeep.core.messages import ToolResult
from turnkeep.core.stored_types import name_of, reader_of
from turnkeep.core.turn.state import TurnState
from turnkeep.core.wire import JsonObject, explain

_cached_reader = lru_cache(maxsize=512)(reader_of)


def reader_for(type_: Any) -> SchemaValidator:
    try:
        return _cached_reader(type_)
    except TypeError:  # It cannot be hashed.
        return reader_of(type_)


def as_type(
    type_: Any, text: str, *, is_json: bool = False, schema: JsonObject | None = None
) -> Any:
    """Raises `InvalidInput` if the text does not fit."""
    reader = reader_for(type_)

    def validate(value: Any) -> Any:
        return reader.validate_json(json.dumps(value), by_alias=True)

    try:
        if is_json:
            return reader.validate_json(text, by_alias=True)
        return text if type_ is str else read_text(text, validate, schema)
    except ValidationError as error:
        raise InvalidInput(explain(error)) from None


def of_call(result: ToolResult, type_: Any) -> Any:
    """The result of a tool, a flow or an event, as `type_`."""
    check_ran(result)
    if result.by:
        raise Denied(f"{result.tool} did not run: {result.by} answered in its place: {result.text}")
    return value_of(result, type_)


def of_run(result: ToolResult, type_: Any) -> Any:
    if failure := _failure_of(result):
        raise failure
    if type_ is str and result.is_json and result.text == "null":
        return ""  # The model's last reply was empty.
    return of_call(result, type_)


def check_ran(result: ToolResult) -> None:
    told = f"{result.tool}: {result.shown}"
    if result.status == "unknown":
        raise OutcomeUnknown(told)
    if result.status == "denied" or result.cause == "rejected":
        raise Denied(told)
    if result.status != "ok":
        raise ToolError(result.text) from _failure_of(result)


def _failure_of(result: ToolResult) -> TurnFailed | None:
    if not result.subagent or result.status == "ok":
        return None
    return TurnFailed(TurnState.model_validate({**result.subagent, "error": result.text}))


def value_of(result: ToolResult, type_: Any) -> Any:
    if type_ in (None, type(None)):
        return None
    if result.cause == "incomplete":
        raise ResultUnavailable(f"{result.tool}: {result.note or result.text}")
    try:
        reader_for(type_)
    except InvalidInput:
        type_ = Any  # pydantic cannot make one, so the flow gets the JSON.
    try:
        if result.is_json:
            return as_type(type_, result.text, is_json=True)
        # The value was a string, so that reading comes first.
        try:
            return as_type(type_, json.dumps(result.text), is_json=True)
        except InvalidInput:
            return as_type(type_, result.text)
    except InvalidInput as error:
        raise ResultUnavailable(
            f"The result of {result.tool} does not fit {name_of(type_)}: {error}."
        ) from None
