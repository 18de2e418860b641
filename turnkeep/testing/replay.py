"""Plays a recorded conversation through the engine. The recording is the model and the tools."""

import json
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import takewhile, zip_longest

from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings

from turnkeep import workers
from turnkeep.agents.agent import Agent
from turnkeep.agents.context import Context
from turnkeep.agents.model.replies import to_response
from turnkeep.agents.tools import SchemaTool
from turnkeep.app import App
from turnkeep.client import Client, Session, Turn, on_queue
from turnkeep.core.asks.models import Ask
from turnkeep.core.errors import InvalidInput, ToolError, Unavailable
from turnkeep.core.flows.secrets import handles_in, scrubbed
from turnkeep.core.limits import Limits
from turnkeep.core.messages import Message, ModelReply, ToolResult, UserMessage
from turnkeep.core.text import clip
from turnkeep.core.turn.state import TurnState
from turnkeep.core.wire import JsonObject, Wire, canonical
from turnkeep.transcripts import Transcript
from turnkeep.transcripts.transcript import unanswered, without_opener

NAME = "replay"
"""The agent, the sender and the approver."""


class Replayed(Wire):
    """What a replay did."""

    session: str
    turns: list[TurnState]
    calls: int
    approvals: int
    warnings: list[str]
    """What the file lacked, and where the session differs from it."""

    @property
    def completed(self) -> bool:
        return all(turn.status == "completed" for turn in self.turns)


async def replay(
    client: Client,
    transcript: Transcript,
    *,
    session: str | None = None,
    approve: Sequence[str] = (),
    on_progress: Callable[[TurnState | Ask], None] = lambda _: None,
) -> Replayed:
    """Play `transcript` into an empty session, one turn for each user message.

    Tools that match a name or a pattern in `approve` wait in the inbox, and are approved there.
    `on_progress` is given each approved ask and each ended turn.
    """
    unique = uuid.uuid4().hex[:8]
    # A private queue: the app's workers must not take these turns, nor this worker theirs.
    client = on_queue(client, f"{NAME}-{unique}")
    target = client.session(f"{NAME}-{unique}" if session is None else session)
    if await client.turns.list(session=target.id, limit=1) or await target.messages():
        raise InvalidInput(
            f"Session {target.id!r} is in use, and a replay needs an empty one. "
            "Name another, or name none to get a new one."
        )
    recorded = _with_final_results(_without_empty_replies(transcript.messages))
    recording = _Recording(recorded)
    gated, warnings = _match_approvals(
        recording.tools, [approve] if isinstance(approve, str) else approve
    )
    agent = Agent(
        NAME,
        model=recording,
        instructions=transcript.instructions,
        tools=[recording.tool(name, gated=name in gated) for name in recording.tools],
        limits=Limits(steps=None),
        compaction=None,  # the recording finds its place by counting the replies that it is sent
    )
    if recording.opening:
        await target.load(Transcript("", recording.opening))
    turns: list[TurnState] = []
    approvals = 0
    async with workers.running(App(agent), client):
        for request in recording.requests:
            turn = await _send(target, request)
            state, approved = await _approve_until_ended(client, turn, on_progress)
            turns.append(state)
            approvals += approved
            on_progress(state)
            if state.status != "completed":
                break
    played = without_opener(await target.messages())
    if all(turn.status == "completed" for turn in turns):
        warnings += _differences(recorded, played)
    return Replayed(
        session=target.id,
        turns=turns,
        calls=sum(isinstance(message, ToolResult) for message in played),
        approvals=approvals,
        warnings=[*transcript.warnings, *warnings],
    )


def _without_empty_replies(messages: Sequence[Message]) -> list[Message]:
    """Drop the replies that have no parts, since they are never sent to a model."""
    return [each for each in messages if not isinstance(each, ModelReply) or each.parts]


def _without_handles(reply: ModelReply) -> ModelReply:
    """Mask a flow's secret answers, since the engine gives their handles to no recorded tool."""
    parts = canonical(reply.parts)
    if not (handles := handles_in({"parts": parts})):
        return reply
    return reply.replace(parts=json.loads(scrubbed(parts, {each: each for each in handles})))


async def _send(session: Session, message: UserMessage | None) -> Turn:
    if message is None:
        return await session.send(agent=NAME, by=NAME)
    files = message.attachments or []
    # A turn's message must have text, so files that came alone are named in it.
    text = message.text if message.text.strip() else " ".join(file.label for file in files)
    return await session.send(text, agent=NAME, by=NAME, attachments=files)


