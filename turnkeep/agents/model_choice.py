"""What `model=` takes: a model, its name, or a function of the context that returns either."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeAlias

from turnkeep.agents.context import Context
from turnkeep.agents.parameters import check_arity
from turnkeep.core.errors import InvalidInput

if TYPE_CHECKING:
    from pydantic_ai.models import Model

ModelChoice: TypeAlias = "str | Model | Callable[[Context], str | Model | Awaitable[str | Model]]"


def is_model(value: object) -> bool:
    if isinstance(value, str):
        return bool(value)
    return hasattr(value, "request") and not isinstance(value, type)


def is_model_function(value: object) -> bool:
    return callable(value) and not hasattr(value, "request")


def check_model(model: object, owner: str) -> None:
    if is_model_function(model):
        check_arity(model, f"{owner}: model", "ctx")
    elif not is_model(model):
        raise InvalidInput(
            f'{owner}: model is {model!r}; give a pydantic-ai model, a name like "openai:NAME", '
            "or a function of the Context that returns one."
        )
