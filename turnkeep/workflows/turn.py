"""One turn. The workflow holds the snapshot and does only what an activity cannot safely repeat:
it runs `once` tools, holds asks, and starts sub-agents. `advance` does the rest.

What it learns meanwhile goes into the mail, which the next `advance` applies.
"""

import asyncio
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from pydantic import ValidationError
from temporalio import workflow
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import (
    ActivityError,
    ChildWorkflowError,
    TimeoutType,
    WorkflowAlreadyStartedError,
)

from turnkeep.core import protocol, results
from turnkeep.core.asks import Ask
from turnkeep.core.desk import stamp
from turnkeep.core.errors import TurnkeepError
from turnkeep.core.protocol import Address, Advance, Cancel, Progress, RunOnce, Tried
from turnkeep.core.requests import Breakpoints, Request, parse_request
from turnkeep.core.snapshot import Call
from turnkeep.core.state import TurnState
from turnkeep.core.wire import JsonObject, clip
from turnkeep.workflows import calls
from turnkeep.workflows.carry import Carry
from turnkeep.workflows.clerk import Clerk


@workflow.defn(name=protocol.TURN, sandboxed=False)
class TurnWorkflow:
    @workflow.init
    def __init__(self, fields: Any = None) -> None:
        self._id = workflow.info().workflow_id
        self._refusal: TurnkeepError | None = None
        try:
            self._request = parse_request(fields)
        except TurnkeepError as error:
            self._refusal, self._request = error, Request(session="")
        self._carry = self._resumed(fields) or Carry(
            created_at=self._request.sent_at or workflow.info().workflow_start_time
        )
        self._clerk = Clerk(self._request, self._carry, self._address)
        self._children: dict[str, asyncio.Task[None]] = {}
        self._relays: list[asyncio.Task[None]] = []
        self._ended: TurnState | None = None
        self._busy = False
        self._woken = False
        self._renew = False

    def _resumed(self, fields: Any) -> Carry | None:
        """The state of the run before, unless it is stale: then the turn starts from its baseline."""
        if not isinstance(fields, Mapping) or "carry" not in fields:
            return None
        try:
            carry = Carry.model_validate(fields["carry"])
        except ValidationError:
            carry = None
        if carry and (carry.snapshot is None or carry.snapshot.follows(self._id, None)):
            return carry
        workflow.logger.warning("The turn was handed a stale checkpoint, and ignores it.")
        return None

    @workflow.run
    async def run(self, fields: Any = None) -> JsonObject:
        if self._refusal:
            return {"status": "failed", "output": None, "error": str(self._refusal)}
        clerk, turn = asyncio.create_task(self._clerk.work()), asyncio.create_task(self._drive())
        while not (turn.done() or clerk.done()):
            try:
                await workflow.wait([turn, clerk], return_when=asyncio.FIRST_COMPLETED)
            except asyncio.CancelledError:
                self.cancel({"reason": "Temporal was asked to cancel the workflow."})
        if not turn.done():
            clerk.result()
        self._ended = turn.result()
        if self._ended is None:
            request = self._request.bare() if self._carry.mark else self._request
            carry = self._carry.model_dump(mode="json", exclude_none=True)
            workflow.continue_as_new({**request.model_dump(mode="json"), "carry": carry})
        return {"turn": self._id, "session": self._request.session, **self._ended.ending()}

    async def _drive(self) -> TurnState | None:
        """Returns None when it is time to continue as new."""
        carry, clerk = self._carry, self._clerk
        while True:
            await workflow.wait_condition(lambda: clerk.idle)
            snapshot = carry.snapshot
            if self._may_renew():
                return None
            if clerk.store == "behind" and not carry.mail.cancel:
                await self._stand_by("Redis is behind")
                clerk.store = "done"
            elif snapshot is None or self._has_news():
                if ended := await self._advance():
                    return ended
            elif call := snapshot.next_once():
                await self._run_once(call)
            elif snapshot.can_advance():
                if ended := await self._advance():
                    return ended
            else:
                await calls.until(
                    lambda: self._has_news() or self._may_renew(),
                    None if snapshot.stop else snapshot.deadline,
                    "The duration limit",
                )

    def _has_news(self) -> bool:
        carry = self._carry
        mail, snapshot = carry.mail, carry.snapshot
        assert snapshot
        overdue = snapshot.deadline and snapshot.deadline <= workflow.now()
        rulings = carry.desk.rulings()
        return bool(
            mail.serial > carry.delivered
            or mail.tried
            or mail.children
            or (not snapshot.stop and (mail.cancel or overdue))
            or any(ask.id in rulings for ask in snapshot.asks)
            or carry.desk.strays
            or self._woken
            or self._clerk.store != "done"
        )

    def _may_renew(self) -> bool:
        wanted = self._renew or workflow.info().is_continue_as_new_suggested()
        # Continuing as new would terminate sub-agents.
        return wanted and not self._children and not self._carry.desk.strays and self._clerk.idle

    def _address(self) -> JsonObject:
        return {"turn": self._id, "session": self._request.session, "mark": self._carry.mark}

    async def _advance(self) -> TurnState | None:
        carry, before = self._carry, self._carry.snapshot
        carry.mail = carry.mail.but(serial=stamp(carry.mail.serial, workflow.now()))
        mail = carry.mail.but(rulings=carry.desk.rulings())
        args = Advance(
            **self._address(),
            request=self._request if before is None else None,
            origin=workflow.info().first_execution_run_id,
            created_at=carry.created_at,
            mail=mail,
        )
        woken, self._woken = self._woken and before is not None, False
        summary = f"Go on as {before.agent}" if before else "Start the turn"
        self._busy = True
        progress = await calls.start(protocol.ADVANCE, args, Progress, summary)
        self._busy = False
        snapshot = progress.snapshot
        fresh = snapshot is not None and snapshot.follows(self._id, before)
        if fresh:
            carry.snapshot, carry.mark = snapshot, progress.mark
        if progress.ended:
            return progress.ended
        if progress.hold:
            if progress.hold != "mail":
                await self._stand_by(
                    "In the queue" if progress.hold == "queued" else "Redis is behind"
                )
            self._woken = before is not None
        elif not fresh:
            workflow.logger.warning("An activity returned a stale checkpoint, which is ignored.")
            await workflow.sleep(1, summary="After a stale checkpoint")
            self._woken = True
        else:
            self._adopt(mail.serial, mail.children, republish=woken)
            self._renew = progress.renew
        return None

    def _adopt(self, serial: int, children: list[str], *, republish: bool) -> None:
        carry, now = self._carry, workflow.now()
        assert carry.snapshot
        running = {call.key: call for call in carry.snapshot.children}
        unread = [key for key in carry.mail.children if key in running and key not in children]
        carry.mail, carry.delivered = carry.mail.but(tried=None, children=unread), serial
        carry.desk.hold(carry.snapshot.asks, now)
        self._clerk.store = "done"
        if republish:
            carry.desk.republish(now)
        for key, call in running.items():
            if key not in self._children and key not in unread:
                self._children[key] = asyncio.create_task(self._run_child(call))

    async def _stand_by(self, summary: str) -> None:
        """Wait inside an activity's retries, which add nothing to the history."""
        address = Address(**self._address())
        handle = calls.start(protocol.STAND_BY, address, bool, summary, calls.SLOWLY)
        await workflow.wait_condition(
            lambda: handle.done() or self._woken or bool(self._carry.mail.cancel)
        )
        self._woken = False
        await calls.abandon(handle)

    async def _run_once(self, call: Call) -> None:
        args = RunOnce(**self._address(), attempt=call.attempt)
        summary = f"Run {call.tool}"
        handle = calls.start(protocol.RUN_ONCE, args, Tried, summary, calls.ONCE, call.task_queue)
        self._busy = True
        await workflow.wait_condition(lambda: handle.done() or bool(self._carry.mail.cancel))
        grace = workflow.now() + timedelta(seconds=protocol.CANCEL_GRACE_SECONDS)
        await calls.until(handle.done, grace, "Letting the tool finish")
        self._busy = False
        tried = Tried(attempt=call.attempt, outcome="lost", detail=results.CUT_OFF)
        if not handle.done():
            await calls.abandon(handle)
            tried = tried.but(detail="The tool was still running when the turn was cancelled.")
        elif not isinstance(error := handle.exception(), ActivityError):
            tried = handle.result()
        elif getattr(error.cause, "type", None) == TimeoutType.SCHEDULE_TO_START:
            tried = tried.but(outcome="not_started", detail=None)
        if tried.outcome == "not_started" and tried.detail:
            pause = workflow.now() + timedelta(seconds=min(0.25 * 2 ** min(call.tries, 8), 30))
            await calls.until(lambda: self._carry.mail.cancel, pause, clip(tried.detail, 150))
        self._carry.mail = self._carry.mail.but(tried=tried)

    async def _run_child(self, call: Call) -> None:
        carry = self._carry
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
                    or bool(carry.mail.cancel or (carry.snapshot and carry.snapshot.stop))
                )
            )
            if not child.done():
                await calls.tell(call.child_id, protocol.CANCEL, carry.mail.cancel or Cancel())
            await child
        except (ChildWorkflowError, WorkflowAlreadyStartedError):
            pass  # `advance` reads how it ended from Redis, and repairs an ungraceful ending.
        self._clerk.hear(call.child_id, [])
        carry.mail = carry.mail.but(children=[*carry.mail.children, call.key])
        del self._children[call.key]

    def _post(self, **news: Any) -> None:
        mail = self._carry.mail
        self._carry.mail = mail.but(**news, serial=stamp(mail.serial, workflow.now()))
        self._clerk.announce |= self._busy

    def _relay(self, signal: str, *args: Any) -> None:
        snapshot = self._carry.snapshot
        self._relays = [task for task in self._relays if not task.done()] + [
            asyncio.create_task(calls.tell(call.child_id, signal, *args))
            for call in (snapshot.children if snapshot else [])
        ]

    @workflow.signal(name=protocol.DECIDE)
    def decide(self, fields: Any = None, *_: Any) -> None:
        self._clerk.receive(fields)

    @workflow.signal(name=protocol.CANCEL)
    def cancel(self, fields: Any = None, *_: Any) -> None:
        given = fields if isinstance(fields, Mapping) else {}
        said = {name: given[name] for name in ("by", "reason") if given.get(name)}
        if not self._carry.mail.cancel:
            self._post(cancel=Cancel(**said))

    @workflow.signal(name=protocol.PAUSE)
    def pause(self, *_: Any) -> None:
        self._post(pauses=self._carry.mail.pauses + 1)
        self._relay(protocol.PAUSE)

    @workflow.signal(name=protocol.BREAK_ON)
    def break_on(self, places: Any = None, *_: Any) -> None:
        try:
            self._post(break_on=Breakpoints(break_on=places).break_on)
        except ValidationError as error:
            workflow.logger.warning("The breakpoints were not changed: %s", error)
        else:
            self._relay(protocol.BREAK_ON, places)

    @workflow.signal(name=protocol.WAKE)
    def wake(self, *_: Any) -> None:
        self._woken = True

    @workflow.signal(name=protocol.CHILD_ASKS)
    def child_asks(self, child: str, asks: list[Ask]) -> None:
        snapshot = self._carry.snapshot
        if snapshot and any(
            c.child_id == child and c.key in self._children for c in snapshot.calls
        ):
            self._clerk.hear(child, asks)

    @workflow.query(name=protocol.STATE)
    def state(self) -> JsonObject:
        snapshot = self._carry.snapshot
        asks = [] if self._ended else self._clerk.asks
        live = "waiting" if asks else "running" if snapshot or self._busy else "queued"
        return {
            "status": "failed" if self._refusal else self._ended.status if self._ended else live,
            "asks": [ask.model_dump(mode="json") for ask in asks],
            "skip_counts": snapshot.skip_counts if snapshot else {},
            "baseline": snapshot and snapshot.baseline.checkpoint,
            "checkpoint": snapshot and snapshot.tip.checkpoint,
        }
