"""One turn's workflow. It does only what an activity cannot safely repeat: it runs `once` tools,
holds asks and timers, and starts sub-agents. The `advance` activity does the rest. Where it can, the
workflow has one `advance` also publish a decision and run a `once` tool: see `activities/combined.py`.

It never changes the snapshot. Signals and outcomes wait in `PendingInputs` for the next `advance`.

Replayed by Temporal: see CONTRIBUTING.md before changing its logic.
"""

import asyncio
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError
from temporalio import workflow
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import (
    ChildWorkflowError,
    WorkflowAlreadyStartedError,
)

from turnkeep.core.asks.models import Ask
from turnkeep.core.asks.pending import next_version
from turnkeep.core.errors import TurnkeepError
from turnkeep.core.turn import actions, protocol
from turnkeep.core.turn.breakpoints import Breakpoints
from turnkeep.core.turn.protocol import (
    AdvanceArgs,
    AdvanceResult,
    AttemptOutcome,
    Cancel,
    PendingInputs,
    Publication,
    RunOnceArgs,
    TurnRef,
)
from turnkeep.core.turn.requests import Request, parse_request
from turnkeep.core.turn.snapshot import Call
from turnkeep.core.turn.state import TurnState
from turnkeep.core.wire import JsonObject
from turnkeep.workflows import commands, once
from turnkeep.workflows.ask_handler import AskHandler
from turnkeep.workflows.state import WorkflowState

_COMBINE_PATCH = "combined-activities"


