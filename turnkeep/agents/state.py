"""An app's model of session state, and the JSON that is stored for it."""

import logging
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, RootModel, ValidationError

from turnkeep.core.arguments import has_secrets
from turnkeep.core.errors import InvalidInput, describe
from turnkeep.core.limits import MAX_STATE_BYTES, check_size
from turnkeep.core.wire import JsonObject, canonical, explain, parse_storable

log = logging.getLogger("turnkeep")


class StateModel:
    def __init__(self, model: object) -> None:
        if not (isinstance(model, type) and issubclass(model, BaseModel)) or issubclass(
            model, RootModel
        ):
            raise InvalidInput(
                f"App(state=) is {model!r}. Give a BaseModel's subclass that has named fields."
            )
        self._model, self.name = model, model.__name__
        if model.model_config.get("frozen"):
            raise InvalidInput(
                f"The state {self.name} is frozen, but tools change it in place. Remove frozen=True."
            )
        if required := [name for name, field in model.model_fields.items() if field.is_required()]:
            raise InvalidInput(
                f"The state field {self.name}.{required[0]} is required, but a new session has no "
                "value for it. Give it a default."
            )
        try:
            schema = model.model_json_schema(mode="serialization")
            self.load(self.dump(self.load(None)))
        except Exception as error:
            reason = str(error).partition("\n")[0]
            raise InvalidInput(
                f"The state {self.name} cannot be stored: {reason} Use types that JSON can hold."
            ) from None
        if has_secrets(schema):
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
        again = self.load(data)
        if changed := [name for name, value in state if getattr(again, name, None) != value]:
            log.warning(
                "%s.%s is not the same once it has been stored as JSON. Look for a subclass, an "
                "excluded field, or a union whose members look alike.",
                self.name,
                changed[0],
            )
        if stored and (known := self.dump(self.load(stored))) != stored:
            # Another deploy's fields are kept, so that a rollback or an older worker loses nothing.
            with suppress(InvalidInput):
                merged = _merged(data, known, _with_extras(self.load(stored, extra="allow"), known))
                self.load(merged)
                data = merged
        way_out = "Keep ids in it, and the records in your database."
        check_size("The state", len(canonical(data).encode()), MAX_STATE_BYTES, way_out)
        return data


def _with_extras(value: object, dumped: Any) -> Any:
    """`dumped`, with the fields that the models in `value` were given and do not declare."""
    if isinstance(value, BaseModel) and isinstance(dumped, dict):
        return {**(value.model_extra or {}), **_with_extras(dict(value), dumped)}
    if isinstance(value, dict) and isinstance(dumped, dict):
        items = {str(key): item for key, item in value.items()}
        return {key: _with_extras(items.get(key), item) for key, item in dumped.items()}
    if isinstance(value, list | tuple) and isinstance(dumped, list) and len(value) == len(dumped):
        return list(map(_with_extras, value, dumped))
    return dumped


def _merged(new: Any, known: Any, whole: Any) -> Any:
    """`new`, plus the fields that `whole` has and `known` lacks. A changed list item loses them."""
    if isinstance(new, dict) and isinstance(known, dict):
        unknown = {key: item for key, item in whole.items() if key not in known}
        return unknown | {k: _merged(v, known.get(k), whole.get(k)) for k, v in new.items()}
    if isinstance(new, list) and isinstance(known, list) and known != whole:
        left = list(zip(known, whole, strict=True))
        matches = (
            next((n for n, (old, _) in enumerate(left) if old == item), None) for item in new
        )
        return [item if n is None else left.pop(n)[1] for item, n in zip(new, matches, strict=True)]
    return new
