"""Stands where Temporal's server would: it runs the real workflow, and schedules its activities.

`Conductor` is what the client calls, and `WorkflowApi` is what the workflow calls.
"""

import asyncio
import logging
import traceback
import uuid
from contextvars import Context, ContextVar
from types import SimpleNamespace

from temporalio.client import WorkflowExecutionStatus as Status
from temporalio.exceptions import (
    ActivityError,
    ApplicationError,
    ChildWorkflowError,
    TimeoutType,
    WorkflowAlreadyStartedError,
)
from temporalio.exceptions import TimeoutError as ActivityTimeout

from tests.simulation import clock
from tests.simulation.faults import LostError, Process
from turnkeep.activities import heartbeats
from turnkeep.activities.asks.check_edit import check_edit
from turnkeep.activities.asks.publish import publish
from turnkeep.activities.combined import advance_combined
from turnkeep.activities.stand_by import stand_by
from turnkeep.activities.tools.once import run_once
from turnkeep.core.errors import Unavailable
from turnkeep.core.turn import protocol
from turnkeep.core.wire import Wire
from turnkeep.store.journals import Fenced
from turnkeep.workflows.turn import TurnWorkflow


async def _run_once(engine, args, _number):
    return (await run_once(engine, args))[0]


ACTIVITIES = {
    protocol.ADVANCE: advance_combined,
    protocol.CHECK_EDIT: check_edit,
    protocol.RUN_ONCE: _run_once,
    protocol.PUBLISH: publish,
    protocol.STAND_BY: lambda engine, args, _: stand_by(engine, args),
}
EXPECTED = (LostError, Fenced, Unavailable, ApplicationError)

_run = ContextVar("run")


class _Renew(BaseException):
    pass


class _Heartbeat:
    """What Temporal keeps of an activity's heartbeats, until the activity is over."""

    def __init__(self, faults):
        self._faults, self._details, self._is_over = faults, [], False

    def catch_up(self):
        pass

    async def record(self, progress):
        await self._faults.travel()
        if self._is_over:
            raise Unavailable("The activity has timed out.")
        self._details = [progress.model_dump(mode="json")]

    def close(self, error=None):
        """Returns the cause that the workflow is given."""
        self._is_over = True
        if not isinstance(error, LostError):
            return error
        return ActivityTimeout(
            "It timed out.", type=TimeoutType.HEARTBEAT, last_heartbeat_details=self._details
        )


class Run:
    """One run of a workflow. Once it is over, none of its code goes on."""

    def __init__(self, execution, fields):
        self.execution, self.live, self.fields = execution, True, fields
        self.context = Context()
        self.context.run(_run.set, self)
        self.workflow = self.context.run(TurnWorkflow, fields)


class Execution:
    def __init__(self, conductor, id_, fields, parent):
        self.conductor, self.id, self.parent = conductor, id_, parent
        self.run_id, self.status, self.started = f"run-{id_}", Status.RUNNING, clock.now()
        self.raw_description = SimpleNamespace(
            workflow_execution_info=SimpleNamespace(first_run_id=self.run_id),
            pending_activities=[],
            HasField=lambda _: False,
        )
        self.closed = asyncio.Event()
        self.first = self.begin(fields)

    def begin(self, fields):
        self.run = run = Run(self, fields)
        self._task = asyncio.create_task(self._host(run), context=run.context.copy())
        return run

    async def _host(self, run):
        trace = self.conductor.trace
        try:
            trace.returned[self.id] = await run.workflow.run(run.fields)
        except _Renew as renewal:
            run.live = False
            self.begin(renewal.args[0])
        except Exception:
            trace.errors.append(traceback.format_exc())
            self.close(Status.FAILED)
        else:
            self.close(Status.COMPLETED)

    def close(self, status):
        if self.status == Status.RUNNING:
            self.status, self.run.live = status, False
            self.closed.set()
            for child in self.conductor.executions.values():
                if child.parent is self:
                    child.close(Status.TERMINATED)


