"""Brings a flow's function up to where its turn stands."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from turnkeep.activities.worker_context import WorkerContext
from turnkeep.agents.flows import watchdog
from turnkeep.agents.flows.flow import Flow
from turnkeep.agents.flows.run import FlowRun
from turnkeep.core.errors import FlowChanged, FlowFailed
from turnkeep.core.flows.record import Round, rounds_in, start_of
from turnkeep.core.session.chain import Link
from turnkeep.core.turn.transaction import Journal


@asynccontextmanager
async def resumed(
    worker: WorkerContext, flow: Flow[Any], journal: Journal, known: Sequence[Link] = ()
) -> AsyncIterator[FlowRun]:
    """The run, with its whole record replayed. Raises `FlowChanged`.

    `known` is the end of the chain, as far as it is at hand. Afterwards, a run that waits is kept.
    """
    assert journal.snapshot
    session, turn, tip = journal.request.session, journal.record.state.id, journal.snapshot.tip

    async def links_from(first: int) -> Sequence[Link]:
        count = tip.rev - first + 1
        if 0 < count <= len(known) and known[-count].entry.rev == first:
            return known[-count:]
        return await worker.backend.store.chains.read(session, first, tip.rev)

    run, rounds = None, list[Round]()
    if kept := worker.flows.take(turn):
        run, rev = kept
        rounds = rounds_in(links := await links_from(rev + 1))
        # Another worker's calls may be the recorded ones, made at another time.
        if not (rounds and (rounds[0].parent, rounds[0].at) == (run.waits_at, run.now)):
            worker.flows.discard(run)
            run = None
    if run is None:
        start = start_of(
            known or await worker.backend.store.chains.visible(session, tip), flow.name
        )
        if start is None:
            raise FlowChanged(
                f"{flow.name} is a flow now, but this turn began with an agent. "
                "The turn goes on once the code is put back."
            )
        links = await links_from(start)
        run = FlowRun(flow, journal.request, links[0].entry, worker.app.state)
        rounds = rounds_in(links)
    try:
        try:
            await watchdog.watched(
                run, lambda: run.replay(rounds), worker.tuning.flow_round_seconds
            )
        except FlowFailed as error:
            raise run.changed("more calls", f"fails: {error}") from None
        yield run
    except BaseException:
        worker.flows.discard(run)
        raise
    before = (link.entry.rev - 1 for link in links if link.entry.parent == run.waits_at)
    worker.flows.keep(turn, run, next(before, tip.rev))
