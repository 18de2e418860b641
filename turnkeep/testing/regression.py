"""Regression tests: replays an exported session against the user's agents and diffs the two."""

import difflib
import json
import re
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings

from turnkeep.agents.builtin import Builtin
from turnkeep.agents.context import Context
from turnkeep.agents.model.replies import to_response
from turnkeep.agents.state import StateModel
from turnkeep.agents.tools import SchemaTool, Tool
from turnkeep.app import App
from turnkeep.core.asks.models import Ask
from turnkeep.core.errors import InvalidInput, ModelFailure, Rejected, ToolError
from turnkeep.core.messages import ModelReply, ToolResult, UserMessage
from turnkeep.core.session.chain import Entry, Summary
from turnkeep.core.turn.answers import placeholder_for
from turnkeep.core.wire import canonical
from turnkeep.settings import Settings
from turnkeep.testing import standins
from turnkeep.testing.options import Decider
from turnkeep.testing.rig import Rig

# An export holds no asks. A decision shows only as a denial, or as one of these notes.
_EDITED = re.compile(r" edited the arguments to (?=\{)")
_ANSWERED = "The tool did not run;"
_WITHHELD = placeholder_for(ModelReply(parts=[])).text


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
    playback = _Playback(app.state)
    standins.check_known(recorded, standins.own_tools(app_copy), "tool")
    standins.change_tools(app_copy, lambda tool: playback.stand_in(tool, recorded))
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
        models=dict.fromkeys(app_copy.agents, playback),
        deps=deps,
        timeout=timeout,
    ) as rig:
        for lines, request in zip(turns, requests, strict=True):
            playback.remaining = list(lines)
            agent = _first_agent(lines)
            turn = rig.send(session=session, agent=agent, context=context, roles=roles, **request)
            while not (state := turn.wait(timeout)).ended:
                asked += _decide(rig, state.asks[0], playback)
            so_far += lines
            # A guard may have rejected the recorded turn too, at the same step.
            if state.status != "completed" and not (
                state.error_code == "rejected"
                and lines_of(_played(rig, session)) == lines_of(so_far)
            ):
                failure = [f"the turn is {state.status}: {state.error}"]
                break
        played = _played(rig, session)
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


def _played(rig: Rig, session: str) -> list[Entry]:
    """Empty if a guard rejected the first message."""
    return [Entry.model_validate(item) for item in rig.client.session(session).export("turnkeep")]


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
    return (
        {"text": user_messages[0].text, "by": user_messages[0].by}
        if user_messages
        else {"text": None}
    )


def _first_agent(turn: Sequence[Entry]) -> str | None:
    return next((entry.agent for entry in turn if isinstance(entry.body, ModelReply)), None)


def _decide(rig: Rig, ask: Ask, playback: "_Playback") -> list[str]:
    """Repeat the recorded decision. Returns the tool, if the recording shows no sign of an ask."""
    result = playback.result(ask.position or 0)
    inbox, note = rig.client.inbox, (result and result.note) or ""
    who: Decider = {"by": f"replay-{uuid.uuid4().hex[:8]}", "roles": ["admin"]}
    if ask.kind == "unknown_outcome":
        inbox.resolve(ask.id, outcome="did_not_happen", **who)
    elif result is None or result.status == "denied":
        inbox.deny(ask.id, **who)
    elif ask.kind == "question" or _ANSWERED in note:
        playback.given.add(result.text)
        inbox.answer(ask.id, result.text, **who)
    elif edit := _EDITED.search(note):
        args = json.JSONDecoder().raw_decode(note, edit.end())[0]
        inbox.approve(ask.id, args=None if ask.decisions else args, **who)
    else:
        inbox.approve(ask.id, **who)
        # A quorum brings the same ask back for each vote.
        return [] if result.grant or ask.decisions else [ask.tool or ""]
    return []


def _is_withheld(body: object) -> bool:
    """Whether it is the placeholder for an answer that a guard sent back or rejected."""
    return isinstance(body, ModelReply) and body.finish == "refused" and body.text == _WITHHELD


def _lines(entries: Sequence[Entry], *, with_state: bool) -> list[str]:
    lines: list[str] = []
    state, previous = None, None
    for entry in entries:
        # An export lacks a withheld answer, so neither it nor its sending back is played.
        sends_back = _is_withheld(previous) and getattr(entry.body, "synthetic", False)
        if not (sends_back or _is_withheld(entry.body)):
            lines += _lines_of(entry)
        if with_state and entry.state is not None:
            # Only changes, so that a new field with a default is no difference.
            changed = [k for k, v in entry.state.items() if state is not None and state.get(k) != v]
            lines += [f"state.{key} = {canonical(entry.state[key])}" for key in sorted(changed)]
            state = entry.state
        previous = entry.body
    return lines


def _lines_of(entry: Entry) -> Iterator[str]:
    body = entry.body
    if isinstance(body, UserMessage):
        yield from _block("user", body.text)
    elif isinstance(body, ModelReply):
        if body.text:
            yield from _block(f"{entry.agent} says", body.text)
        yield from (f"{entry.agent} calls {call.tool} {call.args}" for call in body.calls)
    elif isinstance(body, ToolResult) and body.status == "denied":
        yield f"{body.tool} is denied"
    elif isinstance(body, ToolResult):
        note = body.note or ""
        how = ", answered" if _ANSWERED in note else ", edited" if _EDITED.search(note) else ""
        yield from _block(f"{body.tool} returns ({body.status}{how})", body.text)


def _block(head: str, text: str) -> list[str]:
    first, *remaining = text.split("\n")
    return [f"{head}: {first}", *(f"    {line}" for line in remaining)]


class _Playback(Model):
    """Plays recorded replies as every agent's model. Steps are sequential, so it keeps a position."""

    def __init__(self, state: StateModel | None) -> None:
        super().__init__()
        self._state = state
        self.given: set[str] = set()
        """The recorded results that were played in place of a tool's or a person's."""
        self.remaining: list[Entry] = []
        """The turn's entries after the last reply that was played."""

    @property
    def model_name(self) -> str:
        return "recording"

    @property
    def system(self) -> str:
        return "replay"

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        while self.remaining:
            body = self.remaining.pop(0).body
            if not isinstance(body, ModelReply):
                continue
            if not _is_withheld(body):
                return to_response(body)
            if not self.remaining:
                raise Rejected("The recorded answer was withheld.")
        raise ModelFailure("The recorded turn has no further reply.")

    def result(self, position: int) -> ToolResult | None:
        body = self.remaining[position].body if position < len(self.remaining) else None
        return body if isinstance(body, ToolResult) else None

    def stand_in(self, tool: Tool, recorded: Collection[str]) -> Tool:
        if isinstance(tool, Builtin) and tool.kind == "delegate":
            # A sub-agent's replies are in a session of its own, which the export does not hold.
            spec = tool.spec
            return SchemaTool(spec.name, spec.description, spec.schema, self._play, effect="read")
        return standins.with_body(tool, self._play) if tool.name in recorded else tool

    async def _play(self, ctx: Context, _: object) -> str:
        if (result := self.result(ctx.position)) is None:
            raise ToolError("The recording has no result for this call.")
        self.given.add(result.text)
        if result.status != "ok":
            raise ToolError(result.text)
        if self._state and (state := self.remaining[ctx.position].state) is not None:
            vars(ctx.state).update(vars(self._state.load(state)))
        return result.text
