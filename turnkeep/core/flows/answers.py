"""Text that a person typed, read as a value of a type."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from turnkeep.core.arguments import with_exact_decimals
from turnkeep.core.asks.models import Ask
from turnkeep.core.errors import InvalidDecision, InvalidInput, fields_of, with_fields
from turnkeep.core.schemas import check_against, check_names
from turnkeep.core.wire import JsonObject, parse_storable

T = TypeVar("T")


def read_text(text: str, validate: Callable[[Any], T], schema: JsonObject | None = None) -> T:
    """As JSON if that is valid, or else as the text itself, so that a date needs no quotes.

    `validate` raises `ValueError`. So does this, with the error of the first reading.
    With a `schema`, a decimal keeps all its digits.
    """
    try:
        parsed = parse_storable(text)
    except ValueError:
        return validate(text)
    try:
        return validate(with_exact_decimals(text, schema) if schema else parsed)
    except ValueError:
        with suppress(ValueError):
            return validate(text)
        raise


def check_answer(ask: Ask, text: str) -> None:
    """Refuse an answer that plainly does not fit. A worker checks it with the flow's own type."""
    if (schema := ask.answer_schema) is None:
        return
    # Wrapped, since only an object can be checked. References still start from the root.
    wrapper: JsonObject = {"properties": {"answer": schema}, "$defs": schema.get("$defs", {})}

    def check(value: Any) -> None:
        check_names(wrapper, {"answer": value})
        check_against(wrapper, {"answer": value})

    try:
        read_text(text, check)
    except InvalidInput as error:
        # The path within a secret is a part of it.
        fields = [] if ask.secret else [f._replace(path=f.path[1:]) for f in fields_of(error)]
        raise with_fields(InvalidDecision(refusal(ask, str(error))), fields) from None


def refusal(ask: Ask, why: str) -> str:
    # The reason may quote the answer.
    why = "it is not of the type that was asked for" if ask.secret else why
    return f"The answer does not fit: {why}. Give it as JSON that fits. The ask is still open."
