"""A conversation from outside, and the pairing of its calls and results that all formats share."""

from collections.abc import Sequence
from dataclasses import dataclass

from turnkeep.core.errors import InvalidInput, TooLarge
from turnkeep.core.limits import MAX_MESSAGE_BYTES
from turnkeep.core.messages import Message, ModelReply, ToolCall, ToolResult, UserMessage
from turnkeep.core.wire import storable

NO_RESULT = "The recording holds no result for this call."


@dataclass(frozen=True, slots=True)
class Transcript:
    instructions: str
    messages: Sequence[Message]
    """Each reply is followed by one result for each call, in the order of its calls."""
    warnings: Sequence[str] = ()
    """What was left out or filled in."""


@dataclass(slots=True)
class _Slot:
    """Where a call's result will stand."""

    call: ToolCall
    place: str
    result: ToolResult | None = None


class Builder:
    """Takes a conversation's messages in the order of the file."""

    def __init__(self) -> None:
        self.place = ""
        """The message being read, as errors name it."""
        self._instructions: list[str] = []
        self._items: list[UserMessage | ModelReply | _Slot] = []
        self._latest: list[_Slot] = []
        self._open: dict[str, list[_Slot]] = {}
        self._warnings: list[str] = []

    def error(self, problem: str) -> InvalidInput:
        return InvalidInput(f"{self.place} {problem}")

    def warn(self, problem: str) -> None:
        self._warnings.append(f"{self.place} {problem}")

    def instructions(self, text: str) -> None:
        if self._items:
            self.warn("gives instructions in mid-conversation; they join the opening ones.")
        self._instructions.append(self._kept(text))

    def user(self, text: str) -> None:
        if text.strip():
            self._items.append(UserMessage(text=self._kept(text)))
        else:
            self.warn("is empty, and was left out.")

    def reply(self, text: str, calls: Sequence[ToolCall]) -> None:
        if not calls and not text.strip():
            self.warn("is empty, and was left out.")
            return
        calls = [ToolCall(storable(c.id), storable(c.tool), self._kept(c.args)) for c in calls]
        self._latest = [_Slot(call, self.place) for call in calls]
        self._items += [ModelReply.of(self._kept(text), calls), *self._latest]
        # Ids repeat, so a result goes to the latest reply with its id, and to the first such call.
        for slot in reversed(self._latest):
            self._open.setdefault(slot.call.id, []).append(slot)

    def result(self, text: str, call_id: str | None, tool: str | None = None) -> None:
        """With no `call_id`, it answers the latest reply's first open call of `tool`, or of any."""
        slots = self._open.get(storable(call_id), []) if call_id else self._latest
        if call_id:
            while slots and slots[-1].result:
                slots.pop()
            slot = slots[-1] if slots else None
        else:
            slot = next((s for s in slots if not s.result and tool in (None, s.call.tool)), None)
        if slot is None:
            which = f"call {call_id!r:.80}" if call_id else f"{tool or 'a tool'!r:.80}"
            raise self.error(
                f"is a result of {which}, but no such call awaits one. "
                "Add the call before it, or remove the result."
            )
        slot.result = ToolResult(call_id=slot.call.id, tool=slot.call.tool, text=self._kept(text))

    def finish(self) -> Transcript:
        if not self._items:
            raise InvalidInput("The conversation has no user or assistant message. Add one.")
        messages = [
            (item.result or self._unanswered(item)) if isinstance(item, _Slot) else item
            for item in self._items
        ]
        return Transcript("\n\n".join(filter(None, self._instructions)), messages, self._warnings)

    def _unanswered(self, slot: _Slot) -> ToolResult:
        call, self.place = slot.call, slot.place
        self.warn(f"calls {call.tool!r:.80}, and no result was recorded.")
        return ToolResult(call_id=call.id, tool=call.tool, text=NO_RESULT, status="unknown")

    def _kept(self, text: str) -> str:
        text = storable(text)
        if len(text.encode()) > MAX_MESSAGE_BYTES:
            raise TooLarge(
                f"{self.place} is over the limit of {MAX_MESSAGE_BYTES:,} bytes. Shorten it."
            )
        return text
