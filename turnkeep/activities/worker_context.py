"""What a worker's activities share."""

import asyncio
from dataclasses import dataclass, field
from typing import Any

from turnkeep.activities.fair_queue import FairQueue
from turnkeep.activities.fixed_tokens import FixedTokens
from turnkeep.activities.models import Models
from turnkeep.activities.toolsets import ToolsetLoader
from turnkeep.activities.view_cache import ViewCache
from turnkeep.agents.app import AppDefinition
from turnkeep.agents.flows.cache import FlowCache
from turnkeep.service.backend import Backend


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """A worker's limits and timeouts. Times are seconds."""

    heartbeat_timeout: float = 5.0
    """How long a worker may be silent before its work goes to another."""
    busy_after: int = 50
    """Steps in flight past which that time grows in proportion, up to 12-fold."""
    drain: float = 30.0
    """How long running steps get to finish at shutdown."""
    max_turns: int = 2000
    """Turns in a step at once. Those that wait for people do not count."""
    cached_turns: int = 1000
    cache_bytes: int = 64 * 2**20
    """Roughly the memory for sessions that the worker has seen."""
    toolset_connections: int = 64
    """Open at once, over all the toolsets that have a `key`."""
    steps_per_activity: int = 100
    model_wait: float = 900.0
    """How long a turn keeps trying a model that is busy or down."""
    model_tries: int | None = None
    """If set, the number of tries, in place of that time."""
    model_backoff: float = 0.5
    """The first wait between tries, where the provider names none. It doubles, up to a cap."""
    deploy_tries: int = 12
    """Attempts, over about 20 s, to find a worker that has a missing agent or tool."""
    todo_timeout: float = 60.0
    """How long the small model gets for one pass over the todo list."""
    flow_round_seconds: float = 10.0
    """How long a flow's function may run without waiting."""
    sweep_every: float = 10.0
    always_renew: bool = False
    """Continue as new at every chance, to test it."""


class NotDeployed(Exception):
    """This worker lacks code that the turn used before. During a deploy, another may have it."""


@dataclass
class WorkerContext:
    app: AppDefinition
    backend: Backend
    tuning: Tuning
    views: ViewCache
    deps: Any = None
    models: Models = field(default_factory=Models)
    flows: FlowCache = field(default_factory=FlowCache)
    fixed_tokens: FixedTokens = field(default_factory=FixedTokens)
    toolsets: ToolsetLoader = field(init=False)
    fair_queue: FairQueue = field(init=False)
    last_attempts: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Held by a turn that one more death of its worker would fail as `crashed`."""
    checks_budgets: bool = False
    """Whether the app had any budget at this worker's last report."""
    combines_activities: bool = False
    """Whether one activity may do the work of two. Not while a worker of 0.1.0 shares the queue."""
    stopping: asyncio.Event = field(default_factory=asyncio.Event)
    once_tools: set[asyncio.Task[Any]] = field(default_factory=set)
    """Those in flight. They outlive their activities, so that a late result is kept."""

    def __post_init__(self) -> None:
        self.toolsets = ToolsetLoader(self.tuning.toolset_connections)
        self.fair_queue = FairQueue(self.stopping)
