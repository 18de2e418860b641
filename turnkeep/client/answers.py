"""Reads a turn's stored answer back as a user's type."""

import json
from typing import Any

from pydantic import ValidationError

from turnkeep.core.errors import InvalidInput
from turnkeep.core.stored_types import name_of, reader_of
from turnkeep.core.turn.state import TurnState
from turnkeep.core.wire import explain


class AnswerReader:
    def __init__(self, type_: Any) -> None:
        self._type = type_
        self._name = name_of(type_)
        try:
            self._validator = reader_of(type_)
        except InvalidInput as reason:
            raise InvalidInput(
                f"An answer cannot be read as {self._name}. Give the type that the agent has as "
                f"its `output`, or str. {reason}"
            ) from None

    def read(self, state: TurnState) -> Any:
        if state.output is None and self._type is str:
            return ""  # the model's last reply was empty
        try:
            # As JSON, since a strict date or Decimal takes a string only there.
            return self._validator.validate_json(json.dumps(state.output), by_alias=True)
        except ValidationError as error:
            text = "It is text: read it as str, or give the agent an `output` type."
            other = "Give the agent's `output` type, or read the JSON with turn.result()."
            raise InvalidInput(
                f"The answer of turn {state.id} does not fit {self._name}: {explain(error)}. "
                + (text if isinstance(state.output, str) else other)
            ) from None
