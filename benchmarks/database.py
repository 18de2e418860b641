"""The archive's cost in Redis and in time, and reports over many turns in Postgres.

The workers are real processes, and serve this module's `app`.
"""

import argparse
import asyncio
import statistics
import time
from datetime import UTC, datetime, timedelta

from sqlalchemy import text

from benchmarks.scale.rig import rig
from examples.airline.postgres import throwaway_postgres
from turnkeep import Agent, App, TurnState
from turnkeep.core.ids import session_hash
from turnkeep.core.wire import digest
from turnkeep.service import archiving
from turnkeep.sql.tables import USAGE
from turnkeep.sql.writing import tag_hash
from turnkeep.testing import ScriptedModel

APP = "benchmarks.database"
START = datetime(2030, 1, 1, tzinfo=UTC)
TENANTS = 50

app = App(Agent("chat", model=ScriptedModel.using(lambda _: "An answer. " * 90)))


async def timed(work):
    began = time.perf_counter()
    await work
    return 1000 * (time.perf_counter() - began)


async def archive(r, session):
    while not await archiving.archive(r.backend, session_hash(session), time.time()):  # noqa: ASYNC110
        await asyncio.sleep(0.05)


async def redis_bytes(r):
    db = r.backend.store._db
    keys = [key async for key in db.scan() if not key.endswith(("workers", "about"))]
    return sum(await db.read_many([("MEMORY USAGE", key, "SAMPLES", 0) for key in keys]))


async def archives(url):
    async with rig(TURNKEEP_DATABASE_URL=url) as r:
        worker = r.worker(APP)
        for turns, count in (1, 200), (100, 20):
            before, sessions = await redis_bytes(r), [f"acme/{turns}-{n}" for n in range(count)]

            async def fill(session, turns=turns):
                for _ in range(turns):
                    await r.run("chat", "A message. " * 90, session)

            await asyncio.gather(*map(fill, sessions))
            full = await redis_bytes(r) - before
            for session in sessions:
                await archive(r, session)
            left = await redis_bytes(r) - before
            yield (
                f"Redis for a session of {2 * turns} messages of 1 KB, and once it is archived",
                f"{full / count:,.0f} and {left / count:,.0f} bytes",
            )
        for session in sessions[::2]:
            await r.tk.session(session).info()
        worker.stop()
        r.worker(APP)
        await r.run("chat")
        times = [await timed(r.run("chat", "Go on.", session)) for session in sessions]
        cold, restored = statistics.median(times[::2]), statistics.median(times[1::2])
        yield (
            "A turn on 200 messages that the worker has not seen: in Redis, and archived",
            f"{cold:.0f} and {restored:.0f} ms ({restored / cold:.1f} times)",
        )


async def seed(r, first, last):
    """Turns spread evenly over 30 days, each with two requests. One in 100 calls `refund`."""
    db = (await r.backend.database.sql()).connection
    state = TurnState(id="t", session="s", status="completed", created_at=START, text="word " * 60)
    tenants = ",".join(f"'{digest(f'tenant{n}')}'" for n in range(TENANTS))
    rows = f"""FROM (SELECT n, at, (ARRAY[{tenants}])[n % {TENANTS} + 1] AS tenant_hash,
            lpad((extract(epoch FROM at) * 1e6)::bigint::text, 17, '0') || '-' || n AS key
        FROM (SELECT n, timestamptz '{START}' + random() * interval '30 days' AS at
            FROM generate_series({first}, {last - 1}) n) times) turns"""
    sums = ", ".join(f"sum({name})" for name in USAGE)
    tags = f"""(VALUES ('{tag_hash("agent", "chat")}', 1), ('{tag_hash("tool", "look")}', 2),
        ('{tag_hash("tool", "refund")}', 100)) tags (hash, every)"""
    statements = [
        f"CREATE TEMP TABLE seeded ON COMMIT DROP AS SELECT * {rows} ORDER BY key",
        """INSERT INTO turnkeep_turns (app, key, id, root, session_hash, tenant_hash, status,
            created_at, ended_at, last_rev, search, sealed)
        SELECT 'scale', key, n, n / 5, n / 5, tenant_hash, 'completed', at, at, 3,
            'where is order ' || md5(n::text), :state FROM seeded""",
        f"""INSERT INTO turnkeep_tags (app, hash, turn, kind, name_hash, sealed)
        SELECT 'scale', hash, key, 'tool', hash, '""' FROM seeded, {tags} WHERE n % every = 0""",
        """INSERT INTO turnkeep_usage SELECT 'scale', key, step, n / 5, tenant_hash, NULL, 'model',
            'agent' || n % 3, 'model' || step, at, at::date, 1, 900, 100, 0, 0, 0.01, 0
        FROM seeded, generate_series(1, 2) step""",
        "DELETE FROM turnkeep_usage_totals",
        f"""INSERT INTO turnkeep_usage_totals
        SELECT app, span, date_trunc(span, at, 'UTC'), tenant_hash, agent, model, NULL, min(day), {sums}
        FROM turnkeep_usage, unnest(ARRAY['day', 'hour']) span GROUP BY 1, 2, 3, 4, 5, 6""",
        *(
            f"""INSERT INTO turnkeep_tenants VALUES ('scale', '{digest(f"tenant{n}")}', NULL,
            '"tenant{n}"') ON CONFLICT DO NOTHING"""
            for n in range(TENANTS)
        ),
    ]

    async def write(tx):
        for statement in statements:
            await tx.run(text(statement), [{"state": state.encode().decode()}])

    await db.write(write, timeout=3600)
    async with db._engine.connect() as connection:
        await connection.execution_options(isolation_level="AUTOCOMMIT")
        await connection.exec_driver_sql("VACUUM ANALYZE")


async def reports(url, turns):
    week, month = START + timedelta(days=23), (START, START + timedelta(days=31))
    ragged = START + timedelta(hours=7, minutes=20), START + timedelta(days=29, hours=7, minutes=20)
    async with rig(TURNKEEP_DATABASE_URL=url) as r:
        tk, page = r.tk, {"limit": 50, "newest_first": True}
        questions = {
            "50 turns that called a rare tool last week": lambda: tk.turns.list(
                tool="refund", since=week, **page
            ),
            "50 of one agent that called a common tool": lambda: tk.turns.list(
                tool="look", agent="chat", **page
            ),
            "A search that matches one turn": lambda: tk.turns.list(search="c4ca4238a0b9", **page),
            "A calendar month's usage by tenant": lambda: tk.reports.usage(*month),
            "The same from and to the middle of an hour": lambda: tk.reports.usage(*ragged),
        }
        times = {name: [] for name in questions}
        for first, last in (0, turns // 10), (turns // 10, turns):
            await seed(r, first, last)
            for name, ask in questions.items():
                assert await ask()
                times[name].append(statistics.median([await timed(ask()) for _ in range(15)]))
        for name, (few, many) in times.items():
            among = f"{name}, among {turns // 10:,} and {turns:,}"
            yield among, f"{few:.1f} and {many:.1f} ms ({many / few:.1f} times)"


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=1_000_000)
    turns = parser.parse_args().turns
    print("| Measure | Result |\n|---|---|")
    for part in archives, lambda url: reports(url, turns):
        with throwaway_postgres() as url:
            async for measure, result in part(url):
                print(f"| {measure} | {result} |", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
