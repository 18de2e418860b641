"""A worker's models. Each has one caller, which keeps its connections and converted histories."""

from collections import OrderedDict
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic_ai.models import Model
    from pydantic_ai.settings import ModelSettings

    from turnkeep.agents.model import ModelCaller

_MOST = 256


class Models:
    def __init__(self) -> None:
        # By identity, since neither need be hashable. The entry keeps both alive.
        self._callers: OrderedDict[tuple[str | int, int], tuple[ModelCaller, object]] = (
            OrderedDict()
        )

    def caller(
        self, model: "str | Model", settings: "ModelSettings | None" = None
    ) -> "ModelCaller":
        key = model if isinstance(model, str) else id(model), id(settings)
        if key not in self._callers:
            from turnkeep.agents.model import ModelCaller

            self._callers[key] = ModelCaller(model, settings), settings
            if len(self._callers) > _MOST:
                self._callers.popitem(last=False)
        self._callers.move_to_end(key)
        return self._callers[key][0]
