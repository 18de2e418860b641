"""Makes the `Context` that a turn gives the application's code, and reads back what it changed."""

import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from turnkeep.activities.worker_context import WorkerContext
from turnkeep.agents.context import Context
from turnkeep.core.errors import InvalidInput, Unavailable
from turnkeep.core.session.chain import Head
from turnkeep.core.turn.requests import Request
from turnkeep.core.turn.snapshot import Call
from turnkeep.core.turn.transaction import Journal
from turnkeep.core.wire import JsonObject, digest

log = logging.getLogger("turnkeep")


@dataclass(frozen=True, slots=True)
class Scope:
    """A turn at one moment, as seen by one of its agents, and perhaps by one call."""

    worker: WorkerContext
    request: Request
    turn: str
    agent: str
    state: JsonObject | None = None
    call: Call | None = None
    tip: str = ""

    @classmethod
    def of(
        cls, worker: WorkerContext, journal: Journal, agent: str, call: Call | None = None
    ) -> "Scope":
        """Call `load_state` on the journal first."""
        turn, tip = journal.record.state.id, journal.snapshot.tip.ref if journal.snapshot else ""
        return cls(worker, journal.request, turn, agent, journal.session_state, call, tip)

    def context(self, on_progress: Callable[[Any], Awaitable[None]] | None = None) -> Context:
        """A new one, with its own copies of all that the code might change."""
        request, call, model = self.request, self.call, self.worker.app.state
        return Context(
            session=request.session,
            turn=self.turn,
            idempotency_key=call.key if call else digest(self.turn, self.tip, "model"),
            agent=self.agent,
            position=call.position if call else 0,
            by=request.by,
            roles=list(request.roles or ()),
            labels=dict(request.labels),
            context=deepcopy(request.context) if request.context else {},
            deps=self.worker.deps,
            state=model and model.load(self.state),
            _on_progress=on_progress,
        )

    def state_in(self, ctx: Context) -> JsonObject | None:
        """Only for comparing. None if there is no state, or it holds what JSON cannot."""
        with suppress(InvalidInput):
            return self.worker.app.state.dump(ctx.state) if self.worker.app.state else None
        return None

    @contextmanager
    def reading(self, what: str) -> Iterator[Context]:
        """A context for code whose changes are not kept. Any that it makes are logged."""
        ctx = self.context()
        before = self.state_in(ctx)
        yield ctx
        self.warn_if_context_changed(ctx, what)
        if self.state_in(ctx) != before:
            log.warning("%s changed ctx.state, which is not kept. Only a tool may change it.", what)

    def warn_if_context_changed(self, ctx: Context, what: str) -> None:
        with suppress(Exception):  # The code may have put in a value that cannot be compared.
            if ctx.context == (self.request.context or {}):
                return
        log.warning(
            "%s changed ctx.context, which is a copy, so the change is not kept. "
            "Use ctx.state, with App(state=...).",
            what,
        )


async def load_state(worker: WorkerContext, journal: Journal, head: Head) -> Head:
    """Put the session's state in the journal. Returns `head`, saying where that was found."""
    if (model := worker.app.state) is None:
        return head
    head = journal.snapshot.tip if journal.snapshot else head
    rev, state = await worker.backend.store.chains.state(journal.request.session, head)
    if journal.request.state is not None and not journal.snapshot:
        state = journal.request.state
    elif state is None:
        state = model.dump(model.load(None))
    journal.chain_state = state
    return head.replace(state_rev=rev)


def check_state(worker: WorkerContext, journal: Journal) -> None:
    """Raises `Unavailable` for as long as this worker's model refuses the session's state."""
    if model := worker.app.state:
        try:
            model.load(journal.session_state)
        except InvalidInput as error:
            raise Unavailable(
                f"The session's stored state does not fit {model.name}: {error} The turn goes on "
                "once a worker's model accepts it. Deploy the earlier model, or a validator that "
                "converts it."
            ) from None
