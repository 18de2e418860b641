"""The turn machine: given where a turn stands it says what comes next, and takes in the outcome.

Its driver must write the ledger's change before each action that leaves the process. Whatever the
driver then loses, the machine asks for again.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from turnkeep.core import results
from turnkeep.core.batch import Batch, Plan, Refusal, deadline_of
from turnkeep.core.chain import Head, Link, Summary, last_reply, messages_of
from turnkeep.core.errors import TurnkeepError
from turnkeep.core.ledger import Ledger, limit_reached
from turnkeep.core.limits import MAX_BATCH_CALLS, MAX_SESSION_BYTES, Bounds
from turnkeep.core.messages import ModelReply, ToolResult, Usage, UserMessage
from turnkeep.core.protocol import Cancel, Mail
from turnkeep.core.snapshot import Call, Snapshot, Stop
from turnkeep.core.state import PREVIEW_CHARS, Compacted, CompactionCause
from turnkeep.core.wire import clip

MAX_MISTAKES = 4
_COMPLETED = Stop(status="completed")


@dataclass(frozen=True, slots=True)
class CallModel:
    agent: str


@dataclass(frozen=True, slots=True)
class Compact:
    agent: str
    cause: CompactionCause


@dataclass(frozen=True, slots=True)
class Inspect:
    """Have the deployed code validate these calls and say what they need."""

    calls: list[Call]


@dataclass(frozen=True, slots=True)
class LookUp:
    """Ask the tool whether this lost call happened."""

    call: Call


@dataclass(frozen=True, slots=True)
class Run:
    """These calls are safe to repeat and should now be running."""

    calls: list[Call]


Action = CallModel | Compact | Inspect | LookUp | Run | None
"""None: the turn has ended, or needs its workflow."""


def cancelled(cancel: Cancel) -> Stop:
    who = f" by {cancel.by}" if cancel.by else ""
    why = f": {cancel.reason}" if cancel.reason else "."
    return Stop(status="cancelled", error=f"The turn was cancelled{who}{why}", code="cancelled")


def failed(error: TurnkeepError) -> Stop:
    return Stop(status="failed", error=str(error), code=error.code)


class Machine:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.batch = Batch(ledger)
        self._inspected: set[str] = set()
        self._needs_workflow = False
        self._input = ""

    @property
    def snapshot(self) -> Snapshot:
        return self.ledger.snapshot

    def admit(self, head: Head, history: Sequence[Link], agent: str, limits: Bounds) -> None:
        """Start from the session's head, which is the baseline from here on."""
        ledger = self.ledger
        journal, request = ledger.journal, ledger.journal.request
        journal.snapshot = Snapshot(
            turn=ledger.turn,
            baseline=head,
            tip=head,
            agent=agent,
            limits=limits,
            deadline=deadline_of(limits, ledger.now, request),
            break_on=request.break_on,
        )
        journal.record = journal.record.but(first_rev=head.rev + 1)
        ledger.say(status="running", started_at=ledger.now)
        text = journal.record.state.text
        ledger.emit("turn.started", session=request.session, agent=agent, text=text, by=request.by)
        if request.kind == "compaction":
            return
        reply, calls, answered = last_reply(history) or (None, [], 0)
        if reply and answered < len(calls):
            self.batch.open(calls, reply.agent or agent, answered)
            summaries = (body for link in history if isinstance(body := link.entry.body, Summary))
            if request.text is not None or any(reply.rev in each.dropped for each in summaries):
                # Whoever recorded an imported call may have run it.
                self.batch.close("A new message came first.", blind=reply.turn is None)
        if request.text is not None:
            ledger.append(request.message, agent)
        elif reply and isinstance(reply.body, ModelReply) and reply.body.is_final:
            ledger.say(output=reply.body.text)
            self.stop(_COMPLETED)
        else:
            self._reserve_calls()
        self.follow(history)

    def follow(self, links: Sequence[Link]) -> None:
        """Note the end of the chain as stored, to show at a breakpoint."""
        if messages := messages_of([*links[-2:], *self.ledger.change.links]):
            self._input = clip(messages[-1].text, PREVIEW_CHARS)

    def receive(self, mail: Mail) -> None:
        ledger = self.ledger
        self.discard_stream()
        if mail.break_on is not None and mail.break_on != self.snapshot.break_on:
            ledger.set(break_on=mail.break_on)
        if mail.pauses > self.snapshot.pauses:
            at_a_stop = any(
                ask.kind == "breakpoint" and ask.id not in mail.rulings
                for ask in self.snapshot.asks
            )
            ledger.set(pauses=mail.pauses, stepping=not at_a_stop)
        if (ask := self.snapshot.ask) and (ruling := mail.rulings.get(ask.id)):
            ledger.set(ask=None, stopped=True)
            ledger.pass_stop(ask.agent, bool(ruling.decision and ruling.decision.step))
        for call in self.snapshot.calls:
            if call.ask and call.ask.id in mail.rulings:
                self.batch.rule(call, mail.rulings[call.ask.id])
            elif call.mode == "once" and call.stage == "ready":
                self.batch.review_try(call, mail.tried)

    def discard_stream(self) -> None:
        journal = self.ledger.journal
        if journal.streaming:
            self.ledger.emit("text.discarded", message_id=journal.streaming)
            journal.streaming = None

    def next(self) -> Action:
        snapshot, ledger = self.snapshot, self.ledger
        if not snapshot.stop and snapshot.deadline and snapshot.deadline <= ledger.now:
            holder = next(h for h in ledger.lineage() if h.deadline == snapshot.deadline)
            self.stop(limit_reached("duration", holder.limits))
        if self.snapshot.stop:
            self._end_if_settled()
            return None
        return self._next_in_batch() if snapshot.calls else self._next_model_call()

    def _next_in_batch(self) -> Action:
        calls = self.snapshot.calls
        # Ready calls are inspected again by each driver: the code may have changed meanwhile.
        if unseen := [
            call
            for call in calls
            if call.stage == "new"
            or (
                (call.stage in ("ready", "running") and not call.child)
                and call.key not in self._inspected
            )
        ]:
            return Inspect(unseen)
        if lost := next((call for call in calls if call.stage == "lost"), None):
            return LookUp(lost)
        if (stop := self.ledger.over_limit()) and stop.limit == "steps":
            # A sub-agent running beside this one reserved the same last steps.
            self.stop(stop)
            return None
        runnable = [call for call in self.snapshot.runnable() if call.mode != "once"]
        if self._needs_workflow or self.snapshot.next_once() or not runnable:
            return None
        return Run(runnable)

    def _next_model_call(self) -> Action:
        snapshot, ledger = self.snapshot, self.ledger
        if snapshot.ask:
            return None
        if ledger.journal.request.kind == "compaction":
            return Compact(snapshot.agent, "manual")
        if stop := self._reason_to_end():
            self.stop(stop)
            return None
        if snapshot.squeeze == "overflowed":
            return Compact(snapshot.agent, "overflow")
        if not snapshot.stopped and (
            snapshot.stepping or any(point.stops(snapshot.agent, {}) for point in snapshot.break_on)
        ):
            self.follow([])
            ask = ledger.draft("breakpoint", "model", agent=snapshot.agent, detail=self._input)
            ledger.set(ask=ask, stepping=False)
            return None
        if not snapshot.reserved:
            ledger.reserve_step()
            ledger.set(reserved=True)
        return CallModel(snapshot.agent)

    def _reason_to_end(self) -> Stop | None:
        snapshot = self.snapshot
        if snapshot.answered:
            return _COMPLETED
        if snapshot.mistakes >= MAX_MISTAKES:
            error = (
                f"The model's last {MAX_MISTAKES} replies were cut off or did not match the output "
                "type. Raise its max_tokens, or simplify the type."
            )
            return Stop(status="failed", error=error, code="bad_output")
        if snapshot.tip.size > MAX_SESSION_BYTES:
            error = (
                f"The session is over the limit of {MAX_SESSION_BYTES:,} bytes. Start a new one."
            )
            return Stop(status="failed", error=error, code="too_large", limit="session")
        return self.ledger.over_limit(0 if snapshot.reserved else 1)

    def steer(self, other: Ledger) -> None:
        """Take a queued turn's message into this one, and end that turn."""
        ledger, request = self.ledger, other.journal.request
        ledger.append(request.message, self.snapshot.agent)
        text = other.journal.record.state.text
        ledger.emit("turn.steered", turn=other.turn, text=text, by=request.by)
        other.say(merged_into=ledger.turn)
        Machine(other).stop(_COMPLETED)
        ledger.change.absorbed.append(other)

    def replied(
        self,
        reply: ModelReply,
        message_id: str,
        started_at: datetime,
        *,
        retries: Sequence[str] = (),
        typed: bool = False,
    ) -> None:
        """`typed`: the agent has an output type, so plain text is no answer."""
        ledger, agent = self.ledger, self.snapshot.agent
        ledger.journal.streaming = None
        ledger.append(reply, agent, started_at=started_at, retries=list(retries) or None)
        ledger.set(stopped=False, reserved=False, squeeze=None)
        if reply.usage:
            ledger.use(reply.usage)
        text, calls = reply.text, reply.calls
        ledger.emit("message", message_id=message_id, agent=agent, text=text, finish=reply.finish)
        if calls:
            self.batch.open(calls, agent)
            if reply.finish == "length":
                self._refuse_all("the reply was cut off. Make the call again, shorter.")
            elif len(calls) > MAX_BATCH_CALLS:
                self._refuse_all(f"one reply may make at most {MAX_BATCH_CALLS} calls.")
            else:
                self._reserve_calls()
        elif reply.finish in ("cancelled", "paused"):
            return
        elif typed and reply.finish != "refused":
            nudge = "Give your final answer by calling the final_result tool."
            ledger.append(UserMessage(text=nudge, synthetic=True), agent)
            ledger.set(mistakes=self.snapshot.mistakes + 1)
        elif typed:
            self.stop(Stop(status="failed", error=f"The model refused: {text}", code="refused"))
        else:
            finish = None if reply.finish == "stop" else reply.finish
            ledger.say(output=text if reply.parts else None, finish=finish)
            self.stop(_COMPLETED)

    def overflowed(self) -> bool:
        """The prompt was too long. True if the turn will compact and ask once more."""
        if self.snapshot.squeeze == "last":
            return False
        self.discard_stream()
        self.ledger.set(squeeze="overflowed")
        return True

    def begin_compaction(self, cause: CompactionCause, tokens: int) -> None:
        if self.snapshot.compacting is None:
            self.ledger.set(compacting=Usage())
            self.ledger.emit("compaction.started", cause=cause, tokens=tokens)

    def spend_on_compaction(self, usage: Usage) -> None:
        self.ledger.use(usage)
        self.ledger.set(compacting=(self.snapshot.compacting or Usage()) + usage)

    def compacted(
        self,
        cause: CompactionCause,
        result: Compacted,
        summary: Summary | None = None,
        **entry: Any,
    ) -> None:
        ledger, snapshot = self.ledger, self.snapshot
        result = result.but(usage=snapshot.compacting or Usage())
        if cause != "manual" and (result.status == "failed" or result.degraded):
            ledger.set(tip=snapshot.tip.but(failures=snapshot.tip.failures + 1))
        if summary:
            ledger.append(summary.but(usage=result.usage), snapshot.agent, **entry)
        self._close_compaction(result, cause=cause)
        ledger.set(squeeze="last" if cause == "overflow" else "tried")
        if cause == "manual":
            ledger.say(output=result.model_dump(mode="json"))
            self.stop(_COMPLETED)

    def _close_compaction(self, result: Compacted, **data: Any) -> None:
        ledger = self.ledger
        if self.snapshot.compacting is None:
            return
        for key in [key for key, note in ledger.journal.notes.items() if note.summary]:
            del ledger.journal.notes[key]
            ledger.change.notes[key] = None
        ledger.set(compacting=None)
        ledger.emit("compaction.completed", **result.model_dump(mode="json"), **data)

    def _refuse_all(self, why: str) -> None:
        self.ledger.set(mistakes=self.snapshot.mistakes + 1)
        for call in self.snapshot.calls:
            self.batch.finish(call, results.refused(why))

    def _reserve_calls(self) -> None:
        for call in self.snapshot.calls:
            if refusal := self.ledger.reserve_step():
                self.batch.finish(call, results.not_run(refusal.error or ""))

    def inspected(self, plans: Mapping[str, Plan | Refusal]) -> None:
        before = self.snapshot
        self._inspected.update(plans)
        stop = self.batch.inspected(plans)
        after = self.snapshot
        if after.asked > before.asked or len(after.children) > len(before.children):
            self._needs_workflow = True
        if stop:
            self.stop(stop)

    def started(self, call: Call) -> None:
        if call.mode != "read" and call.stage != "running":
            # Written before the body runs, so that a stop can say it may have taken effect.
            self.batch.update(call, stage="running")

    def ran(self, call: Call, result: ToolResult, started_at: datetime) -> None:
        self.ledger.note(call.key, started_at=started_at)
        self.ledger.set(mistakes=0)
        self.batch.finish(call, result)

    def not_looked_up(self, call: Call) -> None:
        self.batch.ask_outcome(call)
        self._needs_workflow = True

    def stop(self, stop: Stop, *, blind: bool = False) -> None:
        """End the turn as soon as its sub-agents have. The first reason stands."""
        ledger = self.ledger
        self.discard_stream()
        if ledger.journal.snapshot is None:
            # The session never got the message, so the record keeps all of it.
            if not ledger.journal.record.state.merged_into:
                ledger.say(text=ledger.journal.request.text)
            self._end(stop)
            return
        if self.snapshot.ask:
            ledger.change.withdrawn.append(self.snapshot.ask.id)
        stop = self.snapshot.stop or stop
        ledger.set(stop=stop, ask=None)
        self._close_compaction(Compacted(status="failed", reason=stop.error))
        self.batch.close(stop.error or "The turn ended.", blind=blind)
        self._end_if_settled()

    def _end_if_settled(self) -> None:
        snapshot = self.snapshot
        if snapshot.stop and not snapshot.calls and not snapshot.ended:
            self.ledger.set(ended=True)
            self._end(snapshot.stop)

    def _end(self, stop: Stop) -> None:
        ledger = self.ledger
        ending: dict[str, Any] = {"status": stop.status, "error": stop.error, "limit": stop.limit}
        ledger.say(**ending, error_code=stop.code, ended_at=ledger.now, blocked=None)
        if stop.status != "completed":
            ledger.say(output=None)
        ledger.emit("turn.ended", **ledger.journal.record.state.ending())