class Conductor:
    def __init__(self, faults, trace, new_engine):
        self.faults, self.trace, self._new_engine = faults, trace, new_engine
        self.executions = {}
        self.conditions = []

    def check_conditions(self):
        self.conditions = [c for c in self.conditions if c[0].live and not c[2].done()]
        met = [future for run, holds, future in self.conditions if run.context.run(holds)]
        for future in met:
            future.set_result(None)
        return bool(met)

    def launch(self, turn, fields, parent=None):
        if turn in self.executions:
            return None
        self.executions[turn] = Execution(self, turn, fields, parent)
        return self.executions[turn]

    def spawn(self, name, work, attempt=None):
        """A process whose unexpected error counts against the run, whoever waits for it."""
        started = Process(name, work, attempt)
        started.task.add_done_callback(self._note_error)
        return started

    def _note_error(self, task):
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, EXPECTED):
            self.trace.errors.append("".join(traceback.format_exception(error)))

    async def schedule(self, run, name, args, retry):
        beat = _Heartbeat(self.faults)

        async def beating(engine, number):
            heartbeats._current.set(beat)
            copy = type(args).model_validate_json(args.model_dump_json())
            return await ACTIVITIES[name](engine, copy, number)

        def deliver(number):
            work = beating(self._new_engine(), number)
            return self.spawn(
                name, work, getattr(args, "attempt", getattr(args, "once_attempt", None))
            )

        delay, number = retry.initial_interval, 0
        while True:
            number += 1
            await self.faults.travel()
            if not run.live:
                await clock.forever()
            if self.faults.draw("delivery"):
                self.faults.later(lambda number=number: deliver(number))
            try:
                result = await deliver(number).outcome()
            except Exception as error:
                if number == retry.maximum_attempts:
                    raise _failure(ActivityError) from beat.close(error)
            else:
                beat.close()
                await self.faults.travel()
                return result
            await asyncio.sleep(delay.total_seconds())
            delay = min(delay * 2, retry.maximum_interval)

    async def identity(self):
        return "simulated"

    async def start(self, turn, request, _task_queue):
        await self.faults.travel()
        execution = self.launch(turn, request.model_dump(mode="json", exclude_defaults=True))
        return execution and execution.run_id

    async def describe(self, turn):
        await self.faults.travel()
        return self.executions.get(turn)

    async def request_of(self, execution):
        return execution.first.workflow._request

    async def signal(self, turn, name, *args):
        execution = await self.describe(turn)
        if not (execution and execution.run.live):
            return False
        plain = [arg.model_dump(mode="json") if isinstance(arg, Wire) else arg for arg in args]
        execution.run.context.run(getattr(execution.run.workflow, name), *plain)
        return True

    async def terminate(self, turn, _reason):
        if execution := await self.describe(turn):
            execution.close(Status.TERMINATED)


def _failure(kind):
    error = kind.__new__(kind)
    Exception.__init__(error, "It did not complete.")
    return error


class WorkflowApi:
    """The part of `temporalio.workflow` that the workflow uses."""

    logger = logging.getLogger("simulation")
    now = staticmethod(clock.now)
    uuid4 = staticmethod(uuid.uuid4)
    wait = staticmethod(asyncio.wait)

    def patched(self, _name):
        return True

    def info(self):
        execution = _run.get().execution
        return SimpleNamespace(
            workflow_id=execution.id,
            first_execution_run_id=execution.run_id,
            workflow_start_time=execution.started,
            task_timeout=None,
            is_continue_as_new_suggested=lambda: False,
        )

    async def sleep(self, seconds, **_):
        await asyncio.sleep(seconds)
        await self.wait_condition(lambda: True)

    async def wait_condition(self, holds, timeout=None, **_):
        run, future = _run.get(), asyncio.get_running_loop().create_future()
        run.execution.conductor.conditions.append((run, holds, future))
        async with asyncio.timeout(timeout and timeout.total_seconds()):
            await future

    def start_activity(self, name, args, *, retry_policy, **_):
        run = _run.get()
        return asyncio.create_task(run.execution.conductor.schedule(run, name, args, retry_policy))

    async def start_child_workflow(self, _name, fields, **options):
        await self.wait_condition(lambda: True)
        parent = _run.get().execution
        if not (child := parent.conductor.launch(options["id"], fields, parent)):
            raise _failure(WorkflowAlreadyStartedError)

        async def result():
            await child.closed.wait()
            if child.status != Status.COMPLETED and parent.run.live:
                raise _failure(ChildWorkflowError)

        return asyncio.create_task(result())

    def get_external_workflow_handle(self, turn):
        run = _run.get()

        async def signal(name, args):
            if run.live:
                await run.execution.conductor.signal(turn, name, *args)

        return SimpleNamespace(signal=signal)

    def continue_as_new(self, fields):
        raise _Renew(fields)
