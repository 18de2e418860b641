"""How an agent keeps a long session inside its model's window."""

from typing import TYPE_CHECKING

from turnkeep.agents.model_choice import ModelChoice, check_model
from turnkeep.core.compaction.cuts import DEFAULT_WINDOW
from turnkeep.core.errors import InvalidInput

if TYPE_CHECKING:
    from turnkeep.agents.model import ModelCaller

_SMALLEST_WINDOW = 100


class Compaction:
    """Settings for summarising a long session's older messages, so that the prompt fits the model.

    Args:
        window: the context window in tokens. By default the model's, or 128,000 if that is unknown.
        model: the model that writes summaries, in any form that `Agent` takes. By default the
            agent's own.
    """

    def __init__(self, window: int | None = None, model: "ModelChoice | None" = None) -> None:
        if window is not None and (not isinstance(window, int) or window < _SMALLEST_WINDOW):
            raise InvalidInput(
                f"Compaction(window=) is {window!r}; give at least {_SMALLEST_WINDOW} tokens."
            )
        if model is not None:
            check_model(model, "Compaction")
        self.window = window
        self.model = model


def window_for(settings: Compaction, main: "ModelCaller") -> int:
    return settings.window or main.window or DEFAULT_WINDOW
