"""Triage hands off to billing, which makes one gated transfer and answers.

The rules are in tests/scenarios. Here real workers are killed at every stop, or continue as new at
every chance. Model requests and transfers are counted in a ledger that outlives the workers.
"""

import multiprocessing
import os
import secrets
import time
from collections import Counter
from datetime import UTC, datetime

import pytest

from tests.support.pairing import assert_paired
from tests.support.processes import Ledger, WorkerProcess
from tests.support.waiting import PATIENCE, events_of, eventually, finished
from turnkeep import Agent, AlreadyDecided, App, tool
from turnkeep.activities import combined
from turnkeep.client import backend_of
from turnkeep.core.turn.protocol import STATE, TURN, AdvanceResult
from turnkeep.testing import ScriptedModel, call
from turnkeep.workers import Tuning
from turnkeep.workflows.state import WorkflowState

HANDOFF = "handoff_to_billing_agent"
APPROVAL = ("approval", "transfer_funds")
BEFORE_BILLING = ("breakpoint", "billing_agent")


def bank(ledger):
    @tool(approval=True)
    async def transfer_funds(to: str, cents: int) -> str:
        """Move money."""
        ledger.note("transfer")
        return f"sent {cents} to {to}"

    def model(agent, respond):
        def counted(messages):
            assert_paired(messages)
            parts = [part for message in messages for part in message.parts]
            seen = [[part.part_kind, getattr(part, "content", None)] for part in parts]
            ledger.note("request", agent=agent, seen=seen)
            return respond(parts[-1])

        return ScriptedModel.using(counted, name=agent)

    def bill(newest):
        if newest.part_kind == "user-prompt":
            return f"You said: {newest.content}"
        if newest.tool_name == HANDOFF:
            return call("transfer_funds", to="acme", cents=500)
        return "Done."

    billing = Agent("billing_agent", model=model("billing_agent", bill), tools=[transfer_funds])
    return App(Agent("triage", model=model("triage", lambda _: call(HANDOFF)), handoffs=[billing]))


def spare(ledger):
    """Runs in the worker's process, which then stands by until it is called up."""
    advance = combined.advance

    async def watched(engine, args, *rest):
        progress = await advance(engine, args, *rest)
        for order in ledger.entries("go stale"):
            # Every other result is swapped, after the real work is done.
            if order["turn"] != args.turn and ledger.count("swap") % 2 == 0:
                ledger.note("swap", stale=True)
                return AdvanceResult.model_validate(order["progress"])
            ledger.note("swap", stale=False)
        ledger.note("advance", turn=args.turn, progress=progress.model_dump(mode="json"))
        return progress

    combined.advance = watched
    app = bank(ledger)
    while not any(entry["worker"] == os.getpid() for entry in ledger.entries("call up")):
        if not multiprocessing.parent_process().is_alive():
            os._exit(1)
        time.sleep(0.02)
    return app


class Run:
    def __init__(self, tk, temporal, mode, folder):
        self.tk, self.temporal, self.mode = tk, temporal, mode
        self.session = tk.session("s")
        self.ledger = Ledger(folder)
        self.workers = []
        self._add_spare()

    def _add_spare(self):
        tuning = Tuning(always_renew=self.mode == "renewing", heartbeat_timeout=3)
        self.workers.append(WorkerProcess(spare, self.ledger, backend_of(self.tk).settings, tuning))

    async def replace_worker(self):
        *old, new = self.workers
        for worker in old[-1:]:
            worker.kill()
            assert worker.exit_code == -9
        self.ledger.note("call up", worker=new.pid)
        self._add_spare()
        await eventually(lambda: new.passed("serving"))

    async def walk(self, turn, *, restart=False):
        """Pass every stop. Returns each, with the requests and transfers made before it."""
        stops = []
        while asks := (await turn.wait(PATIENCE)).asks:
            (ask,) = asks
            assert len(stops) < 10, f"the turn loops: {stops}"
            # The answer also shows that the worker holds no task, which would take 5 s to time out.
            state = await self.temporal.get_workflow_handle(turn.id).query(STATE)
            passed = Counter(place for kind, place, *_ in stops if kind == "breakpoint")
            assert state["skip_counts"] == passed
            stops.append((ask.kind, ask.tool or ask.agent, *self.counts))
            if restart or self.mode == "killed":
                await self.replace_worker()
            decide = self.tk.inbox.resume if ask.kind == "breakpoint" else self.tk.inbox.approve
            await decide(ask.id, by="ana")
        await finished(turn)
        handle = self.temporal.get_workflow_handle(turn.id)
        assert (await handle.result())["status"] == "completed"
        started = (await handle.fetch_history()).events[0]
        renewed = started.workflow_execution_started_event_attributes.continued_execution_run_id
        assert bool(renewed) == (self.mode == "renewing")
        return stops

    @property
    def counts(self):
        return self.ledger.count("request"), self.ledger.count("transfer")

    async def assert_paid_once(self, turn, asks):
        assert (await turn.state()).output == "Done."
        agents = [entry["agent"] for entry in self.ledger.entries("request")]
        assert agents == ["triage", "billing_agent", "billing_agent"]
        assert self.ledger.count("transfer") == 1
        events = await events_of(turn)
        assert [
            (event.type, event.data["tool"], event.data.get("status"))
            for event in events
            if event.type.startswith("tool.")
        ] == [
            ("tool.started", HANDOFF, None),
            ("tool.completed", HANDOFF, "ok"),
            ("tool.started", "transfer_funds", None),
            ("tool.completed", "transfer_funds", "ok"),
        ]
        others = {"tool.started": 2, "tool.completed": 2, "agent.changed": 1}
        assert tally(events) == expected(messages=3, asks=asks) | others

    async def assert_answered_its_own(self, turn, text):
        """Walks a second turn, sent with `*`."""
        assert await self.walk(turn) == [(*BEFORE_BILLING, 3, 1)]
        assert (await turn.state()).output == f"You said: {text}"
        assert self.counts == (4, 1)
        assert tally(await events_of(turn)) == expected(messages=1, asks=1)
        roles = [message["role"] for message in await self.session.export("openai")]
        assert roles == ["user", *["assistant", "tool"] * 2, "assistant", "user", "assistant"]

    async def first_turns_checkpoint(self):
        """Runs a first turn. Returns what `advance` reported when it stopped for the approval."""
        first = await self.session.send("Pay acme")
        await self.walk(first)
        reports = [
            AdvanceResult.model_validate(e["progress"]) for e in self.ledger.entries("advance")
        ]
        return next(report for report in reports if report.snapshot and report.snapshot.asks)


