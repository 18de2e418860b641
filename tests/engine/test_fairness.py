"""Whose work goes first. The times are in benchmarks/fairness.py."""

import asyncio
import weakref
from collections import Counter
from types import SimpleNamespace

import pytest
from temporalio.client import Client
from temporalio.common import Priority

from tests.support.bank import TRANSFER, Bank
from tests.support.waiting import eventually, finished
from turnkeep import Agent
from turnkeep.activities.fair_queue import FairQueue
from turnkeep.service.priorities import Priorities, fairness_key
from turnkeep.testing import ScriptedModel, call


def test_a_tenants_priority_falls_with_its_burst_and_recovers():
    clock = SimpleNamespace(now=0.0)
    priorities = Priorities(lambda: clock.now)
    keys = [priorities.for_new_turn(f"big/{n}").priority_key for n in range(500)]
    assert keys == sorted(keys)
    assert Counter(keys) == {1: 2, 2: 6, 3: 24, 4: 96, 5: 372}
    assert priorities.for_new_turn("small/1").priority_key == 1
    assert priorities.for_new_turn("no tenant") == Priority.default
    clock.now = 90
    assert priorities.for_new_turn("big/1").priority_key == 1


def test_the_least_recent_tenant_is_forgotten(monkeypatch):
    monkeypatch.setattr("turnkeep.service.priorities._MAX_TENANTS", 2)
    priorities = Priorities(lambda: 0.0)
    for tenant in "aabbac":
        priorities.for_new_turn(f"{tenant}/s")
    assert [priorities.for_new_turn(f"{each}/s").priority_key for each in "ab"] == [2, 1]


async def start_order(queue, sessions):
    started = []

    async def step(session):
        if place := queue.join(session):
            await place
        started.append(session)

    await asyncio.gather(*map(step, sessions))
    return started


async def test_waiting_steps_start_in_rotation_by_tenant():
    sessions = ["a/1", "a/2", "a/3", "a/4", "b/1", "b/2", "none"]
    started = await start_order(FairQueue(asyncio.Event()), sessions)
    assert started == ["a/1", "a/2", "b/1", "none", "a/3", "b/2", "a/4"]


async def test_steps_never_wait_in_an_app_with_no_tenants():
    queue = FairQueue(asyncio.Event())
    assert [queue.join(str(n)) for n in range(3)] == [None] * 3


async def test_a_step_that_leaves_holds_up_no_other():
    queue = FairQueue(asyncio.Event())
    _, *leaving, last = [queue.join(session) for session in ("a/1", "b/1", "a/2", "a/3")]
    for place in leaving:
        place.cancel()
    await asyncio.wait_for(last, 60)


async def test_a_shutdown_ends_every_wait_and_leaves_nothing_on_the_event_loop(monkeypatch):
    monkeypatch.setattr("turnkeep.activities.fair_queue._ITERATIONS_PER_STEP", 10**12)
    queue = FairQueue(stopping := asyncio.Event())
    _, *places = [queue.join(session) for session in ("a/1", "b/1", "a/2")]
    stopping.set()
    await asyncio.wait_for(asyncio.gather(*places), 60)
    alive = weakref.ref(queue)
    del queue
    assert alive() is None, "a callback of the queue is still scheduled"


async def test_a_turn_overtakes_another_tenants_backlog_in_temporal(tk, serve):
    """The tests' queues have one partition. Temporal would pick among several at random."""
    burst = [await tk.session(f"big/{n}").send("Go") for n in range(30)]
    single = await tk.session("small/1").send("Go")
    # With one slot, only Temporal decides the order.
    await serve(Agent("a", model=ScriptedModel.using(lambda _: "Done.")), max_turns=1)
    ended = (await finished(single)).ended_at
    assert sum([(await finished(turn)).ended_at < ended for turn in burst]) < 15


async def test_subagents_count_as_turns_and_temporal_gets_no_name(tk, serve, temporal):
    helper = Agent("helper", model=ScriptedModel.using(lambda _: "Helped."))
    model = ScriptedModel([call("delegate_to_helper", task=str(n)) for n in range(4)], "Done.")
    await serve(Agent("boss", model=model, subagents=[helper]), max_turns=1)
    await finished(turn := await tk.session("acme/s").send("Go"))
    first, *events = (await temporal.get_workflow_handle(turn.id).fetch_history()).events
    priorities = [first.workflow_execution_started_event_attributes.priority] + [
        event.start_child_workflow_execution_initiated_event_attributes.priority
        for event in events
        if event.HasField("start_child_workflow_execution_initiated_event_attributes")
    ]
    assert [each.priority_key for each in priorities] == [1, 1, 1, 2, 2]
    assert {each.fairness_key for each in priorities} == {fairness_key("acme/other")}
    assert "acme" not in fairness_key("acme/s") != fairness_key("other/s")


