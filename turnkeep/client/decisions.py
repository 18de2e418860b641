"""Sends a decision to its ask's workflow, and waits to hear what became of it."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

from turnkeep.clock import now
from turnkeep.core import field_errors
from turnkeep.core.asks.models import Ask, Decision, Receipt, parse_decision
from turnkeep.core.asks.pending import CONFIRM_EDIT, CONFIRM_PREVIEW, with_pending_applied
from turnkeep.core.errors import (
    AlreadyDecided,
    InvalidDecision,
    InvalidInput,
    Unavailable,
    fields_of,
    with_fields,
)
from turnkeep.core.flows.answers import check_answer
from turnkeep.core.schemas import check_against, check_names
from turnkeep.core.turn import protocol
from turnkeep.core.wire import parse_storable
from turnkeep.service.backend import Backend
from turnkeep.service.reconcile import reconcile

_RECEIPT_SECONDS = 2.0
# A task that was handed to a dead worker takes some seconds to reach a live one.
_RECEIPT_SECONDS_WITH_WORKER = 12.0


async def decide(
    backend: Backend, get_ask: Callable[[str], Awaitable[Ask]], fields: Mapping[str, Any]
) -> Receipt:
    sent = {"id": secrets.token_hex(8), "door": backend.door, "at": now()}
    decision = parse_decision({**fields, **sent})
    seen = ask = await get_ask(decision.ask)
    if ask.pending_decisions and await backend.store.workers.alive():
        await _wait_until(backend, ask, lambda stored: stored.version != seen.version)
        ask = await get_ask(ask.id)
    if decision.verdict == "answer" and ask.checks_answer:
        decision = await _with_checked_answer(backend, ask, decision)
    applied = Receipt(status="applied", ask=ask.id, decision=decision.id or "")
    if not _is_new(ask, decision):
        return applied
    if _repeats_unseen_edit(ask, decision):
        return applied.replace(note=ask.detail)
    # An edit names its own arguments, but rests on the preview that its author was shown.
    if decision.args is None or (seen.preview and decision.digest is None):
        decision = decision.replace(digest=seen.digest)
    if decision.args is not None:
        _check_edit(ask, decision.args)
    expected = with_pending_applied(ask, now())
    try:
        if not _is_new(expected, decision):
            return applied.replace(status="pending")
    except AlreadyDecided as error:
        raise AlreadyDecided(f"{error} That decision is saved, and waits for a worker.") from None
    if not await backend.temporal.signal(ask.turn, protocol.DECIDE, decision):
        await reconcile(backend, ask.session, ask.turn)
        if _is_new(await get_ask(ask.id), decision):
            raise AlreadyDecided(f"The turn of ask {ask.id} has ended. Nothing was changed.")
        return applied
    # From here on the decision is safe in Temporal, whatever happens to Redis.
    with suppress(Unavailable):
        closes = expected.would_close(decision)
        await backend.store.inbox.add_pending(ask, ask.masked(decision), closes=closes)
        if judged := await _wait_until(backend, ask, lambda stored: _is_judged(stored, decision)):
            unconfirmed = any(judged.decisions[at].id == decision.id for at in judged.unconfirmed)
            return applied.replace(note=(judged.detail or CONFIRM_EDIT) if unconfirmed else None)
    return applied.replace(status="pending")


async def _with_checked_answer(backend: Backend, ask: Ask, decision: Decision) -> Decision:
    """A secret goes to Redis, and only its handle to Temporal."""
    assert decision.text is not None
    if ask.status == "open":
        ask.check_decision(decision)
        check_answer(ask, decision.text)
    if not ask.secret:
        return decision
    return decision.replace(text=await backend.store.secrets.handle_for(ask, decision.text))


def _is_new(ask: Ask, decision: Decision) -> bool:
    """Applies the workflow's own rules, so that a refusal needs no worker."""
    if ask.expired_by(now()):
        ask = ask.replace(status="expired")
    # Stored decisions have their secrets masked. While the ask is open, a secret may be a new one.
    return ask.check_decision(decision if ask.status == "open" else ask.masked(decision))


def _repeats_unseen_edit(ask: Ask, decision: Decision) -> bool:
    """Sent again, as after a lost reply, it must not confirm a preview that nobody has read."""
    return (
        decision.digest is None
        and bool(ask.unconfirmed)
        and (ask.detail or "").endswith(CONFIRM_PREVIEW)
        and ask.decisions[-1].meaning == ask.masked(decision).meaning
    )


def _is_judged(ask: Ask, decision: Decision) -> bool:
    """Raises if it was refused."""
    refusal = ask.judged.get(decision.id or "")
    if refusal == "" and any(each.id == decision.id for each in ask.decisions):
        return True
    if not _is_new(ask.replace(expires_at=None), decision):
        return True
    if refusal:
        fields = field_errors.of_refusal(refusal, _typed(decision))
        raise with_fields(InvalidDecision(refusal), fields)
    return refusal is not None


def _typed(decision: Decision) -> Any:
    """The edit, or the answer."""
    with suppress(ValueError):
        return parse_storable(decision.text or "") if decision.args is None else decision.args
    return decision.text


def _check_edit(ask: Ask, args: dict[str, Any]) -> None:
    """Refuse an edit that plainly does not fit. The worker checks it with the tool's own code."""
    schema = ask.parameters or {}
    try:
        check_names(schema, args, ask.args)
        if _describes(schema, ask.args):
            check_against(schema, args)
    except InvalidInput as error:
        message = f"The edit does not fit {ask.tool}: {error}. The ask is still open."
        raise with_fields(InvalidDecision(message), fields_of(error)) from None


def _describes(schema: dict[str, Any], args: dict[str, Any]) -> bool:
    """False if a validator or a mask has changed what is shown."""
    with suppress(InvalidInput):
        check_against(schema, args)
        return True
    return False


async def _wait_until(backend: Backend, ask: Ask, done: Callable[[Ask], bool]) -> Ask | None:
    """The stored ask once it is `done`. None if no worker gets to it soon."""
    store, clock = backend.store, asyncio.get_running_loop().time
    start = clock()
    with store.subscribe.to_changes(ask.session, ask.turn) as subscription:
        while True:
            ask = next(iter(await store.inbox.load(ask.session, [ask.id])), ask)
            if done(ask):
                return ask
            waited = clock() - start
            if waited > _RECEIPT_SECONDS_WITH_WORKER or (
                waited > _RECEIPT_SECONDS and not await store.workers.alive()
            ):
                return None
            await subscription.wait(0.5)
