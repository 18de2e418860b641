"""Finds out what became of an ask's decisions, and what its call waits for now."""

from turnkeep.clock import now
from turnkeep.core.asks.models import Ask
from turnkeep.core.asks.standing import Standing, as_of, is_escalated, refusals_of, status_of
from turnkeep.core.ids import session_hash
from turnkeep.core.messages import ModelReply, ToolResult
from turnkeep.core.session.chain import rev_of
from turnkeep.core.turn.snapshot import Call, Snapshot
from turnkeep.store import Claim, Store

# Between a reply and its call's ask lie the earlier calls' results, and few other entries.
_OTHER_ENTRIES = 30


async def asks_of(store: Store, session: str) -> list[Ask]:
    """Every ask of a session, with the decisions and expiries that no worker has recorded yet."""
    stored = await store.inbox.of_session(session)
    asks = await store.inbox.with_updates(stored, only_decisions=True)
    return [as_of(ask, now()) for ask in asks]


async def result_of(store: Store, ask: Ask) -> ToolResult | None:
    """Of the ask's call, once that is done."""
    if not ask.call or _awaits_a_decision(ask):
        return None
    claim = await store.journals.read(ask.session, ask.turn)
    return None if _unfinished_call(claim, ask) else await _result(store, ask, claim)


async def standing_of(store: Store, ask: Ask) -> Standing:
    sent = await store.inbox.sent(ask) if any(ask.judged.values()) else []
    standing = Standing(
        status=status_of(ask, now()),
        escalated=is_escalated(ask, now()),
        refusals=refusals_of(ask, sent),
    )
    turns = await store.open_turns.named([(ask.turn, session_hash(ask.session))])
    standing = standing.replace(cancelling=any(turn.is_cancelled for turn in turns))
    if _awaits_a_decision(ask):
        return standing
    claim = await store.journals.read(ask.session, ask.turn)
    call = _unfinished_call(claim, ask)
    if ask.call and not call:
        standing = standing.replace(result=await _result(store, ask, claim))
        return _with_next(standing, await _next_ask(store, ask))
    if not (claim.journal and claim.snapshot):
        return standing
    queue = claim.journal.record.task_queue
    if standing.status in ("open", "pending"):
        return await _for_a_worker(store, standing, queue)
    if call:
        standing = await _waiting(store, ask, standing, claim.snapshot, call, queue)
        is_stuck = claim.journal.record.state.blocked and standing.waits_for in ("check", "result")
        return standing.replace(waits_for="repair") if is_stuck else standing
    is_held = ask.id in (held.id for held in claim.snapshot.asks)
    return await _for_a_worker(store, standing, queue) if is_held else standing


def _awaits_a_decision(ask: Ask) -> bool:
    return status_of(ask, now()) == "open" and not ask.pending_decisions


def _unfinished_call(claim: Claim, ask: Ask) -> Call | None:
    calls = claim.snapshot.calls if claim.snapshot and claim.journal else []
    return next((call for call in calls if call.key == ask.call and call.stage != "done"), None)


async def _for_a_worker(store: Store, standing: Standing, queue: str) -> Standing:
    return standing.replace(waits_for="check" if await store.workers.alive(queue) else "worker")


async def _waiting(
    store: Store, ask: Ask, standing: Standing, snapshot: Snapshot, call: Call, queue: str
) -> Standing:
    if (held := await _undecided(store, call)) and held.id != ask.id:
        return _with_next(standing.replace(waits_for="ask"), held)
    earlier = _blocker(snapshot, call)
    held = await _undecided(store, earlier) if earlier else None
    if not held and not (call.wait or call.child):
        queues = {queue, call.task_queue or queue}
        if queues - {worker.task_queue for worker in await store.workers.alive()}:
            return standing.replace(waits_for="worker")
    if earlier:
        return standing.replace(
            waits_for="earlier_call",
            earlier_tool=earlier.tool,
            next_ask=held.id if held else None,
        )
    if call.child:
        return standing.replace(waits_for="subagent", subagent_turn=call.child_id)
    if call.wait:
        return standing.replace(waits_for="event")
    return standing.replace(waits_for="result" if call in snapshot.runnable() else "check")


def _blocker(snapshot: Snapshot, call: Call) -> Call | None:
    """Calls with effects run one at a time, in the model's order."""
    effects = [c for c in snapshot.calls if c.stage != "done" and c.kind in ("idempotent", "once")]
    return effects[0] if call.stage == "ready" and call in effects[1:] else None


async def _undecided(store: Store, call: Call) -> Ask | None:
    """The ask that holds `call`, if it needs a person."""
    found = await store.inbox.find(call.ask.id) if call.ask else []
    return next((ask for ask in found if status_of(ask, now()) == "open"), None)


async def _next_ask(store: Store, ask: Ask) -> Ask | None:
    asks = await store.inbox.of_session(ask.session)
    return next((a for a in asks if a.call == ask.call and a.opened_at > ask.opened_at), None)


def _with_next(standing: Standing, ask: Ask | None) -> Standing:
    if ask is None:
        return standing
    standing = standing.replace(next_ask=ask.id)
    if ask.preview_changed:
        return standing.replace(next_reason="preview")
    return standing.replace(next_reason="terms" if ask.kind == "approval" else ask.kind)


async def _result(store: Store, ask: Ask, claim: Claim) -> ToolResult | None:
    record = claim.journal.call_records.get(ask.call or "") if claim.journal else None
    result = record.result if record else await _stored_result(store, ask, claim.head.rev)
    return result and result.replace(edit=None)  # it may hold secrets


async def _stored_result(store: Store, ask: Ask, last: int) -> ToolResult | None:
    if ask.position is None:
        return None
    at = min(rev_of(ask.checkpoint), last)
    before = await store.chains.read(ask.session, max(1, at - ask.position - _OTHER_ENTRIES), at)
    replies = [link.entry.rev for link in before if isinstance(link.entry.body, ModelReply)]
    if not replies or (rev := replies[-1] + 1 + ask.position) > last:
        return None
    (link,) = await store.chains.read(ask.session, rev, rev)
    return link.entry.body if isinstance(link.entry.body, ToolResult) else None
