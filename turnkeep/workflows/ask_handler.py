"""Validates decisions, expires asks and publishes them, concurrently with the turn's steps.

The same `publish` activity tells a running step of a cancel or a pause, so that is here too.

Replayed by Temporal: see CONTRIBUTING.md before changing its logic.
"""

from collections.abc import Callable, Mapping
from typing import Any

from temporalio import workflow

from turnkeep.core.asks.models import Ask, Decision, Edit, parse_decision
from turnkeep.core.errors import AlreadyDecided, InvalidDecision, TurnkeepError
from turnkeep.core.limits import INLINE_ASKS_BYTES
from turnkeep.core.text import clip
from turnkeep.core.turn import protocol
from turnkeep.core.turn.protocol import CheckEditArgs, CheckEditResult, PublishArgs
from turnkeep.core.turn.requests import Request
from turnkeep.core.wire import JsonObject
from turnkeep.workflows import commands
from turnkeep.workflows.state import WorkflowState


class AskHandler:
    def __init__(
        self, request: Request, state: WorkflowState, turn_ref: Callable[[], JsonObject]
    ) -> None:
        self._request = request
        self._state = state
        self._pending = state.asks
        self._turn_ref = turn_ref
        self._subagent_asks: dict[str, list[Ask]] = {}
        self._to_forward: list[tuple[str, Any]] = []
        self._reported: list[Ask] = []
        self._working = False
        self.must_interrupt = False
        """There are new inputs, and a running activity must learn of them through Redis."""
        self.store_status: protocol.PublishResult = "done"
        """What the last `publish` activity found."""
        self.turn_publishes = False
        """True while the turn is idle. Its next `advance` then publishes a closed ask."""

    @property
    def asks(self) -> list[Ask]:
        """The open ones, its sub-agents' too."""
        return [
            *self._pending.open,
            *(ask for asks in self._subagent_asks.values() for ask in asks),
        ]

    @property
    def idle(self) -> bool:
        return not self._working and not self._has_work()

    def receive(self, fields: Any) -> None:
        """Take a `decide` signal. Never raises: an error in a signal handler blocks the workflow."""
        given = fields if isinstance(fields, Mapping) else {}
        id_ = clip(str(given.get("id") or workflow.uuid4().hex), 64)
        for asks in self._subagent_asks.values():
            if ask := next((ask for ask in asks if ask.id == given.get("ask")), None):
                self._to_forward.append((ask.turn, {**given, "id": id_}))
                return
        try:
            self._pending.receive(parse_decision(fields).replace(id=id_), workflow.now())
        except TurnkeepError as error:
            self._refuse(given.get("ask"), id_, error)

    def subagent_reported(self, child: str, asks: list[Ask]) -> None:
        self._subagent_asks[child] = asks
        if not asks:
            del self._subagent_asks[child]

    def subagent_reported_changes(self, child: str, changes: list[Ask]) -> None:
        asks = {ask.id: ask for ask in (*self._subagent_asks.get(child, ()), *changes)}
        self.subagent_reported(child, [ask for ask in asks.values() if ask.status == "open"])

    async def run(self) -> None:
        pending = self._pending
        while True:
            deadline = pending.deadline()

            def woken(before: object = deadline) -> bool:
                return self._has_work() or pending.deadline() != before

            await commands.wait_until(woken, deadline, "An ask's deadline")
            self._working = True
            while pending.incoming:
                await self._check(pending.incoming[0])
                del pending.incoming[0]
            pending.tick(workflow.now())
            if self._must_publish():
                await self._publish()
            while self._to_forward:
                turn, fields = self._to_forward.pop(0)
                await commands.signal_if_open(turn, protocol.DECIDE, fields)
            if self._must_report():
                await self._report()
            self._working = False

    async def _report(self) -> None:
        """Tell the parent of the open asks: all of them if that is little, or else the changes."""
        before = {ask.id: ask for ask in self._reported}
        self._reported = asks = self.asks
        sender = workflow.info().workflow_id
        if before and sum(len(ask.encode()) for ask in asks) > INLINE_ASKS_BYTES:
            sender += protocol.CHANGES_ONLY
            asks = [ask for ask in asks if before.pop(ask.id, None) != ask]
            asks += [ask.for_temporal(0).replace(status="withdrawn") for ask in before.values()]
        parent = self._request.parents[-1].turn
        await commands.signal_if_open(parent, protocol.CHILD_ASKS, sender, asks)

    def _has_work(self) -> bool:
        waiting = self._pending.incoming or self._to_forward
        return bool(waiting) or self._must_publish() or self._must_report()

    def _must_publish(self) -> bool:
        return self.must_interrupt or (
            bool(self._pending.unpublished)
            and self.store_status != "behind"
            and not self.is_left_to_turn
        )

    @property
    def is_left_to_turn(self) -> bool:
        """Whether there is a closed ask that the turn must publish."""
        return (
            self.turn_publishes
            and self.store_status == "done"
            and self._pending.has_closed_unpublished()
        )

    def _must_report(self) -> bool:
        return bool(self._request.parents) and self.asks != self._reported

    async def _check(self, decision: Decision) -> None:
        assert decision.id
        try:
            if self._pending.is_new(decision, workflow.now()):
                edit = await self._check_edit(decision)
                self._pending.accept(decision, edit, workflow.now())
        except TurnkeepError as error:
            self._refuse(decision.ask, decision.id, error)
        else:
            self._pending.record_receipt(decision.ask, decision.id, "", workflow.now())

    async def _check_edit(self, decision: Decision) -> Edit | None:
        ask = self._pending.asks[decision.ask]
        is_checked_answer = ask.checks_answer and decision.verdict == "answer"
        if not (decision.args is not None or is_checked_answer) or ask.tool is None:
            return None
        earlier = self._pending.edits.get(ask.id)
        args = CheckEditArgs(
            **self._turn_ref(),
            ask=ask.id,
            agent=ask.agent,
            tool=ask.tool,
            args=decision.args or {},
            answer=decision.text if is_checked_answer else None,
            earlier_edit=earlier.edit if earlier else None,
            earlier_preview=earlier.preview if earlier else None,
        )
        checked = await commands.start_activity(
            protocol.CHECK_EDIT,
            args,
            CheckEditResult,
            "Check an answer" if is_checked_answer else "Check an edit",
        )
        if checked.error:
            raise InvalidDecision(checked.error)
        return checked.edit

    def _refuse(self, ask: object, id_: str, error: TurnkeepError) -> None:
        if not isinstance(error, AlreadyDecided):
            workflow.logger.info("A decision was refused: %s", error)
        self._pending.record_receipt(ask, id_, clip(str(error), 500), workflow.now())

    async def _publish(self) -> None:
        args, summary = self.to_publish()
        outcome: Any = await commands.start_activity(protocol.PUBLISH, args, str, summary)
        if outcome != "done":
            self.store_status = outcome
        if outcome != "behind":
            self._pending.published(args.asks)

    def to_publish(self) -> tuple[PublishArgs, str]:
        """The arguments and the summary of the next `publish` activity."""
        pending, inputs = self._pending, self._state.inputs
        asks = pending.to_publish()
        edits = {
            a.id: edit for a in asks if a.id in pending.edits and (edit := pending.edits[a.id].edit)
        }
        self.must_interrupt = False
        args = PublishArgs(
            **self._turn_ref(),
            asks=asks,
            edits=edits,
            previews={id_: pending.edits[id_].previews or {} for id_ in edits},
            inputs_version=inputs.version,
            cancel=bool(inputs.cancel),
        )
        return args, "; ".join(map(_summary, asks)) or "Interrupt the running step"


def _summary(ask: Ask) -> str:
    state = ask.decisions[-1].verdict if ask.status == "decided" else ask.status
    return f"{ask.kind} of {ask.tool or ask.agent}: {state}"
