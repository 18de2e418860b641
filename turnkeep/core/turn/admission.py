"""Starts a turn from its session as that was left. Part of the turn machine."""

from turnkeep.core.limits import (
    StoredLimits,
)
from turnkeep.core.messages import ModelReply, ToolResult, UserMessage
from turnkeep.core.session.chain import Head, Link, last_reply
from turnkeep.core.session.view import View
from turnkeep.core.turn import endings
from turnkeep.core.turn.replies import Replies
from turnkeep.core.turn.snapshot import Snapshot
from turnkeep.core.turn.tool_calls import ToolCalls
from turnkeep.core.turn.transaction import TurnTransaction
from turnkeep.core.turn.turn_end import TurnEnd


class Admission:
    def __init__(
        self, tx: TurnTransaction, view: View, calls: ToolCalls, replies: Replies, end: TurnEnd
    ) -> None:
        self._tx = tx
        self._view = view
        self._calls = calls
        self._replies = replies
        self._end = end

    @property
    def _links(self) -> list[Link]:
        return [*self._view.links, *self._tx.change.links]

    def admit(
        self, head: Head, agent: str, limits: StoredLimits, *, reviews_answers: bool, is_flow: bool
    ) -> None:
        tx, journal, request = self._tx, self._tx.journal, self._tx.journal.request
        if journal.record.text_hidden:
            tx.set_message(request.message)  # This agent has no message guard.
        journal.snapshot = Snapshot(
            turn=tx.turn,
            baseline=head,
            tip=head,
            agent=agent,
            limits=limits,
            deadline=request.deadline(limits, tx.now),
            break_on=request.break_on,
            is_flow=is_flow or None,
        )
        journal.record = journal.record.replace(first_rev=head.rev + 1)
        text = tx.update_state(status="running", started_at=tx.now).text
        tx.emit("turn.started", session=request.session, agent=agent, text=text, by=request.by)
        if request.kind == "compaction":
            return
        self._open_unanswered_calls()
        if request.text is not None:
            # The first state is stored too, so that a default factory runs once for a session.
            # A flow's record starts from it, and a thread's copy may have changed.
            keeps_state = is_flow or request.state is not None or not head.state_rev
            tx.append(request.message, agent, state=journal.chain_state if keeps_state else None)
            # The chain has the message now, so the journal need not.
            journal.request = tx.change.request = request.replace(
                text=None, attachments=None, state=None
            )
            return
        if request.in_thread and not request.retry:
            prompt = UserMessage(text=f"It is your turn, {agent}.", synthetic=True)
            tx.append(prompt, agent, state=request.state)
            return
        self._calls.reopen(self._links, request.retry.turn if request.retry else None)
        self._replies.reserve_calls()
        entry, _, _ = last_reply(self._links) or (None, [], 0)
        if not (entry and isinstance(reply := entry.body, ModelReply) and reply.is_final):
            return
        stands = not (request.retry or reviews_answers or reply.finish == "refused")
        if not stands or request.agent not in (None, entry.agent):
            # Providers refuse a history that ends on a reply.
            tx.append(UserMessage(text=f"Go on, as {agent}.", synthetic=True), agent)
        else:
            tx.update_state(output=reply.text)
            self._end.end(endings.completed())

    def _open_unanswered_calls(self) -> None:
        """A fork or an import can end on calls that have no results."""
        links, summary, request = self._view.links, self._view.summary, self._tx.journal.request
        entry, calls, count = last_reply(links) or (None, [], 0)
        if not (entry and count < len(calls) and isinstance(entry.body, ModelReply)):
            return
        all_results = [body for link in links if isinstance(body := link.entry.body, ToolResult)]
        earlier = all_results[len(all_results) - count :]
        self._calls.open(entry.body, entry.agent or self._tx.snapshot.agent, earlier)
        if request.text is not None or (summary and entry.rev in summary.dropped):
            imported = entry.turn is None
            self._calls.close_all("A new message came first.", may_have_run=imported)
        else:
            self._replies.refuse_if_not_runnable(entry.body)
