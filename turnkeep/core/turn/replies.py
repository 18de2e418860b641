"""What follows from a model's reply: calls, an answer or another try. Part of the turn machine."""

from collections.abc import Sequence
from datetime import datetime

from turnkeep.core.limits import (
    MAX_BATCH_CALLS,
)
from turnkeep.core.messages import ModelReply, UserMessage
from turnkeep.core.turn import endings, results
from turnkeep.core.turn.actions import AgentProfile
from turnkeep.core.turn.answers import Answers, Review, placeholder_for
from turnkeep.core.turn.prompt_fit import PromptFit
from turnkeep.core.turn.tool_calls import ToolCalls
from turnkeep.core.turn.transaction import TurnTransaction
from turnkeep.core.turn.turn_end import TurnEnd

_CUT_OFF = "The last was cut off. Raise the model's max_tokens."
_MAKE_IT_SHORTER = "the reply was cut off. Make the call again, shorter."


def _why_not_runnable(reply: ModelReply) -> str | None:
    if reply.finish == "length":
        return _MAKE_IT_SHORTER
    if reply.finish == "refused":
        return "the provider stopped the reply as a refusal, so its calls may be incomplete."
    if len(reply.calls) > MAX_BATCH_CALLS:
        return f"one reply may make at most {MAX_BATCH_CALLS} calls."
    return None


class Replies:
    def __init__(
        self, tx: TurnTransaction, calls: ToolCalls, answers: Answers, fit: PromptFit, end: TurnEnd
    ) -> None:
        self._tx = tx
        self._calls = calls
        self._answers = answers
        self._fit = fit
        self._end = end

    def take(
        self,
        reply: ModelReply,
        profile: AgentProfile,
        message_id: str,
        started_at: datetime,
        retries: Sequence[str],
        review: Review,
    ) -> None:
        tx, agent, text = self._tx, profile.name, reply.text
        draft = reply if review.withheld else None
        reply = placeholder_for(reply) if draft else reply.with_secrets_masked(profile.schemas)
        tx.journal.streaming = None
        tx.append(reply, agent, started_at=started_at, retries=list(retries) or None)
        tx.update_snapshot(breakpoint_passed=False, step_reserved=False)
        self._fit.model_replied()
        if reply.usage:
            tx.add_usage(reply.usage)
        if draft:
            tx.emit("answer.withheld", agent=agent, reason=review.fault)
        else:
            tx.emit("message", message_id=message_id, agent=agent, text=text, finish=reply.finish)
        tx.set_crashes(None)
        if review.rejected:
            self._end.end(endings.rejected("answer", review.fault or ""))
        elif review.fault:
            self._answers.send_back(review.fault, draft)
        elif review.native_answer:
            tx.update_state(output=review.native_answer.args["answer"])
            self._end.end(endings.completed())
        elif reply.calls:
            self._calls.open(reply, agent)
            if not self.refuse_if_not_runnable(reply):
                self.reserve_calls()
        elif reply.finish in ("cancelled", "paused"):
            return
        elif not profile.has_output_type:
            finish = None if reply.finish == "stop" else reply.finish
            tx.update_state(output=text if reply.parts else None, finish=finish)
            self._end.end(endings.completed())
        elif reply.finish == "refused":
            self._end.end(endings.refused(text))
        else:
            reminder = "Give your final answer by calling the final_result tool."
            tx.append(UserMessage(text=reminder, synthetic=True), agent)
            tx.count_bad_reply(
                _CUT_OFF
                if reply.finish == "length"
                else "The last was plain text, not a call of final_result."
            )

    def refuse_if_not_runnable(self, reply: ModelReply) -> bool:
        """Give the reply's open calls an error, if none of them may run."""
        if not (why := _why_not_runnable(reply)):
            return False
        self._tx.count_bad_reply(
            _CUT_OFF if why == _MAKE_IT_SHORTER else f"The last did not run: {why}"
        )
        for call in self._tx.snapshot.calls:
            self._calls.finish(call, results.invalid(why))
        return True

    def reserve_calls(self) -> None:
        """Count each open call against the limits. One that would pass a limit does not run."""
        for call in self._tx.snapshot.calls:
            if ending := self._tx.reserve_step():
                self._calls.finish(call, results.not_run(ending.error or ""))
