"""Answers that are sent back to the model, or that a guard withholds. Part of the turn machine.

A withheld reply never joins the chain: a placeholder does. The model still needs to see what it
must correct, so the reply waits in the journal, and takes the placeholder's place in prompts.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from turnkeep.core.asks.models import ValidatedArgs
from turnkeep.core.messages import Message, ModelReply, ToolResult, UserMessage
from turnkeep.core.turn.transaction import TurnTransaction

_DRAFT = "draft-"


@dataclass(frozen=True, slots=True)
class Review:
    """What the deployed code made of the answer in a reply."""

    native_answer: ValidatedArgs | None = None
    """The reply's text, validated, for an agent with native output. Also a flow's return value."""
    fault: str | None = None
    """Why the answer is not accepted."""
    withheld: bool = False
    """No guard has passed it, so no reader may see the reply, and none of its calls runs."""
    rejected: bool = False
    """The turn fails, rather than ask again."""


def placeholder_for(reply: ModelReply) -> ModelReply:
    # As a refusal, it is never taken for the session's answer.
    parts = ModelReply.of("[This answer was withheld.]").parts
    return reply.with_parts(parts).replace(finish="refused")


class Answers:
    def __init__(self, tx: TurnTransaction) -> None:
        self._tx = tx

    def send_back(self, fault: str, draft: ModelReply | None) -> None:
        """Call it straight after the reply, or its placeholder, has joined the chain."""
        tx = self._tx
        if draft:
            tx.update_call_record(f"{_DRAFT}{tx.snapshot.tip.rev}", draft=draft)
        text = f"The answer was not accepted: {fault}\nAnswer again."
        tx.append(UserMessage(text=text, synthetic=True), tx.snapshot.agent)
        tx.count_bad_reply(f"The last was sent back: {fault}")

    @property
    def drafts(self) -> dict[int, ModelReply]:
        """By the revision of each one's placeholder."""
        records = self._tx.journal.call_records.items()
        return {int(key.removeprefix(_DRAFT)): each.draft for key, each in records if each.draft}

    def with_drafts(self, numbered: Iterable[tuple[int, Message]]) -> Iterator[tuple[int, Message]]:
        drafts = self.drafts
        for rev, message in numbered:
            if (draft := drafts.get(rev - 1)) and draft.calls:
                failed = ToolResult(text=f"Not run. {message.text}", status="error")
                yield from ((rev, failed) for _ in draft.calls)
            else:
                yield rev, drafts.get(rev, message)

    def forget_drafts(self) -> None:
        for rev in self.drafts:
            self._tx.drop_call_record(f"{_DRAFT}{rev}")
