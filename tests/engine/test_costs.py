"""Counts that hold the engine's speed. Times are for the benchmarks."""

import pytest
from temporalio import activity

from tests.support.bank import TRANSFER, Bank
from turnkeep.store.database import Database
from turnkeep.testing import call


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
    monkeypatch.setattr("turnkeep.activities.modelling._FIRST_DELTA_SECONDS", 600)
    monkeypatch.setattr("turnkeep.activities.seat._WATCH_AFTER", 600)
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


async def test_a_once_call_adds_two_activities_to_the_history(tk, serve, temporal):
    assert await run(tk, serve, temporal, "s", TRANSFER, TRANSFER) == 11 + 2 * 12