def tally(events):
    return dict(Counter(event.type for event in events if event.type != "text.delta"))


def expected(messages, asks):
    once = {"turn.started": 1, "turn.ended": 1}
    return {**once, "message": messages, "ask.opened": asks, "ask.closed": asks}


@pytest.fixture
async def run(request, tk, temporal, tmp_path):
    run = Run(tk, temporal, getattr(request, "param", "plain"), tmp_path)
    try:
        await run.replace_worker()
        yield run
    finally:
        for worker in run.workers:
            worker.kill()
        print((tmp_path / "workers.log").read_text())


async def test_a_restart_in_the_wait_pays_once_and_the_next_turn_sees_the_result(run):
    turn = await run.session.send("Pay acme")
    assert await run.walk(turn, restart=True) == [(*APPROVAL, 2, 0)]
    await run.assert_paid_once(turn, asks=1)

    assert (await finished(await run.session.send("Thanks"))).output == "You said: Thanks"
    assert run.counts == (4, 1)
    assert run.ledger.entries("request")[-1]["seen"][-4:] == [
        ["tool-call", None],
        ["tool-return", "sent 500 to acme"],
        ["text", "Done."],
        ["user-prompt", "Thanks"],
    ]


@pytest.mark.parametrize("run", ["killed", "renewing"], indirect=True)
async def test_a_star_stops_once_before_each_step_and_afresh_in_the_next_turn(run, tk):
    first = await run.session.send("Pay acme", break_on=["*"])
    assert await run.walk(first) == [
        ("breakpoint", "triage", 0, 0),
        ("breakpoint", HANDOFF, 1, 0),
        (*BEFORE_BILLING, 1, 0),
        ("breakpoint", "transfer_funds", 2, 0),
        (*APPROVAL, 2, 0),
        (*BEFORE_BILLING, 2, 1),
    ]
    await run.assert_paid_once(first, asks=6)

    second = await run.session.send("Thanks", break_on=["*"])
    (stop,) = (await second.wait(PATIENCE)).asks
    for old in await first.asks():
        verdict = "resume" if old.kind == "breakpoint" else "approve"
        fields = {"ask": old.id, "verdict": verdict, "by": "sam"}
        with pytest.raises(AlreadyDecided):
            await tk.inbox.decide(**fields)
        await run.temporal.get_workflow_handle(second.id).signal("decide", fields)
    await run.assert_answered_its_own(second, "Thanks")
    assert [decision.by for decision in (await tk.inbox.get(stop.id)).decisions] == ["ana"]


async def test_a_turn_started_with_an_earlier_turns_state_answers_its_own_message(run, tk):
    old, now = await run.first_turns_checkpoint(), datetime.now(UTC)
    carry = WorkflowState(created_at=now, snapshot=old.snapshot, snapshot_ref=old.snapshot_ref)
    carry.asks.sync(old.snapshot.asks, now)
    fields = {"session": "s", "text": "Thanks", "break_on": ["*"]}
    handle = await run.temporal.start_workflow(
        TURN,
        {**fields, "carry": carry.model_dump(mode="json")},
        id=f"t{secrets.token_hex(8)}",
        task_queue=backend_of(tk).task_queue,
    )
    await run.assert_answered_its_own(tk.turn(handle.id), "Thanks")


@pytest.mark.parametrize("run", ["renewing"], indirect=True)
async def test_an_earlier_turns_snapshot_from_an_activity_is_ignored_and_no_step_repeats(run):
    old = await run.first_turns_checkpoint()
    run.ledger.note("go stale", turn=old.snapshot.turn, progress=old.model_dump(mode="json"))
    await run.assert_answered_its_own(await run.session.send("Thanks", break_on=["*"]), "Thanks")
    # One at the stop before the model call, and one after the answer.
    assert sum(entry["stale"] for entry in run.ledger.entries("swap")) == 2
