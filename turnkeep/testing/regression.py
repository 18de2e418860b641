"""Regression tests: replays an exported session against the user's agents and diffs the two."""

import difflib
import json
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any

from turnkeep.agents.app import find_tool
from turnkeep.agents.builtin import Builtin
from turnkeep.agents.flows.flow import Flow
from turnkeep.app import App
from turnkeep.core.asks.models import Ask
from turnkeep.core.errors import InvalidInput
from turnkeep.core.flows.secrets import handles_in
from turnkeep.core.messages import ModelReply, ToolResult, UserMessage
from turnkeep.core.session.chain import Entry, Summary
from turnkeep.core.session.edited import edit_of
from turnkeep.core.turn.results import was_answered_instead
from turnkeep.core.wire import canonical
from turnkeep.settings import Settings
from turnkeep.testing import standins
from turnkeep.testing.options import Decider
from turnkeep.testing.playback import Playback, calls_of, is_flow_round, is_withheld
from turnkeep.testing.rig import Rig


def differences(
    app: App,
    export: str | PathLike[str] | Sequence[Any],
    settings: Settings,
    *,
    approved: Sequence[str] = (),
    recorded: Collection[str] = (),
    context: Mapping[str, Any] | None = None,
    roles: Sequence[str] = (),
    session: str = "replay",
    deps: object = standins.APPS_OWN,
    timeout: float = 60.0,
) -> str:
    """A diff of the session as recorded and as `app` plays it now. It is empty if they agree.

    Args:
        approved: the tool of each call that a person approved unchanged, in order.
        recorded: tools that return their recorded results and do not run.
        context, roles: what `send` was given.
        session: the id to play it under, for code that reads `ctx.session` or `ctx.tenant`.
        deps: as the rig's.
    """
    if isinstance(approved, str) or isinstance(recorded, str):
        raise InvalidInput('`approved` and `recorded` take lists; write ["name"].')
    entries = _read(export)
    turns = [list(group) for _, group in groupby(entries, lambda entry: entry.turn)]
    requests = [_request(turn) for turn in turns]
    app_copy = standins.with_models(app, {})
    playback = Playback(app.state)
    standins.check_known(recorded, standins.own_tools(app_copy), "tool")
    flows = {name: each for name, each in app_copy.agents.items() if isinstance(each, Flow)}
    _check_secrets(entries, app_copy, recorded)
    standins.change_tools(app_copy, partial(playback.stand_in, recorded=recorded))
    for flow in flows.values():
        standins.change_results(flow, playback.original)
    standins.keep_from_replacing(app_copy, playback.given.__contains__)
    if entries[0].state is not None:
        standins.start_from(app_copy, entries[0].state)
    # A session recorded before the app had a state says nothing about it.
    lines_of = partial(_lines, with_state=any(entry.state is not None for entry in entries))
    asked, failure, so_far = [], [], []
    # An app of its own, so that the worker of a rig in the same test takes none of these turns.
    settings = replace(settings, app=f"replay-{uuid.uuid4().hex[:8]}")
    with Rig(
        app_copy,
        settings,
        models=dict.fromkeys(app_copy.agents.keys() - flows.keys(), playback),
        deps=deps,
        timeout=timeout,
    ) as rig:
        playback.played = partial(_played, rig, session, playback)
        for lines, request in zip(turns, requests, strict=True):
            playback.remaining = list(lines)
            agent = _first_agent(lines)
            turn = rig.send(session=session, agent=agent, context=context, roles=roles, **request)
            while not (state := turn.wait(timeout)).ended:
                asked += _decide(rig, state.asks[0], playback)
            so_far += lines
            # A guard may have rejected the recorded turn too, at the same step.
            if state.status != "completed" and not (
                state.error_code == "rejected" and lines_of(playback.played()) == lines_of(so_far)
            ):
                failure = [f"the turn is {state.status}: {state.error}"]
                break
        played = playback.played()
    was = [*lines_of(entries), *(f"approval asked: {tool}" for tool in approved)]
    now = [*lines_of(played), *failure, *(f"approval asked: {tool}" for tool in asked)]
    diff = "\n".join(difflib.unified_diff(was, now, "recorded", "now", lineterm=""))
    if asked != list(approved):
        diff += f"\nAn export holds no plain approvals. If these are right, pass approved={asked}."
    return diff


def _read(export: str | PathLike[str] | Sequence[Any]) -> list[Entry]:
    hint = "Make one with: turnkeep export SESSION --format turnkeep"
    try:
        items = (
            json.loads(Path(export).read_bytes()) if isinstance(export, str | PathLike) else export
        )
        entries = [Entry.model_validate(item) for item in items]
    except OSError as error:
        raise InvalidInput(f"The export cannot be read: {error}. {hint}") from None
    except (ValueError, TypeError):
        raise InvalidInput(f"This is not an export in turnkeep's format. {hint}") from None
    if not (entries := [entry for entry in entries if not isinstance(entry.body, Summary)]):
        raise InvalidInput(f"The export is empty. {hint}")
    return entries


