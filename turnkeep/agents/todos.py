"""The settings for an agent's todo list."""

from turnkeep.agents.model_choice import ModelChoice, check_model


class Todos:
    """Has a small model keep a todo list of the agent's work.

    Args:
        model: the small model that writes the list, in any form that `Agent` takes.
    """

    def __init__(self, model: ModelChoice) -> None:
        check_model(model, "Todos")
        self.model = model
