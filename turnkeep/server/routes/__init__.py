"""The routes under /v1, a module for each noun."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

# The serialisers further in give up at some depth, and not with a clear error.
_DEEPEST = 64


class Body(BaseModel):
    """A misspelt field is an error. Who is calling is never taken from a body."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _without_identity(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        _check_depth(fields)
        return {name: value for name, value in fields.items() if name not in ("by", "roles")}


def _check_depth(value: Any) -> None:
    level = [value]
    for _ in range(_DEEPEST):
        level = [
            inner
            for outer in level
            for inner in (outer.values() if isinstance(outer, dict) else outer)
            if isinstance(inner, dict | list)
        ]
    if level:
        raise ValueError(f"it nests more than {_DEEPEST} levels deep; flatten it")
