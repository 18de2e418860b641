"""Ends a turn: closes what is open, and records how it ended. Part of the turn machine."""

from turnkeep.core.turn.answers import Answers
from turnkeep.core.turn.prompt_fit import PromptFit
from turnkeep.core.turn.snapshot import Ending
from turnkeep.core.turn.state import (
    Compacted,
    RetryInput,
)
from turnkeep.core.turn.tool_calls import ToolCalls
from turnkeep.core.turn.transaction import TurnTransaction


class TurnEnd:
    def __init__(
        self, tx: TurnTransaction, calls: ToolCalls, answers: Answers, fit: PromptFit
    ) -> None:
        self._tx = tx
        self._calls = calls
        self._answers = answers
        self._fit = fit

    def end(self, ending: Ending, *, writes_lost: bool = False) -> None:
        tx = self._tx
        self._tx.discard_stream()
        if tx.journal.snapshot is None:
            # The session never got the message, so the record keeps all of it.
            if not (tx.state.merged_into or tx.journal.record.text_hidden):
                tx.update_state(text=tx.journal.request.text)
            self._record_ending(ending)
            return
        if self._tx.snapshot.ask:
            tx.change.withdrawn_asks.append(self._tx.snapshot.ask.id)
        ending = self._tx.snapshot.ending or ending
        tx.update_snapshot(ending=ending, ask=None)
        self._fit.close_compaction(Compacted(status="failed", reason=ending.error))
        self._answers.forget_drafts()
        self._calls.close_all(ending.error or "The turn ended.", may_have_run=writes_lost)
        self.finish_if_no_calls()

    def finish_if_no_calls(self) -> None:
        snapshot = self._tx.snapshot
        if snapshot.ending and not snapshot.calls and not snapshot.ended:
            self._tx.update_snapshot(ended=True)
            self._record_ending(snapshot.ending)

    def _record_ending(self, ending: Ending) -> None:
        tx = self._tx
        state = tx.update_state(
            status=ending.status,
            error=ending.error,
            error_code=ending.code,
            limit=ending.limit,
            output=tx.state.output if ending.status == "completed" else None,
            blocked=None,
            ended_at=tx.now,
        )
        record = tx.journal.record = tx.journal.record.replace(is_delayed=None)
        request = tx.journal.request
        may_be_retried = ending.status != "completed" and state.started_at and not state.parent
        if may_be_retried or (tx.journal.snapshot and tx.snapshot.todos_use_context):
            retried_by = request.retry.by if request.retry else []
            kept = RetryInput(
                context=request.context,
                roles=request.roles,
                retried_by=retried_by,
                client_tools=request.client_tools,
            )
            tx.journal.record = record.replace(retry_input=kept)
        tx.emit("turn.ended", **state.ended_event())
