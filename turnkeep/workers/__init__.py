"""Runs an app's turns: the Temporal worker, its start-up checks, and its background chores."""

from turnkeep.activities.engine import Tuning
from turnkeep.workers.worker import running

__all__ = ["Tuning", "running"]
