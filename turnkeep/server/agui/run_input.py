"""Acts on an AG-UI run's input: starts a turn, decides asks, or finds the open turn to follow."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from ag_ui.core import ResumeEntry, RunAgentInput, TextInputContent, Tool, UserMessage

from turnkeep.client import Client, Session, Turn, backend_of
from turnkeep.clock import now
from turnkeep.core.asks.models import Ask, Decision, parse_decision
from turnkeep.core.errors import AlreadyDecided, InvalidInput, NotFound, SessionBusy
from turnkeep.core.flows.answers import check_answer
from turnkeep.core.turn.requests import parse_request
from turnkeep.core.wire import JsonObject, digest
from turnkeep.server.access import ask_for, session_for
from turnkeep.server.agui import interrupts
from turnkeep.server.agui.front_end_tools import offered
from turnkeep.server.identity import Identity
from turnkeep.service import sending

_LABEL = "ag_ui_message"


async def start(
    tk: Client, who: Identity, run: RunAgentInput, agent: str | None
) -> tuple[Turn, list[Ask]]:
    """The turn that the run shows, and the asks that it resumes from."""
    session = session_for(tk, who, run.thread_id)
    if run.resume:
        who.require("approver", or_end_user=True)
        return await _resume(tk, who, session.id, run.resume)
    if user_messages := [message for message in run.messages if isinstance(message, UserMessage)]:
        who.require("sender", or_end_user=True)
        who.check_agent(agent)
        return await _send(tk, who, session, user_messages[-1], agent, run.tools or []), []
    if open_turn := (await session.info()).open_turn:
        return tk.turn(open_turn), []
    raise InvalidInput("The run has no user message, and the thread has no open turn to follow.")


async def _send(
    tk: Client,
    who: Identity,
    session: Session,
    message: UserMessage,
    agent: str | None,
    tools: Sequence[Tool],
) -> Turn:
    message_key = digest(message.id)
    labels = {_LABEL: message_key}
    waiting = await tk.inbox.list(session.id)
    earlier = await tk.turns.list(session=session.id, labels=labels)
    if waiting and not earlier:
        ids = ", ".join(interrupts.interrupt_of(ask).id for ask in waiting)
        raise SessionBusy(f"The thread has open interrupts ({ids}). Answer them with `resume`.")
    request = parse_request(
        {
            "session": session.id,
            "text": _text_of(message),
            "agent": agent,
            "key": f"ag-ui:{message_key}",
            "by": who.name,
            "roles": who.roles,
            "labels": labels,
            "client_tools": None
            if earlier or not tools
            else await asyncio.to_thread(offered, tools),
        }
    )
    record = await sending.send(backend_of(tk), request)
    if not earlier:
        return Turn(backend_of(tk), record.state.id, session.id)
    # A front end repeats a failed run with the same message. Its retries have the same label.
    turn = tk.turn(earlier[-1].id)
    if earlier[-1].status == "failed" and who.has("sender"):
        with suppress(InvalidInput):
            return await turn.retry(by=who.name)
    return turn


def _text_of(message: UserMessage) -> str:
    if isinstance(message.content, str):
        return message.content
    texts = [part.text for part in message.content if isinstance(part, TextInputContent)]
    if len(texts) < len(message.content):
        raise InvalidInput("A message can hold only text. Remove its attachments.")
    return "\n".join(texts)


async def _resume(
    tk: Client, who: Identity, session: str, entries: Sequence[ResumeEntry]
) -> tuple[Turn, list[Ask]]:
    ids = [interrupts.ask_id(entry) for entry in entries]
    if len(set(ids)) < len(ids):
        raise InvalidInput("`resume` answers one interrupt twice. Give one entry for each.")
    asks = [await _ask_in(tk, who, session, id_) for id_ in ids]
    turns = {(*ask.parents, ask.turn)[0] for ask in asks}
    if len(turns) > 1:
        raise InvalidInput("`resume` mixes turns. Answer only the last run's interrupts.")
    # The front end may not have seen an ask of another sub-agent, or one that opened after these
    # closed. Such an ask need not be answered here: it interrupts this run instead.
    until = min(ask.closed_at or now() for ask in asks)
    missing = [
        other.id
        for other in await tk.inbox.list(session, verify=False)
        if other.id not in ids and other.turn in {a.turn for a in asks} and other.opened_at < until
        if other.kind == "question" or who.has("approver")
    ]
    if missing:
        raise InvalidInput(f"`resume` must answer every open interrupt. Add {', '.join(missing)}.")
    # Validate every entry before applying any.
    for fields in [_validated_decision(who, *pair) for pair in zip(entries, asks, strict=True)]:
        if fields:
            await tk.inbox.decide(**fields)
    return tk.turn(turns.pop()), asks


async def _ask_in(tk: Client, who: Identity, session: str, id_: str) -> Ask:
    try:
        ask = await ask_for(tk, who, id_)
        if ask.belongs_to(session):
            return ask
    except NotFound:
        pass
    raise NotFound(f"This thread has no interrupt {id_!r}. Use an id from its last run.")


def _validated_decision(who: Identity, entry: ResumeEntry, ask: Ask) -> JsonObject | None:
    """The decision to make, or None if there is none left to make."""
    if ask.expired_by(now()):
        ask = ask.replace(status="expired")
    if ask.status != "open" and entry.status == "cancelled":
        return None
    who.check_decider(ask)
    seen = interrupts.digest_seen(entry, ask)
    fields = {
        **interrupts.decision_fields(entry, ask),
        "ask": ask.id,
        "by": who.name,
        "roles": who.roles,
        "digest": seen,
    }
    decision = parse_decision(fields).replace(at=now())
    if ask.status == "decided" and _already_decided_alike(decision, ask):
        return None
    if ask.status == "open" and seen != ask.digest and decision.verdict != "deny":
        # Edited meanwhile: the run interrupts again, with the new arguments.
        return None
    try:
        is_new = ask.check_decision(decision)
    except AlreadyDecided as error:
        raise AlreadyDecided(f"{error} To go on, resume it as `cancelled`.") from None
    if is_new and decision.verdict == "answer":
        check_answer(ask, decision.text or "")
    return fields if is_new else None


def _already_decided_alike(decision: Decision, ask: Ask) -> bool:
    """Whether the ask was already closed by an equivalent decision, such as from the inbox."""
    last = ask.decisions[-1]
    if ask.secret:  # Only a handle was recorded, and the value is gone once the turn has ended.
        return (decision.verdict, decision.by) == (last.verdict, last.by)
    same_args = decision.args == ask.args or (not decision.args and decision.digest == ask.digest)
    return (same_args or decision.verdict == "deny") and all(
        getattr(decision, name) == getattr(last, name) for name in ("verdict", "text", "outcome")
    )
