"""Compacts or reduces the prompt until the provider accepts it. Part of the turn machine."""

from datetime import datetime
from typing import Any

from turnkeep.core.compaction import cuts
from turnkeep.core.errors import ContextOverflow, ModelFailure, RefusalHint, RequestRefused
from turnkeep.core.messages import Message, ModelReply, Usage
from turnkeep.core.session import threads
from turnkeep.core.session.chain import Summary
from turnkeep.core.session.reduction import Reduction
from turnkeep.core.session.view import View
from turnkeep.core.text import clip
from turnkeep.core.turn import endings, ladder
from turnkeep.core.turn.actions import AgentProfile
from turnkeep.core.turn.answers import Answers
from turnkeep.core.turn.snapshot import Ending, Recovery
from turnkeep.core.turn.state import Compacted, CompactionCause
from turnkeep.core.turn.transaction import TurnTransaction
from turnkeep.core.wire import digest


class PromptFit:
    def __init__(self, tx: TurnTransaction, answers: Answers) -> None:
        self._tx = tx
        self._answers = answers

    def required_compaction(self) -> CompactionCause | None:
        if self._tx.journal.request.kind == "compaction":
            return "manual"
        return "overflow" if self._tx.snapshot.compaction_phase == "overflowed" else None

    def is_compaction_due(self, agent: AgentProfile, view: View) -> bool:
        snapshot = self._tx.snapshot
        if agent.window is None or snapshot.compaction_phase:
            return False
        return cuts.is_view_due(view, agent.window, agent.fixed_tokens, snapshot.tip.failures)

    def messages(self, agent: AgentProfile, view: View) -> list[Message]:
        """What the next request holds."""
        snapshot, recovery = self._tx.snapshot, self._tx.snapshot.recovery
        if recovery and recovery.probing:
            return ladder.probe(view)
        reduction = recovery.trial if recovery else (snapshot.tip.reductions or {}).get(agent.model)
        in_thread = self._tx.journal.request.in_thread
        if not (reduction or in_thread or self._answers.drafts):
            return view.messages
        numbered = threads.as_seen_by(agent.name, view) if in_thread else view.numbered()
        return (reduction or Reduction()).apply(self._answers.with_drafts(numbered))

    def sets_aside(self, reply: ModelReply, agent: AgentProfile, view: View) -> bool:
        """Whether the reply stays out of the session: a probe's answer, or a filter's blank refusal.

        A real answer ends the fallbacks of `ladder.py`, and the session keeps what worked.
        """
        tx, recovery = self._tx, self._tx.snapshot.recovery
        if reply.finish != "refused":
            if not recovery:
                return False
            if not recovery.probing:
                self._remember(recovery, agent, view)
                return False
            tx.update_snapshot(
                recovery=recovery.replace(probing=False), compaction_phase="overflowed"
            )
        # Azure and Gemini report a filtered prompt as a blank refusal, not as an error.
        elif (
            reply.text.strip()
            or reply.calls
            or not (recovery or self._ladder(agent, view).earlier_unanswered)
            or not self._step_down("The provider filtered the prompt.", "filter", agent, view)
        ):
            return False
        if reply.usage:
            tx.add_usage(reply.usage)
            tx.charge("model", reply.model, reply.usage)
        return True

    def model_replied(self) -> None:
        self._tx.update_snapshot(compaction_phase=None, recovery=None)

    def model_failed(
        self, error: ModelFailure, attempts: int, agent: AgentProfile, view: View
    ) -> Ending | None:
        """Returns the turn's ending, unless a changed prompt is still worth trying."""
        snapshot = self._tx.snapshot
        advice = f" It was tried {attempts} times." if attempts > 1 else ""
        if isinstance(error, ContextOverflow):
            probing = snapshot.recovery and snapshot.recovery.probing
            if agent.window and snapshot.compaction_phase != "last" and not probing:
                self._tx.update_snapshot(compaction_phase="overflowed")
                return None
            if self._step_down(str(error), "size", agent, view):
                return None
            if agent.window:
                advice = " Compaction could not make it fit; set a smaller Compaction(window=)."
        if isinstance(error, RequestRefused) and self._step_down(
            str(error), error.hint, agent, view
        ):
            return None
        return endings.failed(error, advice)

    def _known(self, agent: AgentProfile) -> Reduction:
        return (self._tx.snapshot.tip.reductions or {}).get(agent.model) or Reduction()

    def _ladder(self, agent: AgentProfile, view: View) -> ladder.Ladder:
        known, recovery = self._known(agent), self._tx.snapshot.recovery
        if recovery and recovery.trial.alternate:
            known = known.replace(alternate=True)
        return ladder.Ladder(view, self._tx.turn, known)

    def _step_down(
        self, error: str, hint: RefusalHint | None, agent: AgentProfile, view: View
    ) -> bool:
        """Move to the next rung that has not been tried. False if there is none."""
        known, steps = self._known(agent), self._ladder(agent, view)
        before = self._tx.snapshot.recovery or Recovery(error="", trial=known)
        if before.probing:
            return False
        tried = [*before.tried, _key(before.trial, view)]
        after = before.replace(error=clip(error, 500), tried=tried)
        whole = known.replace(alternate=before.trial.alternate)
        for rung in steps.rungs(hint):
            if isinstance(rung, Reduction):
                if rung == whole or _key(rung, view) in tried:
                    continue
                after = after.replace(trial=rung)
            elif not agent.window or before.depth in (rung, "deep") or not steps.can_cut(rung):
                continue
            else:
                # A summary lasts, so it is made only once the history is known to be at fault.
                after = after.replace(trial=whole, depth=rung, probing=before.depth is None)
                if before.depth:
                    self._tx.update_snapshot(compaction_phase="overflowed")
            self._tx.update_snapshot(recovery=after)
            return True
        return False

    def _remember(self, recovery: Recovery, agent: AgentProfile, view: View) -> None:
        tx, trial, tip = self._tx, recovery.trial, self._tx.snapshot.tip
        if trial == self._known(agent):
            return
        omitted = self._ladder(agent, view).newly_omitted(trial)
        tx.emit("prompt.reduced", error=recovery.error, alternate=trial.alternate, **omitted)
        tx.update_snapshot(
            tip=tip.replace(reductions={**(tip.reductions or {}), agent.model: trial})
        )

    def compaction_started(self, cause: CompactionCause, tokens: int) -> None:
        if self._tx.snapshot.compaction_usage is None:
            self._tx.update_snapshot(compaction_usage=Usage())
            self._tx.emit("compaction.started", cause=cause, tokens=tokens)

    def summariser_replied(self, key: str, summary: str | None, reply: ModelReply) -> None:
        """A usable summary is journalled under `key`, so that no crash pays for it twice."""
        tx, usage = self._tx, reply.usage or Usage()
        tx.add_usage(usage)
        total = (tx.snapshot.compaction_usage or Usage()) + usage
        tx.update_snapshot(compaction_usage=total, compaction_model=reply.model)
        if summary:
            tx.update_call_record(key, summary=summary)

    def compaction_ended(
        self,
        cause: CompactionCause,
        result: Compacted,
        summary: Summary | None,
        started_at: datetime | None,
        retries: list[str] | None,
    ) -> Ending | None:
        tx, snapshot = self._tx, self._tx.snapshot
        result = result.replace(usage=snapshot.compaction_usage or Usage())
        if cause != "manual" and (result.status == "failed" or result.degraded):
            tx.update_snapshot(tip=snapshot.tip.replace(failures=snapshot.tip.failures + 1))
        if summary:
            summary = summary.replace(usage=result.usage, model=snapshot.compaction_model)
            tx.append(summary, snapshot.agent, started_at=started_at, retries=retries)
        self.close_compaction(result, cause=cause)
        tx.update_snapshot(compaction_phase="last" if cause == "overflow" else "tried")
        if cause == "manual":
            tx.update_state(output=result.model_dump(mode="json"))
            return endings.completed()
        return None

    def close_compaction(self, result: Compacted, **data: Any) -> None:
        tx = self._tx
        if (usage := tx.snapshot.compaction_usage) is None:
            return
        if usage.requests and result.status != "compacted":
            tx.charge("compaction", tx.snapshot.compaction_model or "", usage)
        for key in [key for key, record in tx.journal.call_records.items() if record.summary]:
            tx.drop_call_record(key)
        tx.update_snapshot(compaction_usage=None, compaction_model=None)
        tx.emit("compaction.completed", **result.model_dump(mode="json"), **data)


def _key(trial: Reduction, view: View) -> str:
    """Identifies a request that was tried. After a compaction, the same reduction gets a new key."""
    return digest(trial.encode(), view.summary.covers_through if view.summary else 0)[:8]
