"""Schedules. Temporal's backfill stands in for the clock: it fires as if that time had come."""

import asyncio
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from temporalio.client import ScheduleBackfill

from tests.flows.apps import agent, waiting
from tests.operations.support import connect, contents, serving
from tests.operations.test_encryption import NEW, OLD
from tests.support.waiting import PATIENCE, eventually, finished
from turnkeep import App, Guard, InvalidInput, NotFound, Reject, flow
from turnkeep.client import backend_of
from turnkeep.clock import now
from turnkeep.core.schedules import Firing
from turnkeep.core.wire import digest
from turnkeep.service import scheduling, temporal_schedules

YEARLY = {"cron": "0 9 1 7 *", "session": "s"}
JULY = datetime(2021, 7, 1, 9, tzinfo=UTC)
ODD = "a:b/{c} *\n\0 é-'\""


async def ref_of(tk, name):
    return await backend_of(tk).store.schedules.named(digest(name))


async def handle_of(tk, ref):
    client = await backend_of(tk).temporal.client()
    return client.get_schedule_handle(temporal_schedules.id_of(backend_of(tk), ref))


async def backfill(tk, name, start, end=None):
    """Has Temporal fire at each of the schedule's times in that span, and waits for the firings."""
    handle = await handle_of(tk, await ref_of(tk, name))
    before = len((await handle.describe()).info.recent_actions)
    span = start - timedelta(seconds=1), (end or start) + timedelta(seconds=1)
    await handle.backfill(ScheduleBackfill(*span))

    async def started():
        return (await handle.describe()).info.recent_actions[before:]

    client = await backend_of(tk).temporal.client()
    for each in await eventually(started):
        await asyncio.wait_for(
            client.get_workflow_handle(each.action.workflow_id).result(), PATIENCE
        )


async def fire(tk, ref, at=JULY):
    await scheduling.fire(backend_of(tk), Firing(schedule=ref, due_at=at))


async def ended(tk, status="completed"):
    return [await finished(tk.turn(each.id), status) for each in await tk.turns.list()]


async def test_each_time_starts_one_ordinary_turn(tk, serve):
    class NoSecrets(Guard):
        def message(self, ctx, text):
            if "secret" in text:
                raise Reject(f"{ctx.by} {ctx.roles} {ctx.context}")

    put = {**YEARLY, "session": ODD, "timezone": "Asia/Tokyo", "labels": {"team": "eu"}}
    row = await tk.schedules.put(ODD, text="Report", **put)
    assert await tk.schedules.list() == [row]
    assert (row.name, row.session, row.text, row.cron) == (ODD, ODD, "Report", YEARLY["cron"])
    assert f"{row.next_at.astimezone(ZoneInfo('Asia/Tokyo')):%m-%d %H:%M}" == "07-01 09:00"
    assert await tk.sessions.list() == []

    await serve(App(agent("desk"), guards=[NoSecrets()]))
    ref, due = await ref_of(tk, ODD), JULY - timedelta(hours=9)
    await backfill(tk, ODD, due)
    (state,) = await ended(tk)
    assert (state.output, state.labels) == ("desk(Report)", {"team": "eu", "schedule": ODD})
    await fire(tk, ref, due)
    await tk.schedules.put(ODD, text="A secret", by="ana", roles=["hr"], context={"n": 1}, **put)
    await fire(tk, ref, due)
    assert len(await tk.turns.list()) == 1

    await fire(tk, ref, due.replace(year=2022))
    _, second = await tk.turns.list(labels={"schedule": ODD})
    state = await finished(tk.turn(second.id), "failed")
    assert state.error_code == "rejected"
    assert all(word in state.error for word in ("ana", "hr", "'n': 1"))


async def test_a_time_is_skipped_while_the_last_turn_is_open_but_waits_for_others(tk, serve):
    @flow
    async def listen(ctx, name: str) -> None:
        await ctx.event(name)

    await serve(App(listen))
    row = await tk.schedules.put("n", args={"name": "tick"}, **YEARLY)
    assert (row.text, row.args, row.timezone) == (None, {"name": "tick"}, "UTC")
    ref, session = await ref_of(tk, "n"), tk.session("s")
    await waiting(await session.send("other"))
    await fire(tk, ref)
    await fire(tk, ref, JULY.replace(year=2022))
    await session.notify("other")
    _, first = await tk.turns.list()
    await waiting(tk.turn(first.id))
    await fire(tk, ref, JULY.replace(year=2023))
    await session.notify("tick")
    assert len(await ended(tk)) == 2
    await fire(tk, ref, JULY.replace(year=2024))
    assert len(await tk.turns.list()) == 3


