"""turnkeep's own format: a session's entries, as they are stored."""

import json
from collections.abc import Sequence

from pydantic import ValidationError

from turnkeep.core.errors import InvalidInput
from turnkeep.core.messages import ModelReply, ToolResult, UserMessage
from turnkeep.core.session.chain import Entry, Link, NewLink, Summary, messages_of
from turnkeep.core.wire import JsonObject, explain
from turnkeep.transcripts.transcript import Builder, Transcript, without_opener

NAME = "turnkeep"
_EXPORT_AGAIN = "Export the session again."


def recognises(messages: Sequence[JsonObject]) -> bool:
    return any("rev" in message and "body" in message for message in messages)


def write(links: Sequence[Link]) -> list[JsonObject]:
    return [json.loads(link.entry.encode()) for link in links]


class Reader(Builder):
    """Validates and relinks entries. Unchanged ones keep their hashes, and so their checkpoints."""

    def __init__(self) -> None:
        super().__init__()
        self._links: list[NewLink] = []
        self._open_calls = 0
        self._changed = False

    def entry(self, given: JsonObject) -> None:
        try:
            entry = Entry.model_validate(self.plain(given))
        except ValidationError as error:
            raise self.error(f"is not an entry ({explain(error):.300}). {_EXPORT_AGAIN}") from None
        if entry.v != 1:
            raise self.error(f"is of version {entry.v}. Upgrade turnkeep to read it.")
        if entry.rev != (due := len(self._links) + 1):
            raise self.error(f"has revision {entry.rev}, where {due} is due. {_EXPORT_AGAIN}")
        if due == 1 and not isinstance(entry.body, UserMessage):
            raise self.error(f"is not a user's message, as a session's first is. {_EXPORT_AGAIN}")
        self._check(entry)
        self.unread(given, Entry.model_fields)
        fields = type(entry.body).model_fields
        self.unread(given["body"], [field.alias or name for name, field in fields.items()])
        parent = self._links[-1].ref if self._links else ""
        if entry.parent != parent and not self._changed:
            self._changed = True
            self.warn("follows a changed entry, so checkpoints have new ids from there on.")
        self._links.append(NewLink.of(entry.replace(parent=parent)))

    def _check(self, entry: Entry) -> None:
        match body := entry.body:
            case Summary():
                self._check_summary(body)
            case ToolResult() if not self._open_calls:
                raise self.error(
                    f"is a result of call {body.call_id!r:.80}, but no call awaits one. {_EXPORT_AGAIN}"
                )
            case ToolResult():
                self._open_calls -= 1
            case ModelReply():
                for part in body.parts:
                    self._check_part(part)
                self._open_calls = len(body.calls)
            case _:
                self._open_calls = 0

    def _check_part(self, part: JsonObject) -> None:
        kind = self.text(part, "part_kind")
        if kind in ("text", "thinking"):
            self.text(part, "content")
        elif kind == "tool-call":
            self.text(part, "tool_name")
            self.text(part, "tool_call_id")
            self.arguments(part.get("args"))

    def _check_summary(self, summary: Summary) -> None:
        through, last = summary.covers_through, len(self._links)

        def each_is(kind: type, revs: Sequence[int], low: int, high: int) -> bool:
            return all(
                low < rev <= high and isinstance(self._links[rev - 1].entry.body, kind)
                for rev in revs
            )

        if not 0 <= summary.real_through <= through <= last:
            problem = "covers revisions that do not come before it"
        elif summary.pinned != sorted(set(summary.pinned)):
            problem = "pins revisions twice or out of order"
        elif not each_is(UserMessage, summary.pinned, 0, through):
            problem = "pins a revision that is not a user's message that it covers"
        elif not each_is(ModelReply, summary.dropped, through, last):
            problem = "drops a revision that is not a reply after its cut"
        elif self._splits_call_from_result(through):
            problem = "parts a call from its result"
        else:
            return
        raise self.error(f"is a summary that {problem}. {_EXPORT_AGAIN}")

    def _splits_call_from_result(self, through: int) -> bool:
        for index in range(through, len(self._links)):
            if not isinstance(body := self._links[index].entry.body, Summary):
                return isinstance(body, ToolResult)
        return self._open_calls > 0

    def finish(self) -> Transcript:
        if not (messages := without_opener(messages_of(self._links))):
            raise InvalidInput("The conversation has no user or assistant message. Add one.")
        return Transcript("", messages, self.warnings(), NAME, self._links)
