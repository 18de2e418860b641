"""What the model sees of a session: the newest summary, the request, and all that came after."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from turnkeep.core.messages import Message, ModelReply, ToolResult, UserMessage
from turnkeep.core.session.chain import Link, Summary, messages_of
from turnkeep.core.session.tokens import head_and_tail, is_oversized, size_of

_INTRODUCTION = "Summary of the earlier conversation:"
# A count this far below the estimate is not of the whole prompt: some servers leave out the cache.
_CREDIBLE_SHARE = 0.25


@dataclass(slots=True)
class Round:
    """A user's message alone, or a reply with its results. A compaction never splits one."""

    links: tuple[Link, ...]
    messages: tuple[Message, ...]
    """As the model sees them."""
    _tokens: int = field(default=0, init=False, compare=False)

    @property
    def tokens(self) -> int:
        self._tokens = self._tokens or sum(map(size_of, self.messages))
        return self._tokens

    @property
    def first(self) -> int:
        return self.links[0].entry.rev

    @property
    def last(self) -> int:
        return self.links[-1].entry.rev

    @property
    def revs(self) -> list[int]:
        return [link.entry.rev for link in self.links]

    @property
    def result_bytes(self) -> int:
        return sum(link.size for link in self.links[1:])

    @property
    def stored(self) -> list[Message]:
        return messages_of(self.links)

    @property
    def is_request(self) -> bool:
        return isinstance(first := self.messages[0], UserMessage) and not first.synthetic

    @property
    def is_unanswered(self) -> bool:
        reply = self.messages[0]
        return isinstance(reply, ModelReply) and len(reply.calls) > len(self.messages) - 1


def rounds_of(links: Sequence[Link], window: int | None = None, since: int = 0) -> list[Round]:
    """`window` bounds each round's results. Replies before revision `since` predate the summary."""
    rounds: list[Round] = []
    # This runs for every entry of a cold session, and comparing kinds is faster than `isinstance`.
    for link in links:
        body = link.entry.body
        if body.kind == "tool" and rounds:
            rounds[-1].links += (link,)
            rounds[-1].messages += (body,)
        elif body.kind == "model" and link.entry.rev < since:
            rounds.append(Round((link,), (without_bound_thinking(body),)))
        elif body.kind != "compaction":
            rounds.append(Round((link,), (body,)))
    for each in rounds:
        # No text has more tokens than bytes, so most rounds need no count.
        if window and len(each.links) > 1 and is_oversized(each.result_bytes, window):
            each.messages = _cut_down(each.messages, window)
    return rounds


def _cut_down(messages: tuple[Message, ...], window: int) -> tuple[Message, ...]:
    reply, *results = messages
    sizes = [size_of(result) for result in results]
    if not is_oversized(sum(sizes), window):
        return messages
    share = _fair_share(sizes, window // 4)
    return reply, *(
        result.replace(text=head_and_tail(result.text, share), is_json=False)
        if size > share and isinstance(result, ToolResult)
        else result
        for result, size in zip(results, sizes, strict=True)
    )


def _fair_share(sizes: Sequence[int], budget: int) -> int:
    """The size to cut the largest results to, so that small ones stay whole."""
    for done, size in enumerate(sorted(sizes)):
        if size > (share := budget // (len(sizes) - done)):
            return share
        budget -= size
    return max(sizes)


def without_bound_thinking(reply: ModelReply) -> ModelReply:
    """Anthropic ties a thinking block to the messages before it, and may refuse it after others."""
    parts = [
        part
        for part in reply.parts
        if part["part_kind"] != "thinking" or part.get("provider_name") != "anthropic"
    ]
    return reply if len(parts) == len(reply.parts) else reply.replace(parts=parts)


class View:
    """Built from the links that a `Head` names, and extended as the turn writes more.

    It keeps the same message objects as it grows, since the model adapter caches by identity.
    """

    def __init__(self, links: Sequence[Link], window: int | None = None) -> None:
        self.window = window
        self._build(links)

    def _build(self, links: Sequence[Link]) -> None:
        self.summary: Summary | None = None
        self._since = 0
        for link in links:
            if link.entry.body.kind == "compaction":
                self.summary, self._since = link.entry.body, link.entry.rev
        self.opening: list[Message] = [opening_for(self.summary.text)] if self.summary else []
        self.links: list[Link] = []
        self.rounds: list[Round] = []
        self.messages = list(self.opening)
        self.size = 0
        """In bytes, which is also an upper bound on its tokens."""
        self._largest = 0
        """The most bytes of results in any one round."""
        self._open: tuple[Link, ...] = ()
        """The last round's links, since more results may join it."""
        self._add([link for link in links if not self.summary or self.summary.keeps(link)])

    @property
    def is_whole(self) -> bool:
        """False for one that was never loaded, and has only the links added since."""
        return bool(self.summary or (self.links and self.links[0].entry.rev == 1))

    def fit(self, window: int | None) -> "View":
        """Cut results down for this window, which may be another agent's."""
        limits = [each for each in (window, self.window) if each]
        changed = window != self.window and is_oversized(self._largest, min(limits))
        self.window = window
        if changed:
            self._build(self.links)
        return self

    def extend(self, links: Sequence[Link]) -> None:
        if any(isinstance(link.entry.body, Summary) for link in links):
            self._build([*self.links, *links])
        elif links:
            self._add(links)

    def _add(self, links: Sequence[Link]) -> None:
        self.links += links
        self.size += sum(link.size for link in links)
        # A round that was still waiting for results is built again with them.
        if self._open and isinstance(links[0].entry.body, ToolResult):
            if self.rounds and self.rounds[-1].links[0] is self._open[0]:
                del self.messages[-len(self.rounds.pop().messages) :]
            links = [*self._open, *links]
        for each in rounds_of(links, self.window, self._since):
            self._open = each.links
            if len(each.links) > 1:
                self._largest = max(self._largest, each.result_bytes)
            if not self.summary or each.first not in self.summary.dropped:
                self.rounds.append(each)
                self.messages += each.messages

    def numbered(self) -> Iterator[tuple[int, Message]]:
        """Each message with its revision. The summary's is negated, since it is shown first."""
        yield from ((-self._since, message) for message in self.opening)
        for each in self.rounds:
            yield from zip(each.revs, each.messages, strict=True)

    def estimate(self) -> int:
        return sum(map(size_of, self.opening)) + sum(each.tokens for each in self.rounds)

    def tokens(self, fixed: int = 0) -> int:
        """The prompt's size: the provider's last count, and an estimate of what came since.

        `fixed` is the estimate for instructions and tools.
        """
        whole, since = self.estimate() + fixed, 0
        for each in reversed(self.rounds):
            if each.first < self._since:
                break
            reply = each.messages[0]
            if isinstance(reply, ModelReply) and reply.usage and reply.usage.input_tokens:
                counted = reply.usage.total_tokens + since + each.tokens - size_of(reply)
                return counted if counted >= whole * _CREDIBLE_SHARE else whole
            since += each.tokens
        return whole

    def reported(self) -> int:
        """The provider's last count, without a walk through the whole view."""
        replies = (m for m in reversed(self.messages) if isinstance(m, ModelReply))
        reply = next(replies, None)
        return reply.usage.total_tokens if reply and reply.usage else 0


def opening_for(summary: str) -> UserMessage:
    return UserMessage(text=f"{_INTRODUCTION}\n\n{summary}", synthetic=True)
