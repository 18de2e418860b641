"""A database that is down, full, replaced or newer, and settings that cannot work."""

import asyncio
import shutil
from dataclasses import replace
from urllib.parse import urlsplit

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from tests.conftest import QUICK
from tests.database.support import archive, on_postgres, on_sqlite, requests, tables
from tests.operations.support import approved, connect, delegating, serving, troubles
from tests.support.failover import Proxy
from tests.support.waiting import eventually
from turnkeep import InvalidInput, Settings, Unavailable
from turnkeep.client import backend_of
from turnkeep.embedded.ports import free_port
from turnkeep.service import database as database_module
from turnkeep.sql import schema
from turnkeep.sql.tables import metadata
from turnkeep.store import WorkerInfo
from turnkeep.workers import running


async def execute(tk, statement):
    await (await backend_of(tk).database.sql()).connection.write(lambda tx: tx.run(text(statement)))


@on_postgres
async def test_with_the_database_down_turns_go_on_and_no_row_is_lost(env, postgres):
    port = urlsplit(postgres).port
    await (proxy := Proxy(free_port())).start()
    url = postgres.replace(str(port), str(urlsplit(proxy.url).port))
    tuning = replace(QUICK, sweep_every=0.2)
    async with connect(database_url=url) as tk, running(delegating()[0], tk, tuning):
        for session in "t/kept", "t/deleted":
            await approved(tk, session)
        await tk.session("t/deleted").delete()
        assert len(await tk.turns.list()) == 2
        with pytest.raises(Unavailable, match="The database at"):
            await tk.reports.usage()
        assert "ended turns wait in Redis" in (await troubles(database_url=url))["database"]
        assert (await tk.budgets.set("t", tokens=1)).spent_is_partial
        proxy.target = port

        async def has_caught_up():
            return len((await tables(tk)).get("usage", ())) == 8

        await eventually(has_caught_up)
        assert {row["session"].split("/")[1] for row in (await tables(tk))["turns"]} == {"kept"}
        assert await troubles(database_url=url) == {}

        async def earlier_spend():
            return (await tk.budgets.list())[0].spent_tokens

        assert await eventually(earlier_spend) == (await tk.reports.usage())[0].usage.total_tokens
    proxy.close()


@on_sqlite
async def test_a_write_that_fails_half_way_loses_nothing_and_counts_nothing_twice(tk, serve):
    await execute(
        tk,
        "CREATE TRIGGER is_full BEFORE INSERT ON turnkeep_usage_totals "
        "BEGIN SELECT RAISE(FAIL, 'database or disk is full'); END",
    )
    await serve(delegating()[0])
    await approved(tk, "t/1")
    with pytest.raises(Unavailable, match="disk is full"):
        await tk.reports.usage()
    await execute(tk, "DROP TRIGGER is_full")
    assert await asyncio.gather(requests(tk), requests(tk)) == [{"t": 4}] * 2


@on_sqlite
async def test_an_older_backup_or_a_new_database_is_filled_from_redis(env, tmp_path):
    app, other = delegating()[0], f"sqlite:///{tmp_path}/other"
    for session in "t/1", "t/2":
        async with serving(app) as tk:
            await approved(tk, session)
        shutil.copy(tmp_path / "db", tmp_path / session[-1])
    shutil.copy(tmp_path / "1", tmp_path / "db")
    async with serving(app) as tk:
        assert await requests(tk) == {"t": 8}
    async with connect(database_url=other) as tk:
        with pytest.raises(Unavailable, match="another database"):
            await tk.reports.usage()
    async with serving(app, database_url=other) as tk:
        assert await requests(tk) == {"t": 8}


@on_sqlite
async def test_turns_that_set_no_markers_are_sent_once_their_worker_has_gone(tk, store):
    async with serving(delegating()[0], database_url=None) as old:
        await store.workers.report(WorkerInfo(id="old", task_queue="q", agents=[]))
        assert await requests(tk) == {}
        await approved(old, "t/1")
        await approved(old, "t/2")
        await archive(tk, "t/1")
        assert await requests(tk) == {"t": 4}
    await store.workers.leave("old")
    assert await requests(tk) == {"t": 8}


async def test_the_migrations_make_the_tables_that_the_code_uses(tk):
    await asyncio.gather(*(troubles() for _ in range(3)))

    def differences(connection):
        options = {"version_table": schema.VERSION_TABLE, "include_name": is_ours}
        return compare_metadata(MigrationContext.configure(connection, opts=options), metadata)

    def is_ours(name, kind, _):
        return kind not in ("table", "index") or (
            name.startswith("turnkeep_") and "search" not in name
        )

    async with (await backend_of(tk).database.sql()).connection._engine.connect() as connection:
        assert await connection.run_sync(differences) == []


@on_sqlite
async def test_a_newer_schema_stops_a_worker_at_its_start(tk):
    await execute(tk, f"UPDATE {schema.VERSION_TABLE} SET version_num = '9999'")
    with pytest.raises(Unavailable, match=r"schema 9999.*Upgrade turnkeep"):
        async with serving(delegating()[0]):
            pass


@on_postgres
async def test_a_wrong_name_or_a_missing_driver_is_an_error_at_the_start(
    env, postgres, monkeypatch
):
    with pytest.raises(Unavailable, match="does not exist") as raised:
        async with serving(delegating()[0], database_url=postgres.replace("@", ":hunter2@") + "x"):
            pass
    assert "hunter2" not in str(raised.value)
    monkeypatch.setattr(database_module, "find_spec", lambda _: None)
    with pytest.raises(InvalidInput, match=r"\[postgres\]"):
        async with connect():
            pass


@pytest.mark.parametrize(
    "url",
    ["db.sqlite", "mysql://u:hunter2@h/d", "sqlite://", "sqlite:///:memory:", "postgresql://h:x/d"],
)
def test_a_bad_url_is_refused_and_not_repeated(url):
    with pytest.raises(InvalidInput, match="postgresql://USER") as raised:
        Settings(database_url=url)
    assert "hunter2" not in str(raised.value)


def test_archiving_needs_a_database():
    with pytest.raises(InvalidInput, match="Set TURNKEEP_DATABASE_URL"):
        replace(Settings(archive_after=1), redis_url="redis://h", temporal_address="h:1")