def _check_secrets(entries: Sequence[Entry], app: App, recorded: Collection[str]) -> None:
    for entry in entries:
        for call in entry.body.calls if isinstance(entry.body, ModelReply) else ():
            runs = not isinstance(find_tool(app, entry.agent or "", call.tool), Builtin | None)
            if runs and call.tool not in recorded and handles_in({"args": call.args}):
                raise InvalidInput(
                    f"{call.tool} was given a secret answer at entry {entry.rev}, and an export "
                    f"holds no secrets. Add it to recorded=[...], so that it does not run."
                )


def _played(rig: Rig, session: str, playback: Playback) -> list[Entry]:
    """Empty if a guard rejected the first message."""
    entries = map(Entry.model_validate, rig.client.session(session).export("turnkeep"))
    return [
        entry.replace(body=playback.original(entry.body))
        if isinstance(entry.body, ToolResult)
        else entry
        for entry in entries
    ]


def _request(turn: Sequence[Entry]) -> dict[str, Any]:
    bodies = [entry.body for entry in turn]
    user_messages = [
        body for body in bodies if isinstance(body, UserMessage) and not body.synthetic
    ]
    cancelled = any(
        "cancelled" in (getattr(body, "finish", None), getattr(body, "status", None))
        for body in bodies
    )
    if turn[0].turn is None or len(user_messages) > 1 or cancelled:
        raise InvalidInput(
            f"The turn at entry {turn[0].rev} was imported, steered or cancelled, so it cannot be "
            "played again. Cut the export's list before that entry."
        )
    if not user_messages:
        return {"text": None}
    (message,) = user_messages
    given = {"args": json.loads(message.text)} if message.is_args else {"text": message.text}
    return {**given, "by": message.by}


def _first_agent(turn: Sequence[Entry]) -> str | None:
    return next((entry.agent for entry in turn if isinstance(entry.body, ModelReply)), None)


def _decide(rig: Rig, ask: Ask, playback: Playback) -> list[str]:
    """Repeat the recorded decision. Returns the tool, if the recording shows no sign of an ask.

    An export holds no asks, so the decision is worked out from the call's result.
    """
    _, entry = playback.find(ask.position or 0)
    result = entry.body if entry and isinstance(entry.body, ToolResult) else None
    inbox = rig.client.inbox
    who: Decider = {"by": f"replay-{uuid.uuid4().hex[:8]}", "roles": ["admin"]}
    if ask.kind == "unknown_outcome":
        inbox.resolve(ask.id, outcome="did_not_happen", **who)
    elif result is None or result.status == "denied":
        inbox.deny(ask.id, **who)
    elif ask.kind == "question" or was_answered_instead(result):
        playback.given.add(result.text)
        inbox.answer(ask.id, result.text, **who)
    elif edit := edit_of(result):
        inbox.approve(ask.id, args=None if ask.decisions else json.loads(edit.args), **who)
    else:
        inbox.approve(ask.id, **who)
        # A quorum brings the same ask back for each vote.
        return [] if result.grant or ask.decisions else [ask.tool or ""]
    return []


def _lines(entries: Sequence[Entry], *, with_state: bool) -> list[str]:
    lines: list[str] = []
    state, previous = None, None
    for entry in _in_fixed_order(entries):
        # An export lacks a withheld answer, so neither it nor its sending back is played.
        sends_back = is_withheld(previous) and getattr(entry.body, "synthetic", False)
        if not (sends_back or is_withheld(entry.body)):
            lines += _lines_of(entry)
        if with_state and entry.state is not None:
            # Only changes, so that a new field with a default is no difference.
            changed = [k for k, v in entry.state.items() if state is not None and state.get(k) != v]
            lines += [f"state.{key} = {canonical(entry.state[key])}" for key in sorted(changed)]
            state = entry.state
        previous = entry.body
    return lines


def _in_fixed_order(entries: Sequence[Entry]) -> list[Entry]:
    """Sort each whole round of a flow, since `asyncio.as_completed` makes its calls in any order."""
    ordered = list(entries)
    for at, entry in enumerate(entries):
        if not (isinstance(reply := entry.body, ModelReply) and is_flow_round(reply)):
            continue
        calls = calls_of(entry)
        results = entries[at + 1 : at + 1 + len(calls)]
        # Changes to the state are read in the order that they were made.
        if len(results) == len(calls) and all(each.state is None for each in results):
            order = sorted(range(len(calls)), key=calls.__getitem__)
            body = reply.replace(parts=[reply.parts[n] for n in order])
            ordered[at : at + 1 + len(calls)] = (
                entry.replace(body=body),
                *(results[n] for n in order),
            )
    return ordered


def _lines_of(entry: Entry) -> Iterator[str]:
    body = entry.body
    if isinstance(body, UserMessage):
        yield from _block("user", body.text)
    elif isinstance(body, ModelReply):
        if body.text:
            yield from _block(f"{entry.agent} says", body.text)
        yield from (f"{entry.agent} calls {call}" for call in calls_of(entry))
    elif isinstance(body, ToolResult) and body.status == "denied":
        yield f"{body.tool} is denied"
    elif isinstance(body, ToolResult):
        how = ", answered" if was_answered_instead(body) else ", edited" if edit_of(body) else ""
        yield from _block(f"{body.tool} returns ({body.status}{how})", body.text)


def _block(head: str, text: str) -> list[str]:
    first, *remaining = text.split("\n")
    return [f"{head}: {first}", *(f"    {line}" for line in remaining)]
