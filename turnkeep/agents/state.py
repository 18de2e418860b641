"""An app's model of session state, and the JSON that is stored for it."""

import json
from typing import Any

from pydantic import BaseModel, RootModel, ValidationError

from turnkeep.core.errors import InvalidInput, describe
from turnkeep.core.limits import MAX_STATE_BYTES, check_size
from turnkeep.core.wire import JsonObject, canonical, explain, parse_storable


class StateModel:
    def __init__(self, model: object) -> None:
        if not (isinstance(model, type) and issubclass(model, BaseModel)) or issubclass(
            model, RootModel
        ):
            raise InvalidInput(f"App(state=) is {model!r}. Give a pydantic BaseModel's subclass.")
        self._model, self.name = model, model.__name__
        if required := [name for name, field in model.model_fields.items() if field.is_required()]:
            raise InvalidInput(
                f"The state field {self.name}.{required[0]} is required, but a new session has no "
                "value for it. Give it a default."
            )
        try:
            schema = json.dumps(model.model_json_schema(mode="serialization"))
            self.to_store(self.load(None), None)
        except Exception as error:
            reason = str(error).partition("\n")[0]
            raise InvalidInput(
                f"The state {self.name} cannot be stored: {reason} Use types that JSON can hold."
            ) from None
        if '"format": "password"' in schema:
            raise InvalidInput(
                f"The state {self.name} has a secret, which would be stored as its mask. "
                "Keep an id in the state, and look the secret up through `deps`."
            )

    def load(self, stored: JsonObject | None, **options: Any) -> BaseModel:
        """A new instance each time. Raises `InvalidInput` if the model does not accept `stored`."""
        try:
            return self._model.model_validate_json(canonical(stored or {}), by_name=True, **options)
        except ValidationError as error:
            raise InvalidInput(f"{explain(error)}.") from None
        except BaseException as error:  # A validator may even exit.
            raise InvalidInput(f"{describe(error)}.") from None

    def dump(self, state: BaseModel) -> JsonObject:
        """Raises `InvalidInput` if the state holds what JSON cannot."""
        try:
            data = state.model_dump(mode="json", by_alias=False, round_trip=True, warnings=False)
            dumped: JsonObject = parse_storable(canonical(data))
        except BaseException as error:
            raise InvalidInput(f"{describe(error)}.") from None
        return dumped

    def to_store(self, state: BaseModel, stored: JsonObject | None) -> JsonObject:
        """Raises `InvalidInput` or `TooLarge` for a state that could not be loaded again."""
        data = self.dump(state)
        self.load(data)
        if stored and stored.keys() - data.keys() and not self._model.model_config.get("extra"):
            # Another deploy's fields are kept, so that a rollback or an older worker loses nothing.
            data = {**(self.load(stored, extra="allow").model_extra or {}), **data}
        way_out = "Keep ids in it, and the records in your database."
        check_size("The state", len(canonical(data).encode()), MAX_STATE_BYTES, way_out)
        return data
