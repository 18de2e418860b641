"""A schedule as Redis keeps it, as Temporal knows it, and as users see it.

Replayed by Temporal: see CONTRIBUTING.md before changing its logic.
"""

import json
from datetime import UTC, datetime
from typing import Self

from turnkeep.core.turn.requests import Request
from turnkeep.core.wire import JsonObject, Wire

LABEL = "schedule"
"""The label that gives a turn its schedule's name."""


class ScheduleRef(Wire):
    """All that Temporal knows of a schedule besides its times. It holds no user's text."""

    id: str
    """`NAME_HASH-PUT_AT-RANDOM`. New times or a new session get a new id."""
    session_hash: str

    @classmethod
    def parse(cls, text: str) -> Self:
        """From text that ends with its `member`."""
        id_, hashed = text.split(":")[-2:]
        return cls(id=id_, session_hash=hashed)

    @property
    def member(self) -> str:
        return f"{self.id}:{self.session_hash}"

    @property
    def name_hash(self) -> str:
        return self.id.split("-")[0]

    @property
    def put_at(self) -> datetime:
        return datetime.fromtimestamp(int(self.id.split("-")[1]), UTC)


class Firing(Wire):
    schedule: ScheduleRef
    due_at: datetime


class Schedule(Wire):
    """A message that is sent to a session at each time that a cron line names."""

    name: str
    cron: str
    timezone: str
    session: str
    text: str | None = None
    args: JsonObject | None = None
    agent: str | None = None
    by: str | None = None
    roles: list[str] = []
    labels: dict[str, str] = {}
    next_at: datetime | None = None
    """None if Temporal has lost the schedule. Put it again."""


class StoredSchedule(Wire):
    name: str
    cron: str
    timezone: str
    task_queue: str
    request: Request

    @property
    def timing(self) -> tuple[str, ...]:
        """What cannot change without a new Temporal schedule."""
        return self.cron, self.timezone, self.task_queue, self.request.session

    def shown(self, next_at: datetime | None) -> Schedule:
        request = self.request
        return Schedule(
            name=self.name,
            cron=self.cron,
            timezone=self.timezone,
            session=request.session,
            text=None if request.is_args else request.text,
            args=json.loads(request.text or "") if request.is_args else None,
            agent=request.agent,
            by=request.by,
            roles=request.roles or [],
            labels=request.labels,
            next_at=next_at,
        )
