"""For testing agents without a provider. Importing it loads pydantic-ai."""

from turnkeep.testing.scripted import ScriptedModel, call

__all__ = ["ScriptedModel", "call"]
