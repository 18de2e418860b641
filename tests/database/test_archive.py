"""Sessions leave Redis, and come back as they were."""

import base64
import json
import os
import time

import pytest
from pydantic import BaseModel
from sqlalchemy import delete, update

from tests.cli.driving import Command
from tests.database.support import all_text, archive, archived, on_sqlite, requests, tables
from tests.operations.support import approved, connect, contents, delegating, serving, troubles
from tests.releases import fixtures
from tests.support.bank import TRANSFER, Bank
from tests.support.waiting import eventually, finished, next_ask
from tests.todos.watching import idle, look, looks, write
from turnkeep import Agent, App, Context, NotFound, Todos, Unavailable, flow, tool
from turnkeep.client import backend_of
from turnkeep.core.ids import session_hash
from turnkeep.core.messages import UserMessage
from turnkeep.core.session.chain import chain_of
from turnkeep.service import archiving, outbox
from turnkeep.sql.tables import archives
from turnkeep.testing import ScriptedModel, call

OLD, NEW = (base64.b64encode(os.urandom(32)).decode() for _ in range(2))


async def test_every_read_brings_a_session_back_as_it_was(tk, serve):
    await serve(delegating()[0])
    turn = await approved(tk, "s", labels={"team": "eu"})
    (ask,) = await turn.asks()
    reads = [
        tk.session("s").export,
        tk.session("s").info,
        tk.session("s").checkpoints,
        tk.session(ask.session).messages,
        lambda: tk.turn(turn.id).state(),
        lambda: tk.turn(ask.turn).steps(),
        turn.asks,
        lambda: tk.inbox.find(ask.id[:8]),
        lambda: tk.inbox.audit("s"),
        lambda: tk.turns.list(session="s"),
    ]
    for read in reads:
        before = await read()
        await archive(tk, "s")
        assert await archived(tk) == {"s"}
        assert await read() == before
        assert await archived(tk) == set()


async def test_lists_span_both_stores_and_bring_nothing_back(tk, serve):
    await serve(delegating()[0])
    for session in "abc":
        await approved(tk, session, labels={"team": "eu"})

    async def lists():
        pages, after = [], None
        while page := await tk.turns.list(limit=1, after=after, newest_first=True):
            pages, after = pages + page, page[0].id
        first, *_ = records = await tk.inbox.audit()
        sessions = [info.replace(archived=False) for info in await tk.sessions.list()]
        labelled = await tk.turns.list("completed", labels={"team": "eu"})
        return pages, labelled, records, await tk.inbox.audit(None, 1, first.id), sessions

    before = await lists()
    assert [len(each) for each in before] == [6, 6, 3, 1, 3]
    await archive(tk, "b")
    assert await lists() == before
    assert await archived(tk) == {"b"}
    await tk.session("b").export()
    assert await lists() == before


async def test_keys_state_todos_grants_and_early_events_come_back(tk, serve):
    class Visits(BaseModel):
        count: int = 0

    @tool(approval=True)
    def visit(ctx: Context) -> None:
        ctx.state.count += 1

    @flow
    async def listen(ctx) -> int:
        return await ctx.event("paid")

    model = ScriptedModel([call("visit"), *looks(3)], "Done.", per_turn=True)
    todos = Todos(ScriptedModel.using(lambda _: write("done")))
    await serve(
        App(Agent("a", model=model, tools=[visit, look], todos=todos), listen, state=Visits)
    )
    session = tk.session("s")
    first = await session.send("Go", key="k")
    await tk.inbox.approve((await next_ask(first)).id, by="ana", remember=True)
    await finished(first)
    await idle(tk)
    await session.notify("paid", 7, key="once")

    await archive(tk, "s")
    assert [todo.title for todo in await session.todos()] == ["Part 1"]
    await archive(tk, "s")
    assert (await session.send("Go", key="k")).id == first.id
    await archive(tk, "s")
    await finished(await session.send("Again"))
    assert await session.state() == {"count": 2}
    await idle(tk)
    await archive(tk, "s")
    await session.notify("paid", 8, key="once")
    assert await (await session.send("Go", agent="listen")).output(int) == 7


