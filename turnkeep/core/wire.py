"""The base class of every stored or sent model, and helpers for JSON.

A wire model may gain optional fields. It never loses or renames a stored one.
"""

import hashlib
import json
from datetime import timedelta
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from turnkeep.core.errors import InvalidInput

Duration = float | timedelta
JsonObject = dict[str, Any]

_DEEPEST = 64


class Wire(BaseModel):
    """A frozen model that ignores fields from later releases."""

    model_config = ConfigDict(
        frozen=True,
        extra="ignore",
        validate_by_name=True,
        serialize_by_alias=True,
        # Schemas are built on first use, which keeps the CLI's start short.
        defer_build=True,
    )

    def replace(self, **changes: Any) -> Self:
        """A copy with these fields changed. mypy checks them through `tools/mypy_changes.py`."""
        copy = self.model_copy(update=changes)
        if len(vars(copy)) > len(vars(self)):
            raise TypeError(
                f"{type(self).__name__} has no field {min(changes - vars(self).keys())}"
            )
        return copy

    def encode(self) -> bytes:
        return self.model_dump_json(exclude_none=True).encode()


def stored_as(name: str) -> Any:
    """Keeps a field's released name in Redis and Temporal, whatever the attribute is called."""
    return Field(alias=name)


def digest(*parts: str | bytes | int) -> str:
    """128 bits of SHA-256 as hex. Lengths are hashed too, so parts cannot run together."""
    state = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else str(part).encode(errors="surrogatepass")
        state.update(b"%d:" % len(data))
        state.update(data)
    return state.hexdigest()[:32]


def canonical(value: object) -> str:
    """JSON that is the same for equal values."""
    return json.dumps(
        value, sort_keys=True, separators=(",", ":"), ensure_ascii=False, allow_nan=False
    )


def nests_deeper(value: object, levels: int) -> bool:
    level: list[Any] = [value]
    for _ in range(levels + 1):
        # By identity, so that a list that holds itself twice does not double at each level.
        nested = {id(each): each for each in level if isinstance(each, dict | list | tuple)}
        if not nested:
            return False
        level = [
            child
            for each in nested.values()
            for child in (each.values() if isinstance(each, dict) else each)
        ]
    return True


def check_depth(value: object) -> None:
    """pydantic could not read back what is much deeper, so it must never be stored."""
    if nests_deeper(value, _DEEPEST):
        raise ValueError(f"it nests more than {_DEEPEST} levels deep; flatten it")


def parse_storable(text: str) -> Any:
    """JSON that can be stored and read back. `ValueError` for any other text."""
    try:
        value = json.loads(text)
    except RecursionError as error:
        raise ValueError(error) from None
    check_depth(value)
    canonical(value).encode()
    return value


def seconds(duration: Duration, name: str) -> float:
    """A user's duration as positive seconds."""
    value = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < 3e9:
        raise InvalidInput(
            f"{name} is {duration!r}; give positive seconds or a timedelta, up to 95 years."
        )
    return float(value)


def explain(error: ValidationError) -> str:
    """A validation error as one line, without the values, which may be large or private."""
    problems = [
        ": ".join(filter(None, [".".join(map(str, e["loc"])), e["msg"]]))
        for e in error.errors(include_url=False)[:10]
    ]
    return "; ".join(problems).replace("Value error, ", "")
