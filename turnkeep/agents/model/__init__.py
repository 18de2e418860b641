"""The one adapter between the engine and pydantic-ai's models. Importing it loads pydantic-ai."""

from turnkeep.agents.model.caller import ModelCaller

__all__ = ["ModelCaller"]
