"""Counts that hold the engine's speed. Times are for the benchmarks."""

import asyncio

import pytest
from temporalio import activity

from tests.support.bank import TRANSFER, Bank
from tests.support.waiting import eventually, finished, next_ask
from turnkeep import Agent, App
from turnkeep.activities.view_cache import ViewCache
from turnkeep.service.temporal import Temporal
from turnkeep.store.chains import Chains
from turnkeep.store.database import Database
from turnkeep.testing import ScriptedModel, call

HISTORY = [{"role": role, "content": "Words"} for role in ("user", "assistant") * 20]


@pytest.fixture
def round_trips(monkeypatch):
    """Those made by the worker's activities."""
    made, calling = [], Database._calling

    def counting(db):
        if activity.in_activity():
            made.append(1)
        return calling(db)

    monkeypatch.setattr(Database, "_calling", counting)
    # Text and news are only sent apart from a step's write when the step is slow.
    monkeypatch.setattr("turnkeep.activities.advance.model_call._FIRST_DELTA_SECONDS", 600)
    monkeypatch.setattr("turnkeep.activities.advance.lease._SUBSCRIBE_AFTER_SECONDS", 600)
    return made


async def run(tk, serve, temporal, session, *script):
    """The turn is queued before its worker starts, so that nothing races."""
    turn = await tk.session(session).send("Go")
    worker = await serve(Bank(*script, "Done.", approval=False).billing)
    handle = temporal.get_workflow_handle(turn.id)
    assert (await handle.result())["output"] == "Done."
    await worker.aclose()
    return len((await handle.fetch_history()).events)


async def test_each_further_step_is_one_redis_round_trip(tk, serve, temporal, round_trips):
    await run(tk, serve, temporal, "short")
    short = len(round_trips)
    await run(tk, serve, temporal, "long", *[call("balance")] * 10)
    assert (short, len(round_trips) - short) == (4, 4 + 20)


async def test_a_send_is_four_redis_round_trips(tk, monkeypatch):
    made, calling = [], Database._calling
    monkeypatch.setattr(Database, "_calling", lambda db: made.append(1) or calling(db))
    await tk.session("s").send("Go")
    assert len(made) == 4


async def test_a_once_call_adds_one_activity_to_the_history(tk, serve, temporal):
    patch_marker = 2
    assert await run(tk, serve, temporal, "s", TRANSFER, TRANSFER) == 11 + patch_marker + 2 * 6


async def test_an_approved_once_call_takes_three_activities(tk, serve, temporal):
    await serve((bank := Bank(TRANSFER, "Done.")).billing)
    turn = await tk.session("s").send("Go")
    ask, handle = await next_ask(turn), temporal.get_workflow_handle(turn.id)

    async def is_idle():
        raw = (await handle.describe()).raw_description
        return not (raw.pending_activities or raw.HasField("pending_workflow_task"))

    await eventually(is_idle)
    await tk.inbox.approve(ask.id, by="ana")
    await handle.result()
    assert (len((await handle.fetch_history()).events), len(bank.transfers)) == (29, 1)


@pytest.fixture
def entries_read(monkeypatch):
    """For each read of a chain, how many entries, and whether an activity waited for them."""
    reads, read = [], Chains.read

    async def counting(chains, session, first, last):
        if first <= last:
            reads.append((last - first + 1, activity.in_activity()))
        return await read(chains, session, first, last)

    monkeypatch.setattr(Chains, "read", counting)
    return reads


async def test_a_session_is_read_once_and_while_temporal_starts_the_turn(tk, serve, entries_read):
    await serve(bank := Bank(call("balance"), "Done.").billing)
    await tk.session("s").load(HISTORY)
    for _ in range(2):
        await finished(await tk.session("s").send("Go"))
    assert entries_read == [(40, False)]
    assert len(bank.model.requests[-1]) == 40 + 4 + 3


async def test_a_turn_that_overtakes_that_read_waits_for_it(tk, store, entries_read):
    await tk.session("s").load(HISTORY)
    cache, head = ViewCache(store.chains, 10**6), await store.chains.head("s")
    cache.prefetch("s", head)
    assert len((await cache.load("s", head)).messages) == 40
    assert len(entries_read) == 1