async def test_a_put_replaces_and_a_delete_ends_in_one_app_alone(tk, store):
    await tk.schedules.put("n", text="Old", **YEARLY)
    old = await ref_of(tk, "n")
    async with connect(app=f"{tk.app}-other") as other:
        assert await other.schedules.list() == []
        await other.schedules.put("n", text="Theirs", **YEARLY)
        puts = (tk.schedules.put("n", text=s, cron="0 9 1 8 *", session=s) for s in "tuv")
        await asyncio.gather(*puts)
        (row,) = await tk.schedules.list()
        assert (row.text, row.next_at.month) == (row.session, 8)
        assert sum([len(await store.schedules.of_session(s)) for s in "stuv"]) == 1
        await fire(tk, old)
        new = await ref_of(tk, "n")
        await tk.schedules.delete("n")
        await fire(tk, new)
        assert [row.text for row in await other.schedules.list()] == ["Theirs"]
    assert (await tk.schedules.list(), await tk.turns.list()) == ([], [])
    for ref in old, new:
        assert await temporal_schedules.next_time(backend_of(tk), ref) is None
    with pytest.raises(NotFound):
        await tk.schedules.delete("n")


async def test_what_one_server_has_lost_is_repaired(tk, store, monkeypatch):
    await tk.schedules.put("n", text="Go", **YEARLY)
    ref = await ref_of(tk, "n")
    await (await handle_of(tk, ref)).delete()
    assert (await tk.schedules.list())[0].next_at is None
    assert (await tk.schedules.put("n", text="Go", **YEARLY)).next_at

    await store.sessions.delete("s")  # as a client that died half-way
    await fire(tk, ref)
    assert await temporal_schedules.next_time(backend_of(tk), ref)  # Its put may be going on.
    monkeypatch.setattr(scheduling, "now", lambda: now() + timedelta(hours=1))
    await fire(tk, ref)
    assert await temporal_schedules.next_time(backend_of(tk), ref) is None
    assert (await ref_of(tk, "n"), await tk.turns.list()) == (None, [])


async def test_a_schedule_does_not_bring_a_deleted_session_back(
    tk, serve, store, temporal, monkeypatch
):
    await serve(desk := agent("desk"))
    await finished(await tk.session("s").send("Hello"))
    await tk.schedules.put("n", text="Tick", **YEARLY)
    await store.sessions.expire(now().timestamp() + 1, now().timestamp())
    assert len(await tk.sessions.list()) == 1
    ref, start, started = await ref_of(tk, "n"), backend_of(tk).temporal.start, []

    async def delete_then_start(turn, *rest):
        await tk.session("s").delete()
        started.append(turn)
        return await start(turn, *rest)

    monkeypatch.setattr(backend_of(tk).temporal, "start", delete_then_start)
    await fire(tk, ref)
    await temporal.get_workflow_handle(started[0]).result()
    assert (await tk.schedules.list(), await tk.sessions.list(), await tk.turns.list()) == ([],) * 3
    assert len(desk.model.requests) == 1
    assert ref.session_hash not in repr(await contents(tk))
    assert await temporal_schedules.next_time(backend_of(tk), ref) is None


async def test_an_agent_that_is_gone_fails_a_turn_for_all_to_see(tk, serve):
    await tk.schedules.put("n", text="Go", agent="gone", **YEARLY)
    await serve(agent("desk"))
    await fire(tk, await ref_of(tk, "n"))
    assert [state.error_code for state in await ended(tk, "failed")] == ["not_found"]
    for error, said, options in [
        (NotFound, "no agent", {"text": "Go", "agent": "gone"}),
        (InvalidInput, "needs a message", {}),
        (InvalidInput, "another label", {"text": "Go", "labels": {"schedule": "x"}}),
        (InvalidInput, "IANA", {"text": "Go", "timezone": "Local"}),
    ]:
        with pytest.raises(error, match=said):
            await tk.schedules.put("n", **YEARLY, **options)
    assert [row.agent for row in await tk.schedules.list()] == ["gone"]


async def test_a_schedule_is_encrypted_and_outlives_its_key(env):
    app, word = App(agent("desk")), "swordfish"
    async with serving(app, encryption_keys=(OLD,)) as tk:
        await tk.schedules.put(word, text=word, cron=YEARLY["cron"], session=word)
        assert word not in repr(await contents(tk))
        handle = await handle_of(tk, await ref_of(tk, word))
        assert word not in str((await handle.describe()).raw_description)
        await backfill(tk, word, JULY)
        await ended(tk)
    async with connect(encryption_keys=(NEW, OLD)) as tk:
        await tk.sessions.reseal()
    async with serving(app, encryption_keys=(NEW,)) as tk:
        await backfill(tk, word, JULY.replace(year=2022))
        assert len(await ended(tk)) == 2


@pytest.mark.thorough
async def test_times_that_pass_with_no_worker_start_one_late_turn(tk, serve):
    await tk.schedules.put("n", text="Go", cron="* * * * *", session="s")
    handle = await handle_of(tk, await ref_of(tk, "n"))
    await handle.backfill(ScheduleBackfill(JULY, JULY + timedelta(minutes=5)))

    async def skipped():
        return (await handle.describe()).info.num_actions_skipped_overlap >= 4

    await eventually(skipped)
    await handle.pause()
    await tk.schedules.put("n", text="Go on", cron="* * * * *", session="s")
    await serve(agent("desk"))
    await eventually(tk.turns.list)
    assert [state.output for state in await ended(tk)] == ["desk(Go on)"]
    await tk.schedules.delete("n")