@workflow.defn(name=protocol.TURN, sandboxed=False)
class TurnWorkflow:
    @workflow.init
    def __init__(self, fields: Any = None) -> None:
        self._id = workflow.info().workflow_id
        self._invalid_request: TurnkeepError | None = None
        try:
            self._request = parse_request(fields)
        except TurnkeepError as error:
            self._invalid_request, self._request = error, Request(session="")
        self._state = self._carried_state(fields) or WorkflowState(
            created_at=self._request.sent_at or workflow.info().workflow_start_time
        )
        self._ask_handler = AskHandler(self._request, self._state, self._turn_ref)
        self._subagents: dict[str, asyncio.Task[None]] = {}
        self._signalling: list[asyncio.Task[None]] = []
        self._ended: TurnState | None = None
        self._activity_running = False
        self._woken = False
        """Run `advance` even with no new inputs, since Redis may have changed."""
        self._continue_as_new = False

    def _carried_state(self, fields: Any) -> WorkflowState | None:
        """The previous run's state. If it is stale, the turn starts again from its baseline."""
        if not isinstance(fields, Mapping) or "carry" not in fields:
            return None
        try:
            state = WorkflowState.model_validate(fields["carry"])
        except ValidationError:
            state = None
        if state and (state.snapshot is None or state.snapshot.follows(self._id, None)):
            return state
        workflow.logger.warning("The turn was handed a stale snapshot, and ignores it.")
        return None

    @workflow.run
    async def run(self, fields: Any = None) -> JsonObject:
        if self._invalid_request:
            return {"status": "failed", "output": None, "error": str(self._invalid_request)}
        handler = asyncio.create_task(self._ask_handler.run())
        turn = asyncio.create_task(self._drive())
        while not (turn.done() or handler.done()):
            try:
                await workflow.wait([turn, handler], return_when=asyncio.FIRST_COMPLETED)
            except asyncio.CancelledError:
                self.cancel({"reason": "Temporal was asked to cancel the workflow."})
        if not turn.done():
            handler.result()
        self._ended = turn.result()
        if self._ended is None:
            request = self._request.without_content() if self._state.snapshot_ref else self._request
            state = self._state.model_dump(mode="json", exclude_none=True)
            workflow.continue_as_new(
                {**request.model_dump(mode="json", exclude_none=True), "carry": state}
            )
        return {"turn": self._id, "session": self._request.session, **self._ended.ended_event()}

    async def _drive(self) -> TurnState | None:
        """Returns None when it is time to continue as new."""
        state, handler = self._state, self._ask_handler
        # A worker of 0.1.0 may have begun this run, and ignored what the last one carried over.
        state.may_combine = state.may_combine and workflow.patched(_COMBINE_PATCH)
        while True:
            handler.turn_publishes = state.may_combine
            await workflow.wait_condition(lambda: handler.idle)
            snapshot, must_publish, ended = state.snapshot, handler.is_left_to_turn, None
            handler.turn_publishes = False
            if must_publish:
                ended = await self._advance_with_decision()
            elif self._may_continue_as_new():
                return None
            elif handler.store_status == "behind" and not state.inputs.cancel:
                await self._stand_by("Redis is behind")
                handler.store_status = "done"
            elif snapshot is None or self._must_advance():
                ended = await self._advance(self._advance_args())
            elif isinstance(action := actions.for_workflow(snapshot), actions.RunOnceTool):
                combines = state.may_combine and not action.call.task_queue
                ended = await self._run_once(
                    action.call, self._advance_args() if combines else None
                )
            elif isinstance(action, actions.Advance):
                ended = await self._advance(self._advance_args())
            else:
                handler.turn_publishes = state.may_combine
                await commands.wait_until(
                    lambda: (
                        handler.is_left_to_turn
                        or self._must_advance()
                        or self._may_continue_as_new()
                    ),
                    None if snapshot.ending else snapshot.wake_at,
                    "A sleep or a timeout" if snapshot.waits else "The duration limit",
                )
            if ended:
                return ended

    def _must_advance(self) -> bool:
        state = self._state
        inputs, snapshot = state.inputs, state.snapshot
        assert snapshot
        overdue = snapshot.deadline and snapshot.deadline <= workflow.now()
        closed = state.asks.closed()
        return bool(
            inputs.version > state.applied_version
            or inputs.once_outcome
            or inputs.ended_subagents
            or self._elapsed_waits()
            or (not snapshot.ending and (inputs.cancel or overdue))
            or any(ask.id in closed for ask in snapshot.asks)
            or state.asks.unmatched
            or self._woken
            or self._ask_handler.store_status != "done"
        )

    def _elapsed_waits(self) -> list[str]:
        snapshot, skipped = self._state.snapshot, self._state.inputs.elapsed or ()
        return [
            wait.call
            for wait in (snapshot.waits if snapshot else ())
            if wait.call in skipped or (wait.until and wait.until <= workflow.now())
        ]

    def _may_continue_as_new(self) -> bool:
        wanted = self._continue_as_new or workflow.info().is_continue_as_new_suggested()
        # Continuing as new would terminate sub-agents, and forget that an event has come.
        return (
            wanted
            and not (self._woken and self._state.snapshot and self._state.snapshot.waits)
            and not self._subagents
            and not self._state.asks.unmatched
            and self._ask_handler.idle
        )

    def _turn_ref(self) -> JsonObject:
        return {
            "turn": self._id,
            "session": self._request.session,
            "snapshot_ref": self._state.snapshot_ref,
        }

    def _advance_args(self) -> AdvanceArgs:
        state = self._state
        state.inputs = state.inputs.replace(
            version=next_version(state.inputs.version, workflow.now())
        )
        inputs = state.inputs.replace(
            closed_asks=state.asks.closed(), elapsed=self._elapsed_waits() or None
        )
        return AdvanceArgs(
            **self._turn_ref(),
            request=self._request if state.snapshot is None else None,
            first_run_id=workflow.info().first_execution_run_id,
            created_at=state.created_at,
            inputs=inputs,
        )

    async def _advance_with_decision(self) -> TurnState | None:
        asks, snapshot = self._state.asks, self._state.snapshot
        assert snapshot
        has_other_inputs = self._must_advance()
        publish, summary = self._ask_handler.to_publish()
        args = self._advance_args()
        asks.published(publish.asks)  # Undone unless the activity says that it did.
        closed = asks.closed()
        args = args.replace(publication=Publication(args=publish, closed_asks=closed))
        if not has_other_inputs and (call := actions.approved_once_call(snapshot, closed)):
            return await self._run_once(call, args, summary)
        return await self._advance(args, summary)

    async def _advance(self, args: AdvanceArgs, summary: str | None = None) -> TurnState | None:
        before = self._state.snapshot
        woken, self._woken = self._woken and before is not None, False
        summary = summary or (f"Go on as {before.agent}" if before else "Start the turn")
        self._activity_running = True
        result = await commands.start_activity(protocol.ADVANCE, args, AdvanceResult, summary)
        self._activity_running = False
        return await self._advanced(args, result, woken=woken)

    async def _advanced(
        self, args: AdvanceArgs, result: AdvanceResult, *, woken: bool = False
    ) -> TurnState | None:
        state, before, snapshot = self._state, self._state.snapshot, result.snapshot
        fresh = snapshot is not None and snapshot.follows(self._id, before)
        if fresh:
            state.snapshot, state.snapshot_ref = snapshot, result.snapshot_ref
        if result.ended:
            return result.ended
        state.may_combine = self._may_combine(result)
        if args.publication and not result.published:
            state.asks.republish(workflow.now())
        if result.skipped == "delayed":
            # A timer, since no signal interrupts Temporal's own start delay.
            await commands.wait_until(
                lambda: state.inputs.cancel or state.inputs.is_due,
                self._request.due_at,
                "A delayed send",
            )
            state.inputs = state.inputs.replace(is_due=True)
        elif result.skipped:
            if result.skipped != protocol.NEWER_INPUTS:
                await self._stand_by(
                    "In the queue" if result.skipped == "queued" else "Redis is behind"
                )
            self._woken = before is not None
        elif not fresh:
            workflow.logger.warning("An activity returned a stale snapshot, which is ignored.")
            await workflow.sleep(1, summary="After a stale checkpoint")
            self._woken = True
        else:
            self._apply_snapshot(args.inputs.version, args.inputs.ended_subagents, republish=woken)
            self._continue_as_new = result.continue_as_new
        return None

    def _may_combine(self, result: AdvanceResult) -> bool:
        """The patch adds two events, so it is left out until there is something to combine."""
        snapshot = result.snapshot
        if not (result.may_combine and snapshot):
            return False
        gains = snapshot.asks or any(call.kind == "once" for call in snapshot.calls)
        return bool(gains) and workflow.patched(_COMBINE_PATCH)

    def _apply_snapshot(self, version: int, ended: list[str], *, republish: bool) -> None:
        """Drop the inputs that `advance` has applied, open new asks and start new sub-agents."""
        state, now = self._state, workflow.now()
        assert state.snapshot
        running = {call.key: call for call in state.snapshot.subagent_calls}
        unread = [
            key for key in state.inputs.ended_subagents if key in running and key not in ended
        ]
        state.inputs = state.inputs.replace(once_outcome=None, ended_subagents=unread)
        state.applied_version = version
        state.asks.sync(state.snapshot.asks, now)
        self._ask_handler.store_status = "done"
        if republish:
            state.asks.republish(now)
        for key, call in running.items():
            if key not in self._subagents and key not in unread:
                self._subagents[key] = asyncio.create_task(self._run_subagent(call))

    async def _stand_by(self, summary: str) -> None:
        """Wait inside an activity's retries, which add nothing to the history."""
        args = TurnRef(**self._turn_ref())
        handle = commands.start_activity(
            protocol.STAND_BY, args, bool, summary, commands.RETRY_SLOWLY
        )
        await workflow.wait_condition(
            lambda: handle.done() or self._woken or bool(self._state.inputs.cancel)
        )
        self._woken = False
        await commands.cancel_and_wait(handle)

    async def _run_once(
        self, call: Call, advance: AdvanceArgs | None, ask_summary: str | None = None
    ) -> TurnState | None:
        """In an `advance` activity with those arguments, or else in an activity of its own."""
        state, summary = self._state, "; ".join(filter(None, [ask_summary, f"Run {call.tool}"]))
        self._activity_running = True
        if advance:
            args = advance.replace(once_attempt=call.attempt_id)
            handle = once.start(protocol.ADVANCE, args, AdvanceResult, summary)
        else:
            alone = RunOnceArgs(**self._turn_ref(), attempt=call.attempt_id)
            handle = once.start(protocol.RUN_ONCE, alone, AttemptOutcome, summary, call.task_queue)
        await once.wait_for(handle, state)
        self._activity_running = False
        applies_approval = bool(advance and advance.publication)
        result = await once.result_of(handle, call, applies_approval=applies_approval)
        if isinstance(result, AttemptOutcome):
            result = AdvanceResult(once_outcome=result)
        if not (outcome := result.once_outcome):
            assert advance
            return await self._advanced(advance, result)
        state.snapshot_ref = result.snapshot_ref or state.snapshot_ref
        if applies_approval and not result.published:
            state.asks.republish(workflow.now())
        await once.pause_if_not_started(outcome, call, state)
        state.inputs = state.inputs.replace(once_outcome=outcome)
        return None

    async def _run_subagent(self, call: Call) -> None:
        state = self._state
        assert call.child
        try:
            child = await workflow.start_child_workflow(
                protocol.TURN,
                call.child.model_dump(mode="json", exclude_none=True),
                id=call.child_id,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                task_timeout=workflow.info().task_timeout,
                static_summary=f"Sub-agent {call.child.agent}",
            )
            await workflow.wait_condition(
                lambda: (
                    child.done()
                    or bool(state.inputs.cancel or (state.snapshot and state.snapshot.ending))
                )
            )
            if not child.done():
                await commands.signal_if_open(
                    call.child_id, protocol.CANCEL, state.inputs.cancel or Cancel()
                )
            await child
        except (ChildWorkflowError, WorkflowAlreadyStartedError):
            pass  # `advance` reads how it ended from Redis, and repairs an ungraceful ending.
        self._ask_handler.subagent_reported(call.child_id, [])
        state.inputs = state.inputs.replace(
            ended_subagents=[*state.inputs.ended_subagents, call.key]
        )
        del self._subagents[call.key]

    def _set_inputs(self, inputs: PendingInputs) -> None:
        self._state.inputs = inputs.replace(version=next_version(inputs.version, workflow.now()))
        self._ask_handler.must_interrupt |= self._activity_running

    def _signal_subagents(self, signal: str, *args: Any) -> None:
        snapshot = self._state.snapshot
        self._signalling = [task for task in self._signalling if not task.done()] + [
            asyncio.create_task(commands.signal_if_open(call.child_id, signal, *args))
            for call in (snapshot.subagent_calls if snapshot else [])
        ]

    @workflow.signal(name=protocol.DECIDE)
    def decide(self, fields: Any = None, *_: Any) -> None:
        self._ask_handler.receive(fields)

    @workflow.signal(name=protocol.CANCEL)
    def cancel(self, fields: Any = None, *_: Any) -> None:
        given = fields if isinstance(fields, Mapping) else {}
        fields_given = {name: given[name] for name in ("by", "reason") if given.get(name)}
        if not self._state.inputs.cancel:
            self._set_inputs(self._state.inputs.replace(cancel=Cancel(**fields_given)))

    @workflow.signal(name=protocol.PAUSE)
    def pause(self, *_: Any) -> None:
        self._set_inputs(self._state.inputs.replace(pauses=self._state.inputs.pauses + 1))
        self._signal_subagents(protocol.PAUSE)

    @workflow.signal(name=protocol.BREAK_ON)
    def break_on(self, places: Any = None, *_: Any) -> None:
        try:
            points = Breakpoints(break_on=places).break_on
        except ValidationError as error:
            workflow.logger.warning("The breakpoints were not changed: %s", error)
        else:
            self._set_inputs(self._state.inputs.replace(break_on=points))
            self._signal_subagents(protocol.BREAK_ON, places)

    @workflow.signal(name=protocol.WAKE)
    def wake(self, *_: Any) -> None:
        self._woken = True

    @workflow.signal(name=protocol.SKIP_WAIT)
    def skip_wait(self, call: Any = None, *_: Any) -> None:
        """For tests: end a call's sleep or timeout now. With no call, a send's delay."""
        inputs = self._state.inputs
        if isinstance(call, str):
            self._state.inputs = inputs.replace(elapsed=[*self._elapsed_waits(), call])
        else:
            self._state.inputs = inputs.replace(is_due=True)

    @workflow.signal(name=protocol.CHILD_ASKS)
    def child_asks(self, sender: str, asks: list[Ask]) -> None:
        snapshot, child = self._state.snapshot, sender.removesuffix(protocol.CHANGES_ONLY)
        if not snapshot or not any(
            call.child_id == child and call.key in self._subagents for call in snapshot.calls
        ):
            return
        if child == sender:
            self._ask_handler.subagent_reported(child, asks)
        # A 0.1.0 worker ignores such a report, and a history that it wrote must replay so.
        elif workflow.patched("subagent-ask-changes"):
            self._ask_handler.subagent_reported_changes(child, asks)

    @workflow.query(name=protocol.STATE)
    def query_state(self) -> JsonObject:
        snapshot = self._state.snapshot
        asks = [] if self._ended else self._ask_handler.asks
        live = "waiting" if asks else "running" if snapshot or self._activity_running else "queued"
        status = self._ended.status if self._ended else live
        return {
            "status": "failed" if self._invalid_request else status,
            "asks": [ask.model_dump(mode="json") for ask in asks],
            "skip_counts": snapshot.skip_counts if snapshot else {},
            "baseline": snapshot and snapshot.baseline.checkpoint,
            "checkpoint": snapshot and snapshot.tip.checkpoint,
        }
