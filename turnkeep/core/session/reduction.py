"""Changes to the view that make a provider accept it. The chain is never changed."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from turnkeep.core.attachments import Attachment
from turnkeep.core.messages import Message, ModelReply, ToolResult, UserMessage
from turnkeep.core.wire import Wire

Content = Literal["image", "pdf", "text"]
Place = tuple[int, int]
"""An entry's revision, and a file's position in it. For text, the position is 0."""

# A head passes through Temporal, so it must stay small.
_MAX_OMISSIONS = 32
_LEFT_OUT = "was left out: the provider refused a request that held it."


class Omission(Wire):
    """Leaves out one kind of content between two places. Omitting text omits its files too."""

    content: Content
    first: Place
    last: Place


class Reduction(Wire):
    alternate: bool = False
    """Fill in messages so that the user and the model take turns."""
    omissions: list[Omission] = []

    def omits(self, content: str | None, place: Place) -> bool:
        return any(o.content == content and o.first <= place <= o.last for o in self.omissions)

    def without(self, content: Content, places: Sequence[Place]) -> "Reduction":
        """Also leaves out the content from the first of `places` to the last."""
        if not places:
            return self
        new = Omission(content=content, first=places[0], last=places[-1])
        omissions = [*self.omissions, new]
        same = sorted((o for o in omissions if o.content == content), key=lambda o: o.first)
        if len(same) > _MAX_OMISSIONS:
            # The two oldest are the likeliest to lie behind a summary by now.
            joined = same[0].replace(last=max(same[0].last, same[1].last))
            omissions = [joined, *(o for o in omissions if o not in same[:2])]
        return self.replace(omissions=omissions)

    def apply(self, numbered: Iterable[tuple[int, Message]]) -> list[Message]:
        messages = [self.reduce(rev, message) for rev, message in numbered]
        return list(_alternating(_files_after_results(messages))) if self.alternate else messages

    def reduce(self, rev: int, message: Message) -> Message:
        if self.omits("text", (rev, 0)):
            if isinstance(message, ModelReply):
                return message if message.calls else message.replace(parts=[])
            if isinstance(message, ToolResult):
                text = f"[The call ended as {message.status!r}. Its result {_LEFT_OUT}]"
                return message.replace(text=text, is_json=False, attachments=None)
            return message.replace(text=f"[A message {_LEFT_OUT}]", attachments=None)
        if isinstance(message, ModelReply) or not message.attachments:
            return message
        kept, lines = [], [message.text]
        for at, file in enumerate(message.attachments):
            if self.omits(file.kind, (rev, at)):
                lines.append(f"[{file.name or 'A file'} ({file.media_type}) {_LEFT_OUT}]")
            else:
                kept.append(file)
        if len(lines) == 1:
            return message
        if isinstance(message, ToolResult):
            message = message.replace(is_json=False)
        return message.replace(text="\n".join(lines), attachments=kept or None)


def is_out_of_turn(messages: Sequence[Message]) -> bool:
    return list(_alternating(messages)) != [each for each in messages if not _is_blank(each)]


def _is_blank(message: Message) -> bool:
    return isinstance(message, ModelReply) and not (message.text.strip() or message.calls)


def _alternating(messages: Iterable[Message]) -> Iterator[Message]:
    before: Message | None = None
    for message in messages:
        if _is_blank(message):
            continue
        if isinstance(message, UserMessage) and before and before.kind != "model":
            follows_on = message.synthetic or (before.kind == "user" and before.synthetic)
            yield ModelReply.of("Understood." if follows_on else "[No reply was given.]")
        elif message.kind == "model" and (before is None or _has_spoken(before)):
            yield _GO_ON
        yield (before := message)
    if before and _has_spoken(before):
        yield _GO_ON


_GO_ON = UserMessage(text="Go on.", synthetic=True)


def _has_spoken(message: Message) -> bool:
    return isinstance(message, ModelReply) and message.finish != "paused" and not message.calls


def _files_after_results(messages: Sequence[Message]) -> Iterator[Message]:
    """The chat API sends a result's files as a user's message, which must wait its turn too."""
    files: list[Attachment] = []
    for message, following in zip(messages, [*messages[1:], None], strict=False):
        if isinstance(message, ToolResult) and message.attachments:
            files += [file for file in message.attachments if file.kind in ("image", "pdf")]
            yield message.replace(attachments=None)
        else:
            yield message
        if files and not isinstance(following, ToolResult):
            yield UserMessage(text="The tools' files:", synthetic=True, attachments=files)
            files = []
