"""For regression tests: an exported session as the app's models, sub-agents and waits."""

import asyncio
from collections.abc import Callable, Collection

from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings

from turnkeep.agents.agent import Agent
from turnkeep.agents.builtin import Builtin
from turnkeep.agents.context import Context
from turnkeep.agents.flows.flow import Flow
from turnkeep.agents.model.replies import to_response
from turnkeep.agents.state import StateModel
from turnkeep.agents.tools import SchemaTool, Tool
from turnkeep.core.errors import ModelFailure, Rejected, ToolError
from turnkeep.core.messages import ModelReply, ToolResult
from turnkeep.core.session.chain import Entry
from turnkeep.core.turn.answers import placeholder_for
from turnkeep.testing import standins

_WITHHELD = placeholder_for(ModelReply(parts=[])).text


def is_withheld(body: object) -> bool:
    """Whether it is the placeholder for an answer that a guard sent back or rejected."""
    return isinstance(body, ModelReply) and body.finish == "refused" and body.text == _WITHHELD


def is_flow_round(body: object) -> bool:
    return isinstance(body, ModelReply) and body.flow_start is not None and bool(body.calls)


def without_turn(text: str, entry: Entry) -> str:
    """Replace the turn's id, since a flow may put `ctx.turn` in a call and a replay has another."""
    return text.replace(entry.turn, "<turn>") if entry.turn else text


def calls_of(entry: Entry) -> list[str]:
    calls = entry.body.calls if isinstance(entry.body, ModelReply) else []
    return [f"{call.tool} {without_turn(call.args, entry)}" for call in calls]


class Playback(Model):
    """Plays recorded replies as every agent's model. Steps are sequential, so it keeps a position."""

    def __init__(self, state: StateModel | None) -> None:
        super().__init__()
        self._state = state
        self.given: set[str] = set()
        """The recorded results that were played in place of a tool's or a person's."""
        self.remaining: list[Entry] = []
        """The turn's entries after the last reply that was played. A flow plays none."""
        self.played: Callable[[], list[Entry]] = list
        """Reads the session that is being played. It blocks."""
        self._originals: dict[str, ToolResult] = {}
        """By the id of a flow's call, the recorded result that it was given."""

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
            if not is_withheld(body):
                return to_response(body)
            if not self.remaining:
                raise Rejected("The recorded answer was withheld.")
        raise ModelFailure("The recorded turn has no further reply.")

    def find(self, position: int) -> tuple[str | None, Entry | None]:
        """For the open call at `position`: its id if a flow made it, and its recorded result."""
        rounds = [at for at, entry in enumerate(self.remaining) if is_flow_round(entry.body)]
        if not rounds:
            return None, self._result_at(position)
        entries = self.played()
        made = [e for e in entries if e.turn == entries[-1].turn and is_flow_round(e.body)]
        if not 0 < len(made) <= len(rounds):
            return None, None
        reply, start = made[-1].body, rounds[len(made) - 1]
        assert isinstance(reply, ModelReply)
        now, then = calls_of(made[-1]), calls_of(self.remaining[start])
        # A round's calls may come in another order. One that has changed keeps its place.
        same = [at for at, call in enumerate(then) if call == now[position]]
        at = next(iter(same[now[:position].count(now[position]) :]), position)
        call, entry = reply.calls[position], self._result_at(start + 1 + at)
        fits = at < len(then) and entry and getattr(entry.body, "tool", None) == call.tool
        return call.id, entry if fits else None

    def _result_at(self, index: int) -> Entry | None:
        entry = self.remaining[index] if index < len(self.remaining) else None
        return entry if entry and isinstance(entry.body, ToolResult) else None

    def original(self, result: ToolResult) -> ToolResult:
        """A stand-in gives only text, but a flow also tells JSON, timeouts and denials apart."""
        recorded = self._originals.get(result.call_id)
        return recorded if recorded and recorded.text == result.text else result

    def stand_in(self, agent: Agent, tool: Tool, recorded: Collection[str]) -> Tool:
        # A sub-agent's replies are in a session of its own, which the export does not hold.
        if isinstance(tool, Builtin) and (tool.kind == "delegate" or isinstance(agent, Flow)):
            spec = tool.spec
            return standins.without_secrets(
                SchemaTool(spec.name, spec.description, spec.schema, self._play, effect="read")
            )
        if tool.name in recorded:
            copied = standins.with_body(tool, self._play)
            copied.preview = None  # It would read the real systems, which a replay must not need.
            return standins.without_secrets(copied)
        return tool

    async def _play(self, ctx: Context, _: object) -> str:
        call_id, entry = await asyncio.to_thread(self.find, ctx.position)
        if entry is None or not isinstance(result := entry.body, ToolResult):
            raise ToolError("The recording has no result for this call.")
        self.given.add(result.text)
        if call_id:
            self._originals[call_id] = result
        if result.status != "ok":
            raise ToolError(result.text)
        if self._state and entry.state is not None:
            vars(ctx.state).update(vars(self._state.load(entry.state)))
        return result.text
