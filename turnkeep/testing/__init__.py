"""For testing agents without a provider. Importing it loads pydantic-ai."""

from turnkeep.testing.fixtures import ReplayFixture, RigFixture
from turnkeep.testing.rig import Rig
from turnkeep.testing.scripted import ScriptedModel, call

__all__ = ["ReplayFixture", "Rig", "RigFixture", "ScriptedModel", "call"]
