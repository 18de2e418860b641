"""Runs the turn machine through every step that is safe to repeat, writing each as it ends."""

import asyncio
from collections.abc import Sequence
from datetime import datetime

from turnkeep.activities import compacting, tooling, workspace
from turnkeep.activities.engine import NotDeployed, context_for
from turnkeep.activities.modelling import model_step
from turnkeep.activities.nudging import Nudger
from turnkeep.activities.seat import Interrupted, Seat
from turnkeep.agents.agent import Agent
from turnkeep.agents.tools import Tool
from turnkeep.client.backend import now
from turnkeep.core import protocol
from turnkeep.core.asks import Checked
from turnkeep.core.batch import Plan, Refusal
from turnkeep.core.chain import last_reply
from turnkeep.core.errors import InvalidInput, Unavailable
from turnkeep.core.ledger import Ledger
from turnkeep.core.machine import CallModel, Compact, Inspect, LookUp, Run, failed
from turnkeep.core.messages import ToolResult
from turnkeep.core.snapshot import Call, Note
from turnkeep.core.state import Blocked

# A lookup that keeps answering "retry" is not trusted further.
_RETRIES = 3


class Driver:
    def __init__(self, seat: Seat, serial: int, attempt: int) -> None:
        self._seat = seat
        self._machine = seat.machine
        self._engine = seat.engine
        self._app = seat.engine.app
        self._serial = serial
        self._nudger = Nudger(seat.engine, seat.claim.session)
        self._patient = attempt < seat.engine.tuning.deploy_tries
        self._checked: dict[str, tuple[Tool, Checked]] = {}
        self._flying: dict[asyncio.Task[ToolResult], tuple[Call, datetime]] = {}

    async def run(self) -> None:
        """Until the turn ends, needs its workflow, or has news waiting there."""
        try:
            await self._run()
            snapshot = self._seat.claim.snapshot
            if snapshot and not snapshot.stop and (snapshot.asks or snapshot.children):
                # The next model call may be days away.
                self._nudger.check(snapshot)
            for task in self._flying:
                task.cancel()
            await self._nudger.gather()
        finally:
            self._nudger.abandon()
            for task in self._flying:
                task.cancel()

    async def _run(self) -> None:
        seat, machine = self._seat, self._machine
        interrupted = False
        while True:
            seat.ledger.now = now()
            action = machine.next()
            leaving = interrupted or self._should_leave()
            # A pause that is on its way must be heard before a call is let through.
            if isinstance(action, Inspect) and seat.claim.serial <= self._serial:
                if not await self._equip(*(call.agent for call in action.calls)):
                    continue
                plans = {call.key: await self._inspect(call) for call in action.calls}
                if any(plan.mode == "delegate" for plan in plans.values()):
                    await self._engine.backend.store.journals.refresh(seat.claim)
                if seat.claim.serial <= self._serial:
                    machine.inspected(plans)
                continue
            if isinstance(action, Run) and not leaving:
                for call in action.calls:
                    machine.started(call)
            if seat.ledger.change.dirty:
                # The write may bring news, so the machine is asked again after it.
                await seat.write()
            elif isinstance(action, Run) and not leaving and self._launch(action.calls):
                continue
            elif self._flying and not machine.snapshot.stop:
                interrupted = not await self._land()
            elif action is None or leaving:
                return
            elif isinstance(action, LookUp):
                await self._look_up(action.call)
            elif isinstance(action, CallModel) and not await self._equip(action.agent):
                continue
            elif isinstance(action, CallModel | Compact):
                try:
                    await self._use_model(action)
                except Interrupted:
                    interrupted = True

    async def _equip(self, *names: str) -> bool:
        """Ask these agents' toolsets for their tools. False if the machine must be asked again."""
        seat, app = self._seat, self._engine.app
        agents = {app.agents.get(name, app.first) for name in names}
        if not (wanting := [agent for agent in agents if agent.toolsets]):
            return True
        try:
            for agent in wanting:
                app = await seat.finish(self._engine.equipment.equip(app, agent.name))
        except InvalidInput as error:
            self._machine.stop(failed(error))
            return False
        except Interrupted:
            raise Unavailable("The turn was stopped while it waited for a toolset.") from None
        except Unavailable as error:
            # Temporal tries the activity again.
            await self._say_blocked(Blocked(reason="retrying", detail=str(error)))
            raise
        self._app = app
        return not await self._say_blocked(None)

    async def _say_blocked(self, blocked: Blocked | None) -> bool:
        if changed := self._seat.journal.record.state.blocked != blocked:
            self._seat.ledger.say(blocked=blocked)
            await self._seat.write()
        return changed

    async def _use_model(self, action: CallModel | Compact) -> None:
        seat, agent = self._seat, self._agent(action.agent)
        if isinstance(action, CallModel):
            if agent.todos and self._machine.snapshot.keeper != agent.name:
                seat.ledger.set(keeper=agent.name)
            # Only `keeper` may be unwritten here, so the chain has all that the snapshot names.
            self._nudger.check(self._machine.snapshot)
        if isinstance(action, Compact):
            await compacting.Compactor(seat, agent, action.cause).run()
        elif await self._absorb_steer():
            return
        elif compacting.is_due(seat, agent):
            await compacting.Compactor(seat, agent, "auto").run()
        else:
            await model_step(seat, agent)

    def _should_leave(self) -> bool:
        seat = self._seat
        return (
            seat.claim.serial > self._serial
            or self._engine.stopping.is_set()
            or len(seat.steps) >= self._engine.tuning.steps_per_activity
        )

    def _agent(self, name: str) -> Agent:
        app = self._app
        if name not in app.agents and self._patient:
            raise NotDeployed(f"This worker has no agent {name!r}. Looking for one that has.")
        if name not in app.agents:
            self._seat.ledger.set(agent=app.first.name)
            self._seat.ledger.emit("agent.changed", agent=app.first.name, previous=name)
        return app.agents.get(name, app.first)

    async def _inspect(self, call: Call) -> Plan | Refusal:
        seat, app = self._seat, self._app
        tool = tooling.find(app, call.agent, call.tool)
        if tool is None:
            if call.mode and self._patient:
                raise NotDeployed(
                    f"This worker has no tool {call.tool!r}. Looking for one that has."
                )
            return tooling.no_such_tool(app, call)
        if known := seat.journal.notes.get(call.key, Note()).checked:
            plan = await tooling.plan(app, tool, known.input)
        else:
            reply = last_reply([*seat.view.links, *seat.ledger.change.links])
            assert reply
            plan = await tooling.plan(app, tool, reply[1][call.position].args)
        if isinstance(plan, Plan):
            self._checked[call.key] = tool, plan.checked
        return plan

    def _launch(self, calls: Sequence[Call]) -> bool:
        flying = {call.key for call, _ in self._flying.values()}
        new = [call for call in calls if call.key not in flying]
        for call in new:
            self._flying[asyncio.create_task(self._execute(call))] = call, now()
        return bool(new)

    async def _execute(self, call: Call) -> ToolResult:
        tool, checked = self._checked[call.key]
        ctx = context_for(self._seat.journal, call.agent, call)
        tracking = workspace.tracking(self._engine, self._seat.journal, call)
        try:
            async with tracking, asyncio.timeout(tool.timeout):
                return await tooling.execute(tool, ctx, checked)
        except TimeoutError:
            return tooling.timed_out(tool)

    async def _land(self) -> bool:
        """Take in the calls that have finished. False if the rest were cut short."""
        seat = self._seat
        in_time = await seat.wait(self._flying)
        effects = [task for task, (call, _) in self._flying.items() if call.mode != "read"]
        if not in_time and effects:
            await asyncio.wait(effects, timeout=protocol.CANCEL_GRACE_SECONDS)
            seat.ledger.now = now()
        for task, (call, started) in list(self._flying.items()):
            if task.done():
                self._machine.ran(call, task.result(), started)
            elif not in_time:
                task.cancel()
                self._machine.batch.update(call, stage="running")
            else:
                continue
            del self._flying[task]
        return in_time

    async def _look_up(self, call: Call) -> None:
        seat = self._seat
        found = await tooling.look_up(
            tooling.find(self._engine.app, call.agent, call.tool),
            context_for(seat.journal, call.agent, call),
            seat.journal.notes[call.key].checked,
        )
        doubtful = call.lingers or (found and found.outcome == "retry" and call.tries >= _RETRIES)
        if found and (found.outcome == "happened" or not doubtful):
            self._machine.batch.resolve(call, found.outcome, found.result, "the tool's lookup")
        else:
            self._machine.not_looked_up(call)

    async def _absorb_steer(self) -> bool:
        seat = self._seat
        # A new message would move the cut, and the summaries so far would be wasted.
        if not seat.claim.steers or self._machine.snapshot.compacting:
            return False
        turn = seat.claim.steers.pop(0)
        other = await self._engine.backend.store.journals.read(seat.claim.session, turn)
        if other.journal:
            self._machine.steer(Ledger(other.journal, now()))
        return True