def _with_final_results(messages: Sequence[Message]) -> list[Message]:
    """Add a result for each unanswered call at the end, since the engine will run those calls."""
    results = list(takewhile(lambda message: isinstance(message, ToolResult), reversed(messages)))
    last = messages[-len(results) - 1]
    calls = last.calls[len(results) :] if isinstance(last, ModelReply) else []
    return [*messages, *map(unanswered, calls)]


async def _approve_until_ended(
    client: Client, turn: Turn, on_approval: Callable[[Ask], None]
) -> tuple[TurnState, int]:
    approved = 0
    try:
        while not (state := await turn.wait()).ended:
            for ask in state.asks:
                await client.inbox.approve(ask.id, by=NAME)
                approved += 1
                on_approval(ask)
    except BaseException:
        # No worker will poll this queue again, so an open turn would hold the session for ever.
        with suppress(Unavailable, TimeoutError):
            await turn.cancel(by=NAME, reason="the replay was interrupted.")
            await turn.result(timeout=10)
        raise
    return state, approved


def _match_approvals(tools: Sequence[str], patterns: Sequence[str]) -> tuple[set[str], list[str]]:
    matches = {p: {tool for tool in tools if tool == p or fnmatchcase(tool, p)} for p in patterns}
    unused = ", ".join(repr(pattern) for pattern, found in matches.items() if not found)
    warning = (
        f"No recorded tool matches {unused}. The recording calls {', '.join(tools) or 'none'}."
    )
    return set().union(*matches.values()), [warning] if unused else []


def _differences(recorded: Sequence[Message], played: Sequence[Message]) -> list[str]:
    """Warnings for where the replay diverged, as when the engine refuses non-JSON arguments."""
    played = _without_empty_replies(played)
    for was, now in zip_longest(recorded, played):
        if was is None or now is None or was.kind != now.kind:
            return ["The session holds other messages than the recording. Compare its export."]
    return [
        f"A result of {now.tool} is not the recorded one: {clip(now.shown, 200)}"
        for was, now in zip(recorded, played, strict=True)
        if isinstance(now, ToolResult) and was.text != now.shown
    ]


@dataclass(frozen=True, slots=True)
class _Round:
    reply: ModelReply
    results: list[ToolResult]
    user_messages: int
    """How many user messages came before it."""


class _Recording(Model):
    """The model and the tools of one session, whose steps come one after another."""

    def __init__(self, messages: Sequence[Message]) -> None:
        super().__init__()
        self._rounds: list[_Round] = []
        asked: list[UserMessage] = []
        for message, following in zip_longest(messages, messages[1:]):
            if isinstance(message, UserMessage):
                asked.append(message)
            elif isinstance(message, ToolResult):
                self._rounds[-1].results.append(message)
            else:
                # A reply with no calls would end the turn, unless it says that more is to come.
                more = isinstance(following, ModelReply)
                reply = _without_handles(message).replace(finish="paused" if more else "stop")
                self._rounds.append(_Round(reply, [], len(asked)))
        self.opening = list(takewhile(lambda message: isinstance(message, ModelReply), messages))
        """Replies before the first user message. No turn produces them, so they are imported."""
        opens_with_calls = self.opening and self._rounds[len(self.opening) - 1].results
        self.requests = [None, *asked] if opens_with_calls else [*asked]
        """The message of each turn. None continues from the opening replies."""
        self._current = len(self.opening) - 1
        self.tools = sorted({call.tool for each in self._rounds for call in each.reply.calls})

    @property
    def model_name(self) -> str:
        return "recording"

    @property
    def system(self) -> str:
        return NAME

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        self._current = sum(message.kind == "response" for message in messages)
        user_messages = sum(
            p.part_kind == "user-prompt" for message in messages for p in message.parts
        )
        user_messages -= bool(self.opening)  # the message that `load` puts before an opening
        due = (
            self._current < len(self._rounds)
            and self._rounds[self._current].user_messages <= user_messages
        )
        # A reply with no parts ends the turn where the recording has no reply.
        return to_response(self._rounds[self._current].reply if due else ModelReply(parts=[]))

    def tool(self, name: str, *, gated: bool) -> SchemaTool:
        tool = SchemaTool(
            "recorded",
            "Returns its recorded result.",
            {"type": "object"},
            self._result,
            effect="once" if gated else "read",
            approval=gated,
        )
        tool.name = name  # no provider will see it, so it may be one that they would refuse
        return tool

    async def _result(self, ctx: Context, args: JsonObject) -> str:
        result = self._rounds[self._current].results[ctx.position]
        if result.status != "ok":
            raise ToolError(result.text)
        return result.text
