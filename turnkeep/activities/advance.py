"""`advance`: claims the turn's journal, applies the workflow's mail, and drives the machine.

It may run twice, late, or beside a copy of itself. The journal is read first, and its claim fences
out the rest, so each run goes on from the newest step that any run wrote.
"""

from contextlib import suppress

from turnkeep.activities.driver import Driver
from turnkeep.activities.engine import Engine
from turnkeep.activities.nudging import Nudger
from turnkeep.activities.seat import Seat
from turnkeep.agents.app import tool_names
from turnkeep.client import admission
from turnkeep.client.backend import now
from turnkeep.client.reconcile import settle_child, wake_next
from turnkeep.core import protocol
from turnkeep.core.chain import Step, steps_of
from turnkeep.core.errors import (
    InvalidInput,
    KeyConflict,
    NotFound,
    StoreBehind,
    Unavailable,
)
from turnkeep.core.limits import INLINE_OUTPUT_BYTES
from turnkeep.core.machine import cancelled, failed
from turnkeep.core.protocol import Advance, Cancel, Progress
from turnkeep.core.requests import check_names
from turnkeep.core.snapshot import Stop
from turnkeep.core.state import TurnState
from turnkeep.core.wire import canonical
from turnkeep.store.journals import Claim
from turnkeep.telemetry import turns as telemetry

_LISTED_STEPS = 300


async def advance(engine: Engine, args: Advance, attempt: int = 1) -> Progress:
    journals = engine.backend.store.journals
    try:
        claim = await _claim(engine, args)
    except (KeyConflict, NotFound) as error:
        return _unrecorded(args, failed(error))
    if claim.record and claim.record.state.ended:
        return await _report(engine, args, claim, [], [])
    if claim.serial > args.mail.serial:
        return Progress(hold="mail")
    behind = await journals.is_behind(claim, args.mark)
    # A reset can drop the cancel that the run before it published.
    cancel = args.mail.cancel or (Cancel() if claim.cancel else None)
    if not cancel and behind:
        return Progress(hold="behind")
    if claim.journal is None:
        return _unrecorded(args, cancelled(cancel or Cancel()))
    if not cancel and claim.holder != args.turn:
        await admission.interrupt(engine.backend, claim.journal.record)
        return Progress(hold="queued")

    seat = Seat(engine, claim)
    try:
        if claim.snapshot:
            await _resume(seat, args, cancel, behind=behind)
        elif cancel:
            seat.machine.stop(cancelled(cancel))
        else:
            await _admit(seat, args)
        if seat.journal.snapshot:
            with telemetry.within(engine.backend.settings.app, seat.journal):
                await Driver(seat, args.mail.serial, attempt).run()
        else:
            await seat.write()
    finally:
        seat.leave()
    return await _report(engine, args, claim, seat.steps, seat.absorbed)


async def _claim(engine: Engine, args: Advance) -> Claim:
    journals = engine.backend.store.journals
    claim = await journals.claim(args.session, args.turn, args.origin)
    if claim.record is None and args.request:
        request = args.request.but(sent_at=args.created_at)
        try:
            await admission.admit_started(engine.backend, args.turn, request, args.origin)
        except LookupError:
            raise NotFound("Redis no longer has the turn's message. Send it again.") from None
        claim = await journals.claim(args.session, args.turn, args.origin)
    if claim.record and claim.record.origin != args.origin:
        raise admission.reused(args.turn)
    return claim


async def _admit(seat: Seat, args: Advance) -> None:
    app, request, head = seat.engine.app, seat.journal.request, seat.claim.head
    try:
        check_names(
            request.agent, [] if request.parents else request.break_on, app.agents, tool_names(app)
        )
        if request.text is None and not head.rev:
            raise InvalidInput("The session is empty, so the turn needs a message: give `text`.")
    except (NotFound, InvalidInput) as error:
        seat.machine.stop(failed(error))
        return
    agent = app.agents.get(request.agent or head.agent or "", app.first)
    seat.view = await seat.engine.history.load(args.session, head)
    seat.machine.admit(head, seat.view.links, agent.name, agent.limits)
    seat.machine.receive(args.mail)
    if request.if_busy == "interrupt":
        # A later interrupt was aimed at the same holder, but means to be heard before this one.
        for later in await seat.engine.backend.store.turns.behind(args.session):
            if later.interrupts:
                seat.machine.stop(cancelled(admission.interruption(later)))


async def _resume(seat: Seat, args: Advance, cancel: Cancel | None, *, behind: bool) -> None:
    machine = seat.machine
    machine.receive(args.mail)
    for call in machine.snapshot.children:
        if behind or call.key in args.mail.children:
            machine.batch.child_ended(call, await settle_child(seat.engine.backend, call))
    if cancel:
        machine.stop(cancelled(cancel), blind=behind)
    else:
        assert seat.claim.snapshot
        seat.view = await seat.engine.history.load(args.session, seat.claim.snapshot.tip)
        machine.follow(seat.view.links)


async def _report(
    engine: Engine, args: Advance, claim: Claim, steps: list[Step], absorbed: list[str]
) -> Progress:
    backend, record = engine.backend, claim.record
    assert record
    first = args.mark.tip.rev + 1 if args.mark else record.first_rev
    known = record.state.steps - (args.mark.steps if args.mark else 0)
    if len(steps) < min(known, _LISTED_STEPS):
        # An earlier attempt took some of them. The list is only for show, so damage to the chain
        # must not keep a cancelled turn from closing.
        start = max(first, record.last_rev - _LISTED_STEPS + 1)
        with suppress(StoreBehind):
            steps = steps_of(await backend.store.chains.read(args.session, start, record.last_rev))
    for turn in absorbed:
        with suppress(Unavailable):
            await backend.temporal.signal(turn, protocol.WAKE)
    progress = Progress(
        snapshot=claim.snapshot,
        mark=claim.mark,
        steps=steps[-_LISTED_STEPS:],
        renew=engine.tuning.always_renew,
    )
    if not record.state.ended:
        return progress
    # Before the next turn is woken, so that its passes queue behind the review.
    await Nudger(engine, args.session).review(claim.snapshot)
    await wake_next(backend, args.session, claim.holder)
    return progress.but(ended=_summary(record.state))


def _summary(state: TurnState) -> TurnState:
    """A sub-agent's output, or a large one, is read from Redis."""
    inline = not state.parent and len(canonical(state.output).encode()) <= INLINE_OUTPUT_BYTES
    return state.but(text=None, labels={}, output=state.output if inline else None)


def _unrecorded(args: Advance, stop: Stop) -> Progress:
    """The end of a turn that Redis has no record of."""
    state = TurnState(id=args.turn, session=args.session, created_at=args.created_at)
    ending = {"status": stop.status, "error": stop.error, "error_code": stop.code}
    return Progress(ended=state.but(**ending, ended_at=now()))
