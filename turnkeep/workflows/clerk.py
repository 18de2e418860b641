"""Keeps a turn's desk while the turn does other things: judges decisions, expires and publishes."""

from collections.abc import Callable, Mapping
from typing import Any

from temporalio import workflow

from turnkeep.core import protocol
from turnkeep.core.asks import Ask, Checked, Decision, parse_decision
from turnkeep.core.errors import AlreadyDecided, InvalidDecision, TurnkeepError
from turnkeep.core.protocol import CheckEdit, EditChecked, Publish
from turnkeep.core.requests import Request
from turnkeep.core.wire import JsonObject, clip
from turnkeep.workflows import calls
from turnkeep.workflows.carry import Carry


class Clerk:
    def __init__(self, request: Request, carry: Carry, address: Callable[[], JsonObject]) -> None:
        self._request = request
        self._carry = carry
        self._desk = carry.desk
        self._address = address
        self._below: dict[str, list[Ask]] = {}
        self._forwarding: list[tuple[str, Any]] = []
        self._reported: list[Ask] = []
        self._working = False
        self.announce = False
        """An activity is running, and must hear of the mail."""
        self.store: protocol.Published = "done"
        """How Redis stood to the workflow at the last publishing."""

    @property
    def asks(self) -> list[Ask]:
        """The open ones, its sub-agents' too."""
        return [*self._desk.open, *(ask for asks in self._below.values() for ask in asks)]

    @property
    def idle(self) -> bool:
        return not self._working and not self._has_work()

    def receive(self, fields: Any) -> None:
        """Never raises: a signal cannot be refused, and an error would wedge the workflow."""
        given = fields if isinstance(fields, Mapping) else {}
        id_ = clip(str(given.get("id") or workflow.uuid4().hex), 64)
        for asks in self._below.values():
            if ask := next((ask for ask in asks if ask.id == given.get("ask")), None):
                self._forwarding.append((ask.turn, {**given, "id": id_}))
                return
        try:
            self._desk.receive(parse_decision(fields).but(id=id_), workflow.now())
        except TurnkeepError as error:
            self._refuse(given.get("ask"), id_, error)

    def hear(self, child: str, asks: list[Ask]) -> None:
        self._below[child] = asks
        if not asks:
            del self._below[child]

    async def work(self) -> None:
        desk = self._desk
        while True:
            deadline = desk.deadline()

            def roused(before: object = deadline) -> bool:
                return self._has_work() or desk.deadline() != before

            await calls.until(roused, deadline, "An ask's deadline")
            self._working = True
            while desk.mailbox:
                await self._judge(desk.mailbox[0])
                del desk.mailbox[0]
            desk.tick(workflow.now())
            if self._must_publish():
                await self._publish()
            while self._forwarding:
                turn, fields = self._forwarding.pop(0)
                await calls.tell(turn, protocol.DECIDE, fields)
            if self._must_report():
                self._reported = self.asks
                parent, turn = self._request.parents[-1].turn, workflow.info().workflow_id
                await calls.tell(parent, protocol.CHILD_ASKS, turn, self._reported)
            self._working = False

    def _has_work(self) -> bool:
        waiting = self._desk.mailbox or self._forwarding
        return bool(waiting) or self._must_publish() or self._must_report()

    def _must_publish(self) -> bool:
        return self.announce or (bool(self._desk.unpublished) and self.store != "behind")

    def _must_report(self) -> bool:
        return bool(self._request.parents) and self.asks != self._reported

    async def _judge(self, decision: Decision) -> None:
        assert decision.id
        try:
            if self._desk.is_news(decision, workflow.now()):
                edit = await self._check_edit(decision)
                self._desk.accept(decision, edit, workflow.now())
        except TurnkeepError as error:
            self._refuse(decision.ask, decision.id, error)
        else:
            self._desk.record(decision.ask, decision.id, "", workflow.now())

    async def _check_edit(self, decision: Decision) -> Checked | None:
        ask = self._desk.asks[decision.ask]
        if decision.args is None or ask.tool is None:
            return None
        args = CheckEdit(
            **self._address(), ask=ask.id, agent=ask.agent, tool=ask.tool, args=decision.args
        )
        checked = await calls.start(protocol.CHECK_EDIT, args, EditChecked, "Check an edit")
        if checked.error:
            raise InvalidDecision(checked.error)
        return checked.edit

    def _refuse(self, ask: object, id_: str, error: TurnkeepError) -> None:
        if not isinstance(error, AlreadyDecided):
            workflow.logger.info("A decision was refused: %s", error)
        self._desk.record(ask, id_, clip(str(error), 500), workflow.now())

    async def _publish(self) -> None:
        desk, mail = self._desk, self._carry.mail
        asks = desk.to_publish()
        edits = {a.id: edit for a in asks if a.id in desk.edits and (edit := desk.edits[a.id].edit)}
        self.announce = False
        args = Publish(
            **self._address(), asks=asks, edits=edits, serial=mail.serial, cancel=bool(mail.cancel)
        )
        summary = "; ".join(map(_story, asks)) or "Interrupt the running step"
        outcome: Any = await calls.start(protocol.PUBLISH, args, str, summary)
        if outcome != "done":
            self.store = outcome
        if outcome != "behind":
            desk.published(asks)


def _story(ask: Ask) -> str:
    state = ask.decisions[-1].verdict if ask.status == "decided" else ask.status
    return f"{ask.kind} of {ask.tool or ask.agent}: {state}"
