"""An imported conversation, and the pairing of calls with results that all formats share."""

import json
import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from turnkeep.core.attachments import Attachment, stored_size
from turnkeep.core.errors import InvalidInput, TooLarge
from turnkeep.core.limits import MAX_MESSAGE_BYTES
from turnkeep.core.messages import Message, ModelReply, ToolCall, ToolResult, UserMessage
from turnkeep.core.session.chain import Body, NewLink, Summary, chain_of
from turnkeep.core.text import storable
from turnkeep.core.wire import JsonObject, Wire
from turnkeep.transcripts import unread

Placed = tuple[str, JsonObject]
"""A message of the file, after the words that name it in an error."""

_MOST_REPEATS = 5
NO_RESULT = "The recording holds no result for this call."
OPENER = UserMessage(text="[The conversation begins.]", synthetic=True)
"""Stored before a history that the assistant opens: providers want the user to speak first."""


def without_opener(messages: Sequence[Message]) -> Sequence[Message]:
    return messages[1:] if messages and messages[0] == OPENER else messages


def unanswered(call: ToolCall) -> ToolResult:
    return ToolResult(call_id=call.id, tool=call.tool, text=NO_RESULT, status="unknown")


@dataclass(frozen=True, slots=True)
class Transcript:
    instructions: str
    messages: Sequence[Message]
    """Each reply is followed by its calls' results, in order. Only the last may lack some."""
    warnings: Sequence[str] = ()
    """What was left out or filled in."""
    format: str = "openai"
    links: Sequence[NewLink] = ()
    """The entries themselves, in turnkeep's own format."""
    summaries: Sequence[tuple[int, str]] = ()
    """The recording's compactions: how many messages each stands for, and its text."""

    def chain(self) -> Sequence[NewLink]:
        if self.links or not self.messages:
            return self.links
        opener = [] if isinstance(self.messages[0], UserMessage) else [OPENER]
        bodies: list[Body] = [*opener, *self.messages]
        for earlier, (count, text) in enumerate(self.summaries):
            through = len(opener) + count + earlier
            bodies.insert(through, Summary(text=text, covers_through=through))
        return chain_of(bodies)


class Loaded(Wire):
    """What an import put into a session."""

    session: str
    format: str
    messages: int
    calls: int
    instructions: str
    """The recording's system prompt. It is not stored: instructions belong to an agent."""
    warnings: list[str]


@dataclass(slots=True)
class _ResultSlot:
    """Reserves the position of a call's result among the messages."""

    call: ToolCall
    place: str
    result: ToolResult | None = None


