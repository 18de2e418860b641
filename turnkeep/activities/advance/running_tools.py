"""The `read` and `idempotent` tools that one `advance` activity is running."""

import asyncio
from collections.abc import Sequence
from datetime import datetime

from turnkeep.activities import workspace
from turnkeep.activities.advance.deployed_code import DeployedCode
from turnkeep.activities.advance.lease import TurnLease
from turnkeep.activities.signals import Signalled
from turnkeep.activities.tools import execute
from turnkeep.activities.tools.call import run_call
from turnkeep.activities.tools.preview import PreviewChanged, look_again
from turnkeep.activities.tools.secrets import secrets_for
from turnkeep.clock import now
from turnkeep.core.messages import ToolResult
from turnkeep.core.turn import protocol
from turnkeep.core.turn.snapshot import Call
from turnkeep.core.wire import JsonObject

_Returned = tuple[ToolResult, JsonObject | None]


class RunningTools:
    def __init__(self, lease: TurnLease, code: DeployedCode, inputs_version: int) -> None:
        self._lease = lease
        self._code = code
        self._inputs_version = inputs_version
        self._tasks: dict[asyncio.Task[_Returned], tuple[Call, datetime]] = {}

    @property
    def any_running(self) -> bool:
        return bool(self._tasks)

    def not_started(self, calls: Sequence[Call]) -> list[Call]:
        running = {call.key for call, _ in self._tasks.values()}
        return [call for call in calls if call.key not in running]

    def start(self, calls: Sequence[Call]) -> None:
        for call in calls:
            self._tasks[asyncio.create_task(self._run(call))] = call, now()

    async def _run(self, call: Call) -> _Returned:
        lease = self._lease
        tool, validated = self._code.validated[call.key]
        scope = lease.scope(call.agent, call)
        secrets = await secrets_for(scope, validated)
        tracking = workspace.tracking(lease.worker, lease.journal, call)

        def stop_timeout() -> None:
            if not timeout.expired():
                timeout.reschedule(None)

        try:
            async with tracking:
                record = lease.machine.tx.call_record(call.key)
                await look_again(scope, tool, validated, record, lease.claim, self._inputs_version)
                async with asyncio.timeout(tool.timeout) as timeout:
                    return await run_call(scope, tool, validated, secrets, stop_timeout)
        except TimeoutError:
            return execute.timed_out(tool), None

    async def collect(self) -> bool:
        """Wait for a result, and report it. False if a signal or the deadline interrupted them."""
        machine = self._lease.machine
        any_returned = await self._lease.wait(self._tasks)
        effects = [task for task, (call, _) in self._tasks.items() if call.kind != "read"]
        if not any_returned and effects:
            await asyncio.wait(effects, timeout=protocol.CANCEL_GRACE_SECONDS)
            machine.set_time(now())
        signalled = False
        for task, (call, started) in list(self._tasks.items()):
            if task.done() and isinstance(changed := task.exception(), PreviewChanged):
                machine.preview_changed(call, changed.found)
            elif task.done() and isinstance(task.exception(), Signalled):
                machine.tool_not_started(call)
                signalled = True
            elif task.done():
                result, state = task.result()
                machine.tool_returned(call, result, started, state)
            elif not any_returned:
                task.cancel()
                machine.tool_interrupted(call, started)
            else:
                continue
            del self._tasks[task]
        return any_returned and not signalled

    def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()
