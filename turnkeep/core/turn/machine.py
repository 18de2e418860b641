"""The turn machine: the only writer of a turn's state. It does no I/O.

A driver loops. It calls `tick`, writes the transaction if it has changed, carries out
`next_action`, and reports the outcome through the method that the action names. Because the write
comes first, a driver may die anywhere: the next one is given the same action.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from turnkeep.core.asks.models import Outcome
from turnkeep.core.asks.previews import Preview
from turnkeep.core.errors import ModelFailure, Rejected
from turnkeep.core.limits import (
    MAX_BAD_REPLIES,
    MAX_CRASHES,
    MAX_SESSION_BYTES,
    StoredLimits,
)
from turnkeep.core.messages import Message, ModelReply, ToolResult, UserMessage
from turnkeep.core.session.chain import Head, Link, Summary, messages_of
from turnkeep.core.session.view import View
from turnkeep.core.text import clip
from turnkeep.core.turn import actions, endings, results
from turnkeep.core.turn.actions import Action, AgentProfile
from turnkeep.core.turn.admission import Admission
from turnkeep.core.turn.answers import Answers, Review
from turnkeep.core.turn.gates import Gates, InvalidCall, ValidCall
from turnkeep.core.turn.previews import Previews
from turnkeep.core.turn.prompt_fit import PromptFit
from turnkeep.core.turn.protocol import Cancel, PendingInputs
from turnkeep.core.turn.replies import Replies
from turnkeep.core.turn.snapshot import Call, Ending, Snapshot
from turnkeep.core.turn.state import (
    PREVIEW_CHARS,
    Blocked,
    Compacted,
    CompactionCause,
    Crashes,
    TurnState,
)
from turnkeep.core.turn.tool_calls import ToolCalls
from turnkeep.core.turn.transaction import Change, Journal, TurnTransaction
from turnkeep.core.turn.turn_end import TurnEnd
from turnkeep.core.turn.waits import Notification
from turnkeep.core.wire import JsonObject

# After this many, a person is asked even if the tool's lookup says to retry.
_LOOKUP_RETRIES = 3
_UNREVIEWED = Review()


class TurnMachine:
    def __init__(self, journal: Journal, now: datetime) -> None:
        self.tx = TurnTransaction(journal, now)
        """For the store, which flushes it and refreshes the journal's `spent` and `steers`."""
        self.view = View([])
        """What the model sees of the session, up to the last write."""
        self._calls = ToolCalls(self.tx)
        self._previews = Previews(self.tx, self._calls)
        self._gates = Gates(self.tx, self._calls, self._previews)
        self._answers = Answers(self.tx)
        self._fit = PromptFit(self.tx, self._answers)
        self._end = TurnEnd(self.tx, self._calls, self._answers, self._fit)
        self._replies = Replies(self.tx, self._calls, self._answers, self._fit, self._end)
        # The rest is not stored. Each driver finds it out again, since a deploy may change it.
        self._agent: AgentProfile | None = None
        self._validated: set[str] = set()
        self._seen_steers: set[str] = set()
        self._has_new_waits = False
        self._elapsed: Sequence[str] = ()
        self._notifications_read: set[str] = set()

    @property
    def snapshot(self) -> Snapshot:
        return self.tx.snapshot

    @property
    def links(self) -> list[Link]:
        """The view's entries, and those that are not written yet."""
        return [*self.view.links, *self.tx.change.links]

    @property
    def is_ending(self) -> bool:
        snapshot = self.tx.journal.snapshot
        return self.tx.state.ended or bool(snapshot and snapshot.ending)

    @property
    def is_overdue(self) -> bool:
        snapshot = self.tx.journal.snapshot
        return bool(snapshot and snapshot.deadline and snapshot.deadline <= self.tx.now)

    @property
    def has_drafts(self) -> bool:
        return bool(self._answers.drafts)

    # What to do next

    def next_action(self) -> Action:
        """Changes nothing. Call `tick` first."""
        if self.tx.state.ended:
            return actions.Ended()
        if self.snapshot.ending or self.snapshot.ask:
            return actions.Wait()
        return self._action_for_calls() if self.snapshot.calls else self._action_for_model()

    def _action_for_calls(self) -> Action:
        snapshot = self.snapshot
        if unvalidated := self._unvalidated_calls():
            return actions.ValidateCalls(unvalidated)
        if lost := next((call for call in snapshot.calls if call.stage == "lost"), None):
            return actions.LookUpOutcome(lost)
        listening = [c for c in snapshot.calls if c.wait and c.wait.event is not None]
        if any(call.key not in self._notifications_read for call in listening):
            return actions.ReadNotifications(listening)
        if self._has_new_waits:
            return actions.OpenWaits()
        action = actions.for_workflow(snapshot)
        if isinstance(action, actions.Advance):
            return actions.RunTools(self._calls_that_advance_runs())
        return action

    def _unvalidated_calls(self) -> list[Call]:
        return [
            call
            for call in self.snapshot.calls
            if call.stage == "new"
            or (
                call.stage in ("ready", "running")
                and not call.child
                and call.key not in self._validated
            )
        ]

    def _action_for_model(self) -> Action:
        snapshot, journal, agent = self.snapshot, self.tx.journal, self._agent
        if agent is None:
            return actions.LoadAgent(snapshot.agent)
        if cause := self._fit.required_compaction():
            return actions.Compact(agent.name, cause)
        # A new message would move the cut of a compaction under way, and waste its summaries.
        steers = [turn for turn in journal.steers if turn not in self._seen_steers]
        if steers and snapshot.compaction_usage is None and not agent.is_flow:
            return actions.Steer(steers[0])
        if self._fit.is_compaction_due(agent, self.view):
            return actions.Compact(agent.name, "auto")
        return actions.CallModel(agent.name)

    # Time and storage

    def set_time(self, now: datetime) -> None:
        self.tx.now = now

    def tick(self, now: datetime) -> None:
        """Make the transitions that need no input: limits, endings, a model call's breakpoint."""
        self.set_time(now)
        tx, snapshot = self.tx, self.tx.journal.snapshot
        if snapshot is None:
            return
        if snapshot.ending:
            self._end.finish_if_no_calls()
        elif self.is_overdue:
            owner = next(turn for turn in tx.lineage() if turn.deadline == snapshot.deadline)
            self.end(endings.limit_reached("duration", owner.limits))
        else:
            self._gates.settle_answers()
            if self.snapshot.calls:
                self._check_steps_limit()
            elif not snapshot.ask and tx.journal.request.kind != "compaction":
                self._prepare_model_call()

    def _check_steps_limit(self) -> None:
        """A sub-agent running beside this turn may have reserved the same last steps."""
        if self._unvalidated_calls() or any(call.stage == "lost" for call in self.snapshot.calls):
            return
        if (ending := self.tx.over_limit()) and ending.limit == "steps":
            self.end(ending)

    def _prepare_model_call(self) -> None:
        tx, snapshot = self.tx, self.snapshot
        if ending := self._reason_to_end():
            self.end(ending)
        elif snapshot.compaction_phase == "overflowed":
            return
        elif not snapshot.breakpoint_passed and (
            snapshot.break_at_next_step
            or any(b.matches(snapshot.agent, {}) for b in snapshot.break_on)
        ):
            messages = messages_of(self.links)
            detail = clip(messages[-1].text, PREVIEW_CHARS) if messages else ""
            ask = tx.new_ask("breakpoint", snapshot.agent, "model").replace(detail=detail)
            tx.update_snapshot(ask=tx.draft(ask), break_at_next_step=False)
        elif not snapshot.step_reserved:
            tx.reserve_step()
            tx.update_snapshot(step_reserved=True)

    def _reason_to_end(self) -> Ending | None:
        snapshot = self.snapshot
        if snapshot.has_final_answer:
            return endings.completed()
        if snapshot.bad_replies >= MAX_BAD_REPLIES:
            return endings.bad_output(snapshot.bad_reply_reason)
        if snapshot.tip.size > MAX_SESSION_BYTES:
            return endings.session_too_large()
        return self.tx.over_limit(0 if snapshot.step_reserved else 1)

    def view_loaded(self, view: View) -> None:
        self.view = view

    def written(self, change: Change) -> None:
        self.view.extend([Link(link.ref, link.size, link.entry) for link in change.links])

    # Starting, steering and ending

    def message_awaits_guards(self) -> None:
        """For a turn whose sender did not know that the app has a message guard."""
        self.tx.hide_text()

    def message_guarded(self, message: UserMessage | Rejected) -> None:
        """Call it before `admitted`. A rejection ends the turn."""
        if isinstance(message, Rejected):
            self.tx.hide_text()
            self.end(endings.rejected("message", str(message)))
        else:
            self.tx.set_message(message)

    def admitted(
        self,
        head: Head,
        view: View,
        agent: str,
        limits: StoredLimits,
        *,
        reviews_answers: bool = False,
        is_flow: bool = False,
    ) -> None:
        """The turn has reached the front of its session's queue, and starts from `head`.

        `reviews_answers`: a reply that the session ends on cannot stand as the turn's answer.
        """
        self.view = view
        admission = Admission(self.tx, view, self._calls, self._replies, self._end)
        admission.admit(head, agent, limits, reviews_answers=reviews_answers, is_flow=is_flow)

    def inputs_received(self, inputs: PendingInputs) -> None:
        """Apply all but a cancel and ended sub-agents, which have methods of their own."""
        tx = self.tx
        self.tx.discard_stream()
        self._elapsed = inputs.elapsed or ()
        if inputs.break_on is not None and inputs.break_on != self.snapshot.break_on:
            tx.update_snapshot(break_on=inputs.break_on)
        if inputs.pauses > self.snapshot.pauses:
            already_paused = any(
                ask.kind == "breakpoint" and ask.id not in inputs.closed_asks
                for ask in self.snapshot.asks
            )
            tx.update_snapshot(pauses=inputs.pauses, break_at_next_step=not already_paused)
        if (ask := self.snapshot.ask) and (closed := inputs.closed_asks.get(ask.id)):
            tx.update_snapshot(ask=None, breakpoint_passed=True)
            tx.count_breakpoint(ask.agent, step=bool(closed.decision and closed.decision.step))
        for call in self.snapshot.calls:
            if call.ask and call.ask.id in inputs.closed_asks:
                self._gates.ask_closed(call, inputs.closed_asks[call.ask.id])
            elif call.kind == "once" and call.stage == "ready":
                self._calls.review_attempt(call, inputs.once_outcome)
                found = tx.journal.call_records.get(call.attempt_id)
                if found and any(
                    (c.key, c.stage) == (call.key, "new") for c in self.snapshot.calls
                ):
                    self.preview_changed(call, found.preview)
            elif call.wait and call.wait.event is None and call.key in self._elapsed:
                self._calls.finish(call, results.elapsed(call.wait))
        # The activity that applied an approval may also have run the call, and Redis lost both.
        if (reported := inputs.once_outcome) and reported.outcome != "not_started":
            for call in self.snapshot.calls:
                if (call.stage, call.attempt_id) == ("new", reported.attempt):
                    self._calls.review_attempt(call, reported)

    def steered(
        self, turn: str, queued: Journal | None, guarded: UserMessage | Rejected | None = None
    ) -> None:
        """Add a queued turn's message to this turn, and end that one. None: it has ended already."""
        tx = self.tx
        self._seen_steers.add(turn)
        if queued is None or not tx.journal.request.may_be_steered_by(queued.request):
            return
        other = TurnMachine(queued, tx.now)
        if guarded:
            other.message_guarded(guarded)
        elif queued.record.text_hidden:
            other.message_guarded(queued.request.message)
        if not other.is_ending:
            tx.append(queued.request.message, self.snapshot.agent)
            tx.emit("turn.steered", turn=turn, text=other.tx.state.text, by=queued.request.by)
            other.tx.update_state(merged_into=tx.turn)
            other.end(endings.completed())
        tx.change.merged.append(other.tx)
        tx.change.dirty = True

    def blocked(self, reason: Blocked | None) -> None:
        """Tell readers why the turn is not moving, or that it moves again."""
        if reason != self.tx.state.blocked:
            self.tx.update_state(blocked=reason)

    def worker_lost(self) -> None:
        """The last `advance` died or froze. A step that keeps killing workers fails the turn."""
        tx, crashes = self.tx, self.tx.journal.record.crashes
        if crashes and crashes.waiting:
            return
        count = crashes.count + 1 if crashes else 1
        # One death is most likely a deploy or another turn's fault, so nothing waits after it.
        tx.set_crashes(Crashes(count=count, waiting=count > 1))
        if count >= MAX_CRASHES:
            ending = endings.crashed(self.running_tools)
            for call in self._calls_that_advance_runs():
                self.tool_interrupted(call)
            self.end(ending)
        elif count > 1:
            detail = f"{count} workers died while the turn {endings.doing(self.running_tools)}."
            self.blocked(Blocked(reason="retrying", detail=f"{detail} It waits, then tries again."))

    def crash_wait_ended(self) -> None:
        if crashes := self.tx.journal.record.crashes:
            self.tx.set_crashes(crashes.replace(waiting=False))
            self.blocked(None)

    @property
    def running_tools(self) -> list[str]:
        return sorted({call.tool for call in self._calls_that_advance_runs()})

    def _calls_that_advance_runs(self) -> list[Call]:
        snapshot = self.tx.journal.snapshot
        return [call for call in snapshot.runnable() if call.kind != "once"] if snapshot else []

    def cancelled(self, cancel: Cancel, *, writes_lost: bool = False) -> None:
        self.end(endings.cancelled(cancel), writes_lost=writes_lost)

    def end(self, ending: Ending, *, writes_lost: bool = False) -> None:
        """End the turn as soon as its sub-agents have ended. The first ending given is kept.

        `writes_lost`: Redis lacks writes that it acknowledged, so any open call may have run.
        """
        self._end.end(ending, writes_lost=writes_lost)

    # The model

    def agent_loaded(self, agent: AgentProfile) -> None:
        """`agent` is the app's first if a deploy has removed the one that was asked for."""
        tx, snapshot = self.tx, self.snapshot
        self._agent = agent
        self.view.fit(agent.window)
        if agent.name != snapshot.agent:
            tx.update_snapshot(agent=agent.name)
            tx.emit("agent.changed", agent=agent.name, previous=snapshot.agent)
        if agent.has_todos and snapshot.todo_agent != agent.name:
            tx.update_snapshot(todo_agent=agent.name)
        if agent.todos_use_context and not snapshot.todos_use_context:
            tx.update_snapshot(todos_use_context=True)

    def prompt_messages(self) -> list[Message]:
        assert self._agent
        return self._fit.messages(self._agent, self.view)

    def stream_started(self, message_id: str) -> None:
        self.tx.journal.streaming = message_id

    def stream_ended(self, message_id: str, rest: str) -> None:
        """The last of the text goes out with the reply's own write."""
        self.tx.emit("text.delta", message_id=message_id, text=rest, agent=self.snapshot.agent)

    def model_replied(
        self,
        reply: ModelReply,
        message_id: str,
        started_at: datetime,
        retries: Sequence[str] = (),
        review: Review = _UNREVIEWED,
    ) -> None:
        profile = self._agent
        assert profile
        if self._fit.sets_aside(reply, profile, self.view):
            self.tx.discard_stream()
            return
        self._agent = None
        self._replies.take(reply, profile, message_id, started_at, retries, review)

    def model_retrying(self, error: str, attempt: int, delay: float) -> None:
        self.tx.discard_stream()
        # The worker outlived the request. A long outage must not add up unrelated deaths.
        self.tx.set_crashes(None)
        self.tx.emit("model.retrying", error=error, attempt=attempt, delay=delay)
        detail = f"Try {attempt} failed; the next is in {delay:.1f} s. {error}"
        self.blocked(Blocked(reason="retrying", detail=detail))

    def model_failed(self, error: ModelFailure, attempts: int = 1) -> None:
        """The request will not be tried again as it is."""
        assert self._agent
        self.tx.discard_stream()
        if ending := self._fit.model_failed(error, attempts, self._agent, self.view):
            self.end(ending)

    # Compaction

    def compaction_started(self, cause: CompactionCause, tokens: int) -> None:
        self._fit.compaction_started(cause, tokens)

    def summariser_replied(self, key: str, summary: str | None, reply: ModelReply) -> None:
        self._fit.summariser_replied(key, summary, reply)

    def compaction_ended(
        self,
        cause: CompactionCause,
        result: Compacted,
        summary: Summary | None = None,
        *,
        started_at: datetime | None = None,
        retries: list[str] | None = None,
    ) -> None:
        if ending := self._fit.compaction_ended(cause, result, summary, started_at, retries):
            self.end(ending)

    # Tool calls

    def wants_preview(self, call: Call, valid: ValidCall) -> bool:
        return self._gates.wants_preview(call, valid)

    def preview_changed(self, call: Call, found: Preview | None) -> None:
        """The call did not run, since its preview is no longer the one on record."""
        self._previews.changed(call, found)

    def calls_validated(self, validations: Mapping[str, ValidCall | InvalidCall]) -> None:
        before = self.snapshot
        self._validated.update(validations)
        ending = self._gates.apply(validations)
        after = self.snapshot
        new_subagents = len(after.subagent_calls) > len(before.subagent_calls)
        self._has_new_waits |= new_subagents or after.asks_made > before.asks_made
        if ending:
            self.end(ending)

    def tools_starting(self, calls: Sequence[Call]) -> None:
        """Write this before they run, so that an ending can say which may have taken effect."""
        for call in calls:
            if call.kind != "read" and call.stage == "ready":
                self._calls.move(call, "started")

    def tool_returned(
        self, call: Call, result: ToolResult, started_at: datetime, state: JsonObject | None = None
    ) -> None:
        """`state` is the session's, if the tool changed it."""
        self.tx.update_call_record(call.key, started_at=started_at)
        self._change_state(call, state)
        self.tx.update_snapshot(bad_replies=0)
        self._calls.finish(call, result)

    def _change_state(self, call: Call, state: JsonObject | None) -> None:
        if state is None:
            return
        self.tx.update_call_record(call.key, state=state)
        # The gates of the effects that follow may depend on it.
        later = [
            c
            for c in self.snapshot.calls
            if c.stage == "ready" and c.kind in ("idempotent", "once")
        ]
        self._validated -= {each.key for each in later}

    def tool_not_started(self, call: Call) -> None:
        """A signal came just before the tool was to be called, so it passes its gates again."""
        self._calls.move(self._calls.get(call.key), "not started")

    def tool_interrupted(self, call: Call, started_at: datetime | None = None) -> None:
        if started_at:
            self.tx.update_call_record(call.key, started_at=started_at)
        if self._calls.get(call.key).stage == "ready":
            self._calls.move(call, "interrupted")

    def outcome_looked_up(
        self,
        call: Call,
        outcome: Outcome | None,
        result: Any = None,
        state: JsonObject | None = None,
        description: str | None = None,
    ) -> None:
        """With no `outcome`, or one that cannot be trusted, a person is asked."""
        retried_enough = outcome == "retry" and call.past_attempts >= _LOOKUP_RETRIES
        if outcome and (outcome == "happened" or not (call.still_running or retried_enough)):
            self._change_state(call, state if outcome == "happened" else None)
            self._calls.resolve(call, outcome, result, "the tool's lookup")
        else:
            self._calls.ask_for_outcome(call, description)
            self._has_new_waits = True

    def notifications_read(self, found: Mapping[str, Notification]) -> None:
        """`found` has, by a call's key, the notification that it consumes."""
        for call in self.snapshot.calls:
            if not (call.wait and call.wait.event is not None):
                continue
            self._notifications_read.add(call.key)
            if notice := found.get(call.key):
                self.tx.change.notifications.append(notice.id)
                self._calls.finish(call, results.of_outside(notice.data, has_failed=notice.failed))
            elif call.key in self._elapsed:
                self._calls.finish(call, results.elapsed(call.wait))

    def subagent_ended(
        self, call: Call, state: TurnState | None, guarded: ToolResult | None = None
    ) -> None:
        """`state` is None if it never started. `guarded` is its result as the guards passed it."""
        if state:
            # Not `add_usage`: the sub-agent has counted itself against the limits already.
            self.tx.update_state(usage=self.tx.state.usage + state.usage)
        self._calls.finish(
            call, guarded or results.of_subagent(state, for_flow=bool(self.snapshot.is_flow))
        )