async def test_workers_archive_idle_sessions_and_leave_only_a_stub(env):
    async with serving(delegating()[0], archive_after=0.05) as tk:
        waiting = await next_ask(await tk.session("waits").send("Pay"))
        await tk.session("due").send("Pay", delay=9000)
        await approved(tk, "s", "A long message. " * 5000)

        async def keys_of_s():
            found = [
                key
                for key, data in (await contents(tk)).items()
                if session_hash("s") in f"{key}{data}"
            ]
            return len(found) == 2 and sorted(found)

        assert await eventually(keys_of_s) == sorted(
            ["{index}:sessions", f"{{{session_hash('s')}}}:meta"]
        )
        assert await archived(tk) == {"s"}
        assert await backend_of(tk).store.metadata("format") == "2"
        await tk.inbox.approve(waiting.id, by="ana")

        async def both():
            return await archived(tk) == {"s", "waits"}

        await eventually(both)


async def test_a_session_of_many_parts_is_whole_and_is_not_started_anew(tk, store):
    messages = [UserMessage(text=f"{n} é\0" * (200 if n % 2 else 1)) for n in range(2500)]
    await store.chains.create("s", chain_of(messages), time.time())
    await archive(tk, "s")
    assert len((await tables(tk))["archives"]) > 2
    with pytest.raises(Exception, match="already exists"):
        await tk.session("s").load([{"role": "user", "content": "Hi"}])
    await archive(tk, "s")
    assert await (await tk.session("s").fork(to="t")).messages() == messages


@pytest.mark.parametrize("harm", [delete(archives), update(archives).values(data=b"x")])
async def test_with_no_whole_copy_a_session_is_unavailable_but_can_be_deleted(tk, serve, harm):
    await serve(delegating()[0])
    await approved(tk, "s")
    await archive(tk, "s")
    async with connect(database_url=None) as without:
        for read in without.session("s").messages, without.turns.list, without.inbox.audit:
            with pytest.raises(Unavailable, match="TURNKEEP_DATABASE_URL"):
                await read()
    sql = await backend_of(tk).database.sql()
    await sql.connection.write(lambda tx: tx.run(harm.where(archives.c.app == tk.app)))
    for use in tk.session("s").messages, lambda: tk.session("s").send("Hi"):
        with pytest.raises(Unavailable, match="no whole copy"):
            await use()
    assert ("lacks 1" in (await troubles()).get("database", "")) == harm.is_delete
    assert (await Command("delete", "s")).status == 0
    assert await tk.sessions.list() == await tk.turns.list() == []


@pytest.mark.parametrize("is_archived", [False, True])
async def test_a_deletion_leaves_only_spend(tk, serve, is_archived):
    await serve(delegating()[0])
    turn = await approved(tk, "acme/private-id", "private words", labels={"team": "eu"})
    if is_archived:
        await archive(tk, "acme/private-id")
    await tk.session("acme/private-id").delete()
    assert set(await tables(tk)) == {"apps", "tenants", "tags", "usage", "usage_totals"}
    assert "private" not in await all_text(tk)
    assert (await requests(tk), await requests(tk, "label:team")) == ({"acme": 4}, {"eu": 4})
    with pytest.raises(NotFound):
        await tk.turn(turn.id).state()
    await approved(tk, "acme/private-id")
    assert (len(await tk.turns.list(agent="boss")), await requests(tk)) == (1, {"acme": 8})


