"""The tools that a front end runs itself: those that a run offers, and the results that it carries."""

from collections import Counter
from collections.abc import Sequence

from ag_ui import core as ui
from pydantic import ValidationError

from turnkeep.client import Client, Turn, backend_of
from turnkeep.core.errors import InvalidInput, TooLarge
from turnkeep.core.limits import (
    MAX_CLIENT_TOOLS,
    MAX_CLIENT_TOOLS_BYTES,
    MAX_NOTIFICATION_BYTES,
    check_size,
)
from turnkeep.core.schemas import check_schema
from turnkeep.core.text import storable
from turnkeep.core.turn.requests import ClientTool
from turnkeep.core.turn.state import TurnState
from turnkeep.core.turn.waits import CLIENT_TOOL
from turnkeep.core.wire import canonical, check_depth
from turnkeep.server.identity import Identity
from turnkeep.service import notifying

# JSON takes up to 6 bytes for a character.
_KEPT_CHARS = MAX_NOTIFICATION_BYTES // 8


def offered(tools: Sequence[ui.Tool]) -> list[ClientTool]:
    if len(tools) > MAX_CLIENT_TOOLS:
        raise TooLarge(f"A run takes at most {MAX_CLIENT_TOOLS} tools. Offer fewer.")
    if twice := [name for name, count in Counter(t.name for t in tools).items() if count > 1]:
        raise InvalidInput(f"The run has two tools named {twice[0]!r:.80}. Rename one.")
    size = sum(len(each.model_dump_json().encode()) for each in tools)
    check_size("The list of tools", size, MAX_CLIENT_TOOLS_BYTES, "Offer fewer.")
    return [_checked(each) for each in tools]


def _checked(tool: ui.Tool) -> ClientTool:
    try:
        checked = ClientTool(name=tool.name, description=storable(tool.description))
    except ValidationError:
        raise InvalidInput(
            f"{tool.name!r:.80} cannot name a tool. Use 1 to 64 letters, digits, _ or -."
        ) from None
    if tool.parameters in (None, {}):
        return checked
    try:
        if not isinstance(tool.parameters, dict) or tool.parameters.get("type") not in (
            None,
            "object",
        ):
            raise ValueError('its type is not "object"')
        check_depth(tool.parameters)
        canonical(tool.parameters)
        check_schema(tool.parameters)
    except ValueError as error:
        raise InvalidInput(
            f"The `parameters` of the tool {tool.name} cannot be used: {error}. "
            "Give the JSON schema of an object."
        ) from None
    return checked.replace(parameters={**checked.parameters, **tool.parameters})


def pending_calls(state: TurnState) -> list[str]:
    """The calls that wait for the front end, in the model's order."""
    return [wait.call for wait in state.waits if wait.is_client_tool]


class ToolResults:
    """A run's tool messages. Each counts only while its call waits, so old ones are passed over."""

    def __init__(self, tk: Client, who: Identity, run: ui.RunAgentInput) -> None:
        self._tk = tk
        self._who = who
        self._session = run.thread_id
        self._given = {m.tool_call_id: m for m in run.messages if isinstance(m, ui.ToolMessage)}
        self._delivered: set[str] = set()

    async def deliver(self, state: TurnState) -> None:
        for call in self._undelivered(state):
            self._who.require("sender", or_end_user=True)
            message = self._given[call]
            await notifying.notify(
                backend_of(self._tk),
                self._session,
                CLIENT_TOOL + call,
                _text_of(message),
                key=call,
                failed=bool(message.error),
            )
            self._delivered.add(call)

    async def wait(self, turn: Turn, *, for_asks: bool = True) -> TurnState:
        """Until the turn has ended, or needs a decision or a result that this run lacks."""

        def has_stopped(state: TurnState) -> bool:
            calls = pending_calls(state)
            if self._given.keys() & calls:
                return bool(self._undelivered(state))
            return state.ended or bool(calls or (for_asks and state.asks))

        while self._undelivered(state := await turn._until(has_stopped, None)):
            await self.deliver(state)
        return state

    async def cancel_abandoned(self, turn: Turn) -> None:
        """Until `turn` starts, cancel each turn ahead of it that waits for a result in vain."""
        turns = backend_of(self._tk).store.turns
        while True:
            lookup = await turns.lookup(self._session, turn.id)
            is_queued = lookup.record and lookup.record.state.status == "queued"
            if not is_queued or lookup.holder is None or lookup.holder == turn.id:
                return
            ahead = self._tk.turn(lookup.holder)
            if not (await self.wait(ahead, for_asks=False)).ended:
                self._who.require("sender", or_end_user=True)
                reason = "a new message came in place of the front end's result."
                await ahead.cancel(by=self._who.name, reason=reason)
                await ahead.result()

    def _undelivered(self, state: TurnState) -> list[str]:
        return [c for c in pending_calls(state) if c in self._given and c not in self._delivered]


def _text_of(message: ui.ToolMessage) -> str:
    """Never refuses one, since every later run of the thread would carry it again."""
    content = message.content
    if not isinstance(content, str):
        content = "\n".join(
            part.text if isinstance(part, ui.TextInputContent) else f"[{part.type} left out]"
            for part in content
        )
    text = storable("\n".join(filter(None, [message.error, content])))
    if len(canonical(text).encode()) <= MAX_NOTIFICATION_BYTES:
        return text
    return f"{text[:_KEPT_CHARS]}\n[Cut: the result had {len(text):,} characters.]"