class Builder:
    """Builds a `Transcript` from messages given in the order of the file."""

    def __init__(self) -> None:
        self.place = ""
        """The message being read, as errors name it."""
        self._instructions: dict[str, None] = {}
        self._items: list[UserMessage | ModelReply | _ResultSlot] = []
        self._latest: list[_ResultSlot] = []
        self._open: dict[str, list[_ResultSlot]] = {}
        self._summaries: list[tuple[int, str]] = []
        self._warnings: list[tuple[str, str]] = []

    def error(self, problem: str) -> InvalidInput:
        return InvalidInput(f"{self.place} {problem}")

    def warn(self, problem: str) -> None:
        self._warnings.append((self.place, problem))

    def warnings(self) -> list[str]:
        """In order. A problem that keeps coming back is counted, so that it hides no other."""
        totals = Counter(problem for _, problem in self._warnings)
        seen: Counter[str] = Counter()
        lines = []
        for place, problem in self._warnings:
            seen[problem] += 1
            if seen[problem] <= _MOST_REPEATS:
                more = totals[problem] - _MOST_REPEATS if seen[problem] == _MOST_REPEATS else 0
                rest = f" The same goes for {more:,} more." if more else ""
                lines.append(storable(f"{place} {problem}{rest}"))
        return lines

    def unread(self, given: JsonObject, known: Collection[str], kept: object = None) -> None:
        """Warn of the other keys of `given` that may hold a call, a result or a reply.

        Every reader calls it for each message, block and call that it takes apart.
        """
        for key in unread.keys(given, known, kept):
            self.warn(f"has {key!r:.60}, which was left out. It may hold calls, results or text.")

    def left_out(self, kind: str) -> str:
        """Name a part that cannot be kept, and return the text that may stand for it."""
        self.warn(f"has a part of type {kind:.60}, which was left out: sessions hold text.")
        return f"[{kind:.60} left out]"

    def unknown_role(self, role: object, known: str) -> InvalidInput:
        found = "no role" if role is None else f"the role {role!r:.60}"
        return self.error(f"has {found}. Use {known}.")

    def no_content(self) -> InvalidInput:
        return self.error('has no "content". Put its text under that key.')

    def text(self, part: JsonObject, key: str) -> str:
        if not isinstance(value := part.get(key), str):
            raise self.error(f'has a part with no text under "{key}". Add it, or remove the part.')
        return value

    def call_id(self, given: object) -> str | None:
        if given is not None and not isinstance(given, str | int):
            raise self.error(f"has the call id {given!r:.60}. Give it as text.")
        return None if given is None else str(given)

    def arguments(self, value: object) -> str | JsonObject:
        if value is not None and not isinstance(value, str | dict):
            raise self.error(f"has a call with the arguments {value!r:.60}. Give an object.")
        return {} if value is None else value

    def json(self, value: object) -> str:
        try:
            return json.dumps(value, ensure_ascii=False)
        except (TypeError, ValueError) as error:
            raise self.error(f"must be plain JSON: {error}.") from None

    def plain(self, value: object) -> Any:
        """A copy of `value` that can be stored and read back."""
        if isinstance(value, str):
            return self._storable_text(value)
        if isinstance(value, dict):
            return {self._storable_text(str(key)): self.plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.plain(item) for item in value]
        if value is None or isinstance(value, int):
            return value
        if isinstance(value, float) and math.isfinite(value):
            return value
        raise self.error(f"holds {value!r:.60}, which is not JSON. Give it as text.")

    def instructions(self, text: str) -> None:
        if (text := self._storable_text(text)) in self._instructions:
            return
        if self._items:
            self.warn("gives instructions in mid-conversation; they join the opening ones.")
        self._instructions[text] = None

    def user(self, text: str, *, synthetic: bool = False, files: Sequence[Attachment] = ()) -> None:
        if text.strip() or files:
            text = self._storable_text(text)
            self._check_size(stored_size(text, files))
            message = UserMessage(text=text, synthetic=synthetic, attachments=list(files) or None)
            self._items.append(message)
        else:
            self.warn("is empty, and was left out.")

    def summary(self, text: str) -> None:
        """From here on, the model sees `text` in place of the messages so far."""
        if self._items and text.strip():
            self._summaries.append((len(self._items), self._storable_text(text)))
        else:
            self.user(text, synthetic=True)

    def reply(self, reply: ModelReply) -> None:
        reply = reply.replace(parts=self.plain(reply.parts), provider=self.plain(reply.provider))
        thinks = any(part["part_kind"] == "thinking" for part in reply.parts)
        if not (thinks or reply.calls or reply.text.strip()):
            self.warn("is empty, and was left out.")
            return
        if not all(call.tool for call in reply.calls):
            self.warn("has a call that names no tool, which a provider may refuse.")
        self._latest = [_ResultSlot(call, self.place) for call in reply.calls]
        self._items += [reply, *self._latest]
        # Ids repeat, so a result goes to the latest reply with its id, and to the first such call.
        for slot in reversed(self._latest):
            self._open.setdefault(slot.call.id, []).append(slot)

    def result(self, result: ToolResult, call_id: str | None, tool: str | None = None) -> None:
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
        text = self._storable_text(result.text)
        slot.result = result.replace(call_id=slot.call.id, tool=slot.call.tool, text=text)

    def finish(self) -> Transcript:
        if not self._items:
            raise InvalidInput("The conversation has no user or assistant message. Add one.")
        messages = [
            (item.result or self._unanswered(item)) if isinstance(item, _ResultSlot) else item
            for item in self._items
        ]
        # Calls at the very end stay open, as the recording left them.
        covered = self._summaries[-1][0] if self._summaries else 0
        for item in reversed(self._items[covered:]):
            if not isinstance(item, _ResultSlot) or item.result:
                break
            messages.pop()
        instructions = "\n\n".join(filter(None, self._instructions))
        return Transcript(instructions, messages, self.warnings(), summaries=self._summaries)

    def _unanswered(self, slot: _ResultSlot) -> ToolResult:
        self.place = slot.place
        self.warn(f"calls {slot.call.tool!r:.80}, and no result was recorded.")
        return unanswered(slot.call)

    def _storable_text(self, text: str) -> str:
        text = storable(text)
        self._check_size(len(text.encode()))
        return text

    def _check_size(self, size: int) -> None:
        if size > MAX_MESSAGE_BYTES:
            raise TooLarge(
                f"{self.place} is over the limit of {MAX_MESSAGE_BYTES:,} bytes. Shorten it."
            )