async def test_a_burst_skips_temporals_queue_only_while_its_tenant_is_alone(tk, monkeypatch):
    eager, start = [], Client.start_workflow

    def recording(*args, **options):
        eager.append(options["request_eager_start"])
        return start(*args, **options)

    monkeypatch.setattr(Client, "start_workflow", recording)
    monkeypatch.setattr("turnkeep.service.priorities._THRESHOLDS", (0.1, 0.1, 0.1, 0.1))
    for session in "big/1", "big/2", "small/1", "big/3", "none":
        await tk.session(session).send("Go")
    assert eager == [True, True, True, False, True]


async def test_a_lone_tenant_has_all_its_turns_in_model_calls_at_once(tk, serve):
    together = asyncio.Barrier(20)

    async def respond(_):
        await together.wait()
        return "Done."

    await serve(Agent("a", model=ScriptedModel.using(respond)), max_turns=together.parties)
    for turn in [await tk.session(f"big/{n}").send("Go") for n in range(together.parties)]:
        await finished(turn)


@pytest.fixture
def busy(monkeypatch):
    """Once a step has started, the others wait until `busy.start_next()`."""
    join, state = FairQueue.join, SimpleNamespace(places=[])

    def recording(queue, session, **options):
        state.start_next = queue._start_next
        if place := join(queue, session, **options):
            state.places.append(place)
        return place

    monkeypatch.setattr("turnkeep.activities.fair_queue._ITERATIONS_PER_STEP", 10**12)
    monkeypatch.setattr(FairQueue, "join", recording)
    return state


async def waiting_turn(tk, busy, session):
    before = len(busy.places)
    turn = await tk.session(session).send("Go")
    await eventually(lambda: len(busy.places) > before)
    return turn


async def test_a_worker_starts_model_calls_in_rotation(tk, serve, busy):
    await serve(Agent("a", model=ScriptedModel.using(lambda _: "Done.")))
    await finished(await tk.session("big/0").send("Go"))
    turns = {name: await waiting_turn(tk, busy, name) for name in ("big/1", "big/2", "small/1")}
    for name in "big/1", "small/1", "big/2":
        busy.start_next()
        await finished(turns[name])


@pytest.mark.parametrize("used", [call("balance"), TRANSFER], ids=["read", "once"])
async def test_a_tool_waits_for_its_share_and_shutdown_leaves_it_to_the_next_worker(
    tk, serve, busy, used, monkeypatch
):
    bank = Bank(used, "Done.", approval=False)
    worker = await serve(bank.billing, drain=600)
    turn = await waiting_turn(tk, busy, "big/1")
    await asyncio.wait_for(worker.aclose(), 60)
    assert (bank.transfers, (await turn.state()).steps) == ([], 1)
    monkeypatch.setattr("turnkeep.activities.fair_queue._ITERATIONS_PER_STEP", 8)
    await serve(bank.billing)
    assert (await finished(turn)).output == "Done."
    assert len(bank.transfers) == (used is TRANSFER)


async def test_a_waiting_step_heartbeats_and_obeys_a_cancel(tk, serve, busy, temporal):
    await serve(Agent("a", model=(model := ScriptedModel.using(lambda _: "Done."))))
    await finished(await tk.session("big/0").send("Go"))
    cancelled = await waiting_turn(tk, busy, "big/1")

    async def has_beaten():
        raw = (await temporal.get_workflow_handle(cancelled.id).describe()).raw_description
        return raw.pending_activities[0].HasField("last_heartbeat_time")

    await eventually(has_beaten)
    await cancelled.cancel()
    await finished(cancelled, "cancelled")
    assert len(model.requests) == 1


async def test_a_marked_once_call_goes_before_its_tenants_other_steps(tk, serve, busy):
    bank = Bank(TRANSFER, "Done.", approval=False)
    await serve(bank.billing)
    await waiting_turn(tk, busy, "big/1")
    await waiting_turn(tk, busy, "big/2")
    busy.start_next()
    await eventually(lambda: len(busy.places) == 3)
    assert bank.transfers == []
    busy.start_next()
    await eventually(lambda: bank.transfers)
    assert len(bank.requests) == 1


async def test_a_once_tool_that_is_cancelled_while_it_waits_never_runs(tk, serve, busy, store):
    bank = Bank(TRANSFER, approval=False)
    await serve(bank.billing)
    turn = await waiting_turn(tk, busy, "big/1")
    await turn.cancel()

    async def cancel_is_stored():
        return (await store.journals.read("big/1", turn.id)).cancel

    await eventually(cancel_is_stored)
    busy.start_next()
    await finished(turn, "cancelled")
    assert bank.transfers == []
