"""The two servers, as every part of the client reaches them."""

from dataclasses import dataclass
from datetime import UTC, datetime

from turnkeep.client.temporal import Temporal
from turnkeep.settings import Settings
from turnkeep.store import Store


@dataclass(frozen=True)
class Backend:
    settings: Settings
    store: Store
    temporal: Temporal
    task_queue: str
    door: str
    """Recorded with each decision."""


def now() -> datetime:
    return datetime.now(UTC)