async def test_the_audit_outlives_an_expired_session_until_its_time_or_a_deletion(tk, serve):
    await serve(Bank().billing, sweep_every=0.05)
    for session in "kept", "deleted", "short":
        await approved(tk, session)
    await archive(tk, "kept")
    before = await tk.inbox.audit()
    for ttl, last in (9000, "deleted"), (0.001, "short"):
        async with connect(audit_ttl=ttl) as expiring:
            (info,) = (each for each in await tk.sessions.list() if each.id == last)
            await backend_of(expiring).store.sessions.expire(
                info.used_at.timestamp() + 1e-5, time.time()
            )
    assert await tk.sessions.list() == await tk.turns.list() == []
    assert await tk.inbox.audit() == await tk.inbox.audit(by="ana") == before[:2]
    assert await tk.inbox.audit(session_prefix="ke") == await tk.inbox.audit("kept") == before[:1]
    await tk.session("deleted").delete()

    async def only_kept():
        return [row["session"] for row in (await tables(tk))["decisions"]] == ["kept"]

    await eventually(only_kept)


async def test_encryption_and_reseal_cover_the_database(env):
    app, secret = delegating()[0], {"labels": {"private": "private"}, "by": "private"}
    async with serving(app) as tk:
        await approved(tk, "private/plain", "private", **secret)
        await archive(tk, "private/plain")
        assert "private" in await all_text(tk)
    async with serving(app, encryption_keys=(OLD,)) as tk:
        await approved(tk, "private/sealed", "private", **secret)
        await archive(tk, "private/sealed")
    async with connect() as keyless:
        with pytest.raises(ValueError, match="cannot be searched"):
            await keyless.turns.list(search="private")
    async with connect(encryption_keys=(NEW, OLD)) as tk:
        assert await tk.sessions.reseal() > 0
        assert await tk.sessions.reseal() == 0
    async with serving(app, encryption_keys=(NEW,)) as tk:
        await approved(tk, "private/new", "private", **secret)
        assert await requests(tk) == await requests(tk, "label:private") == {"private": 12}
        assert "private" not in await all_text(tk)
        assert await requests(tk, session_prefix="private/s") == {"private": 4}
        assert len(await tk.turns.list(tool="transfer_funds", labels=secret["labels"])) == 3
        assert len(await tk.inbox.audit(by="ana")) == 3
        assert (await tk.session("private/plain").export())[0]["content"] == "private"
        assert "private" not in str(await contents(tk))


@on_sqlite
async def test_a_redis_that_is_older_than_the_database_takes_the_newer_copy(tk, serve):
    await serve(Bank(TRANSFER, "Done.", approval=False).billing)
    await finished(await tk.session("s").send("One"))
    await archive(tk, "s")
    backup = [row for row in await fixtures.dump(tk) if row[1].endswith(":meta")]
    await finished(await tk.session("s").send("Two"))
    await archive(tk, "s")
    await fixtures.restore(tk, backup)
    assert [turn.text for turn in await tk.turns.list(session="s")] == ["One", "Two"]


@pytest.mark.parametrize("name", ["sub_agent", "compacted", "edited", "cancelled"])
async def test_data_of_the_first_release_is_backfilled_archived_and_continued(env, name):
    recorded = json.loads((fixtures.FOLDER / "0.1.0" / f"{name}.json").read_text())
    commands, _ = recorded.pop("redis"), recorded.pop("runs")
    async with connect() as tk:
        await fixtures.restore(tk, commands)
        roots = [turn for turn in recorded["turns"] if "parent" not in turn]
        (row,) = await tk.reports.usage()
        assert row.usage.input_tokens == sum(turn["usage"]["input_tokens"] for turn in roots) > 0
        assert await outbox.is_backfilled(backend_of(tk))
        assert await archiving.archive_next(backend_of(tk), time.time())
        assert await archived(tk) == {"s"}
        assert fixtures.cut_to(await fixtures.readings(tk), recorded) == recorded
        await archive(tk, "s")
    later = App(Agent("later", model=ScriptedModel("Welcome back.", name="later")))
    async with serving(later) as tk:
        await finished(await tk.session("s").send("Hello again"))
        assert (await tk.session("s").export())[:-2] == recorded["export"]
