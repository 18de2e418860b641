"""The keyword arguments that the rig and the fixtures pass on, for type checkers.

A test compares each with the function that takes them.
"""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from os import PathLike
from typing import Any, TypedDict

from pydantic_ai.models import Model

from turnkeep.core.attachments import Attachment
from turnkeep.core.turn.breakpoints import Breakpoint
from turnkeep.core.turn.requests import IfBusy
from turnkeep.core.wire import Duration
from turnkeep.testing.scripted import Reply


class SendOptions(TypedDict, total=False):
    agent: str | None
    key: str | None
    by: str | None
    roles: Sequence[str]
    attachments: Sequence[Attachment | PathLike[str]]
    args: Mapping[str, Any] | None
    delay: Duration | None
    at: datetime | None
    if_busy: IfBusy
    break_on: Sequence[str | Breakpoint]
    labels: Mapping[str, str] | None
    context: Mapping[str, Any] | None


class Decider(TypedDict, total=False):
    by: str
    roles: Sequence[str]


class ApproveOptions(Decider, total=False):
    args: Mapping[str, Any] | None
    note: str | None
    remember: bool


class DenyOptions(Decider, total=False):
    reason: str | None


class ResolveOptions(Decider, total=False):
    result: Any
    note: str | None


class ResumeOptions(Decider, total=False):
    step: bool
    args: Mapping[str, Any] | None


class RigOptions(TypedDict, total=False):
    models: Mapping[str, Model | Sequence[Reply]] | None
    deps: object
    timeout: float


class ReplayOptions(TypedDict, total=False):
    approved: Sequence[str]
    recorded: Collection[str]
    context: Mapping[str, Any] | None
    roles: Sequence[str]
    session: str
    deps: object
    timeout: float
