"""Carries out the turn machine's actions, and writes each change before the next action.

The machine decides what the turn does. The driver decides only when to write, and when to return
to the workflow.
"""

from typing import assert_never

from turnkeep.activities.advance.compaction import Compactor
from turnkeep.activities.advance.deployed_code import DeployedCode
from turnkeep.activities.advance.flow_step import step_flow
from turnkeep.activities.advance.lease import Interrupted, TurnLease
from turnkeep.activities.advance.model_call import call_model
from turnkeep.activities.advance.running_tools import RunningTools
from turnkeep.activities.guards import Guards
from turnkeep.activities.scope import Scope
from turnkeep.activities.todos.trigger import TodoTrigger
from turnkeep.activities.tools.call import look_up
from turnkeep.activities.tools.validation import description_of
from turnkeep.agents.app import find_tool
from turnkeep.agents.flows.flow import Flow
from turnkeep.clock import now
from turnkeep.core.errors import InvalidInput, ModelFailure
from turnkeep.core.turn import actions, endings
from turnkeep.core.turn.snapshot import Call
from turnkeep.core.turn.state import Compacted

_STEPS = (actions.CallModel, actions.Compact)


class Driver:
    def __init__(self, lease: TurnLease, inputs_version: int, activity_attempt: int) -> None:
        self._lease = lease
        self._machine = lease.machine
        self._worker = lease.worker
        self._inputs_version = inputs_version
        self._code = DeployedCode(lease, activity_attempt)
        self._tools = RunningTools(lease, self._code, inputs_version)
        self._todos = TodoTrigger(lease.worker, lease.claim.session)
        self._interrupted = False

    async def run(self) -> None:
        """Until the turn has ended, needs its workflow, or has new inputs waiting there."""
        try:
            while await self._iterate():
                pass
            snapshot = self._lease.claim.snapshot
            if snapshot and not snapshot.ending and (snapshot.asks or snapshot.subagent_calls):
                # The next model call may be days away.
                self._todos.request_pass(snapshot)
            self._tools.cancel()
            await self._todos.wait()
        finally:
            self._todos.cancel()
            self._tools.cancel()

    async def _iterate(self) -> bool:
        """False when it is time to return to the workflow."""
        machine = self._machine
        machine.tick(now())
        action, returning = machine.next_action(), self._must_return()
        # Validating has no effect outside, so its outcome can share the next write.
        if isinstance(action, actions.ValidateCalls) and not (
            self._interrupted or self._has_new_inputs()
        ):
            await self._validate(action.calls)
            return True
        to_run = action.calls if isinstance(action, actions.RunTools) and not returning else []
        machine.tools_starting(to_run)
        if machine.tx.change.dirty:
            # The write also reads what others have changed, so the machine is asked again.
            await self._lease.write()
        elif isinstance(action, actions.ReadNotifications):
            # Even when about to return: nothing wakes a turn for an event that is already stored.
            await self._read_notifications(action.calls)
        elif new := self._tools.not_started(to_run):
            if await self._may_start_step():
                self._tools.start(new)
        elif self._tools.any_running and not machine.snapshot.ending:
            self._interrupted |= not await self._tools.collect()
        elif returning or isinstance(action, actions.WorkflowAction):
            return False
        elif not isinstance(action, _STEPS) or await self._may_start_step():
            try:
                await self._carry_out(action)
            except Interrupted:
                self._interrupted = True
        return True

    async def _may_start_step(self) -> bool:
        """Waits behind other turns' steps, so a pause or a shutdown may come meanwhile."""
        if not await self._lease.wait_for_share():
            self._interrupted = True
        return not self._must_return()

    def _has_new_inputs(self) -> bool:
        return self._lease.claim.inputs_version > self._inputs_version

    def _must_return(self) -> bool:
        return (
            self._interrupted
            or self._has_new_inputs()
            or self._worker.stopping.is_set()
            or len(self._lease.steps) >= self._worker.tuning.steps_per_activity
        )

    async def _carry_out(self, action: actions.ActivityAction) -> None:
        lease, machine = self._lease, self._machine
        match action:
            case actions.LoadAgent(name):
                try:
                    machine.agent_loaded(await self._code.profile(name))
                except (InvalidInput, ModelFailure) as error:
                    machine.end(endings.failed(error))
            case actions.Steer(turn):
                await self._steer(turn)
            case actions.CallModel() if isinstance(self._code.agent, Flow):
                await step_flow(lease, self._code.agent)
            case actions.Compact(_, cause) if isinstance(self._code.agent, Flow):
                reason = "The session's agent is a flow, which has no prompt to shorten."
                machine.compaction_ended(cause, Compacted(status="noop", reason=reason))
            case actions.Compact(_, cause):
                self._todos.request_pass(machine.snapshot)
                await Compactor(lease, self._code.agent, self._code.caller, cause).run()
            case actions.CallModel():
                self._todos.request_pass(machine.snapshot)
                await call_model(lease, self._code.agent, self._code.caller)
            case actions.LookUpOutcome(call):
                await self._look_up(call)
            case actions.ValidateCalls() | actions.RunTools() | actions.ReadNotifications():
                raise AssertionError(f"`_iterate` carries out {action}")
            case _:
                assert_never(action)

    async def _validate(self, calls: list[Call]) -> None:
        try:
            validations = await self._code.validate(calls)
            validations |= await self._code.previewed(calls, validations)
        except InvalidInput as error:
            self._machine.end(endings.failed(error))
            return
        except Interrupted:
            self._interrupted = True
            return
        if any(found.kind == "delegate" for found in validations.values()):
            await self._worker.backend.store.journals.refresh(self._lease.claim)
        # A pause that has arrived meanwhile must be applied before these calls pass their gates.
        if not self._has_new_inputs():
            self._machine.calls_validated(validations)

    async def _read_notifications(self, calls: list[Call]) -> None:
        lease, waits = self._lease, [call.wait for call in calls if call.wait]
        found = await self._worker.backend.store.notifications.matching(lease.claim.session, waits)
        for call in calls:
            if notice := found.get(call.key):
                data = await Guards(lease.scope(call.agent, call)).given_result(
                    call.tool, notice.data, is_message=bool(call.wait and call.wait.is_client_tool)
                )
                found[call.key] = notice.replace(data=data)
        self._machine.notifications_read(found)

    async def _steer(self, turn: str) -> None:
        lease, guarded = self._lease, None
        queued = (await self._worker.backend.store.journals.read(lease.claim.session, turn)).journal
        if queued and lease.journal.request.may_be_steered_by(queued.request):
            agent, state = self._machine.snapshot.agent, lease.journal.session_state
            guards = Guards(Scope(self._worker, queued.request, turn, agent, state))
            if guards.on("message"):
                guarded = await lease.run(guards.message(queued.request.message))
        self._machine.steered(turn, queued, guarded)

    async def _look_up(self, call: Call) -> None:
        tool = find_tool(self._worker.app, call.agent, call.tool)
        found, state = await look_up(
            self._lease.scope(call.agent, call),
            tool,
            self._lease.journal.call_records[call.key].validated,
        )
        outcome, result = (found.outcome, found.result) if found else (None, None)
        description = description_of(tool) if tool else None
        self._machine.outcome_looked_up(call, outcome, result, state, description)