async def test_of_a_burst_only_one_session_is_read_early(tk, store, entries_read):
    cache = ViewCache(store.chains, 10**6)
    await tk.session("a").load(HISTORY)
    await tk.session("b").load(HISTORY)
    head = await store.chains.head("a")
    for session in "ab":
        cache.prefetch(session, head)
    await asyncio.wait(cache.fetching.values())
    assert len(entries_read) == 1


async def test_short_sessions_fill_the_cache_by_their_memory_not_their_text(
    tk, store, entries_read
):
    cache = ViewCache(store.chains, 200_000)
    for session in "aba":
        if not (await store.chains.head(session)).rev:
            await tk.session(session).load(HISTORY)
        cache.keep(session, await cache.load(session, await store.chains.head(session)))
    assert len(entries_read) == 3


async def test_a_load_that_failed_ahead_of_the_turn_is_made_again(tk, serve, monkeypatch):
    visible = Chains.visible

    async def only_in_activities(*args):
        assert activity.in_activity()
        return await visible(*args)

    monkeypatch.setattr(Chains, "visible", only_in_activities)
    await serve(Agent("a", model=ScriptedModel.using(lambda messages: str(len(messages)))))
    await tk.session("s").load(HISTORY)
    assert (await finished(await tk.session("s").send("Go"))).output == "41"


async def test_heartbeats_slow_down_as_a_worker_fills(tk, serve, temporal):
    release = asyncio.Event()

    async def respond(_):
        await release.wait()
        return "Done."

    model, turns = ScriptedModel.using(respond), []
    await serve(Agent("a", model=model), heartbeat_timeout=10, busy_after=2)
    for n in range(5):
        turns.append(await tk.session(f"s{n}").send("Go"))
        await eventually(lambda: len(model.requests) == len(turns))
    release.set()
    for turn in turns:
        await temporal.get_workflow_handle(turn.id).result()
    await finished(late := await tk.session("late").send("Go"))

    async def timeout_of(turn):
        events = (await temporal.get_workflow_handle(turn.id).fetch_history()).events
        return max(
            e.activity_task_scheduled_event_attributes.heartbeat_timeout.seconds for e in events
        )

    assert [await timeout_of(turn) for turn in (*turns, late)] == [10, 10, 10, 15, 20, 10]


async def test_a_clients_waiters_check_on_their_turns_one_at_a_time(tk, monkeypatch):
    turns = [await tk.session(f"s{n}").send("Go") for n in range(10)]
    describe, checks, at_once = Temporal.describe, [], set()

    async def counting(temporal, turn):
        at_once.add(turn)
        checks.append(len(at_once))
        try:
            return await describe(temporal, turn)
        finally:
            at_once.remove(turn)

    monkeypatch.setattr(Temporal, "describe", counting)
    monkeypatch.setattr("turnkeep.client.backoff.PollBackoff.interval", lambda _: 0.01)
    waiters = [asyncio.create_task(turn.result()) for turn in turns]
    await eventually(lambda: len(checks) > 20)
    for waiter in waiters:
        waiter.cancel()
    await asyncio.wait(waiters)
    assert set(checks) == {1}


async def test_a_busy_worker_still_beats_between_slow_steps(tk, serve, monkeypatch):
    beats, release = [], asyncio.Event()
    monkeypatch.setattr(activity, "heartbeat", lambda: beats.append(activity.info().workflow_id))

    async def slowly(_):
        # Longer than an idle worker's interval, and far shorter than a busy one's.
        await asyncio.sleep(1.1)
        return call("balance")

    async def hold(_):
        await release.wait()
        return "Done."

    held = Agent("held", model=ScriptedModel.using(hold))
    await serve(App(Bank(slowly, "Done.").billing, held), heartbeat_timeout=4, busy_after=0.01)
    await tk.session("other").send("Go", "held")
    await eventually(lambda: held.model.requests)
    await finished(turn := await tk.session("s").send("Go"))
    release.set()
    assert turn.id in beats
