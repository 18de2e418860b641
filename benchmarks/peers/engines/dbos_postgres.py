"""DBOS on Postgres, with hand-written steps. The session is a row of JSON."""

import asyncio
import json
from contextlib import asynccontextmanager

from dbos import DBOS
from psycopg_pool import ConnectionPool

from benchmarks.peers import workload

pools = []


def read(session):
    with pools[0].connection() as connection:
        row = connection.execute("SELECT body FROM sessions WHERE id = %s", [session]).fetchone()
    return json.loads(row[0])


def write(session, messages):
    with pools[0].connection() as connection:
        connection.execute(
            "INSERT INTO sessions VALUES (%s, %s) ON CONFLICT (id) DO UPDATE SET body = EXCLUDED.body",
            [session, json.dumps(messages)],
        )


@DBOS.step()
def load(session):
    return read(session)


@DBOS.step()
def save(session, messages):
    write(session, messages)


@DBOS.step()
def model(messages):
    made = workload.calls_made(message["content"] for message in reversed(messages))
    if made == workload.TOOL_CALLS:
        return {"role": "assistant", "content": workload.ANSWER}
    return {"role": "assistant", "content": None, "call": made}


@DBOS.step()
def look(n):
    return {"role": "tool", "content": workload.result(n)}


@DBOS.workflow()
def run_turn(session):
    messages = [*load(session), {"role": "user", "content": workload.REQUEST}]
    while "call" in (reply := model(messages)):
        messages += [reply, look(reply["call"])]
    save(session, [*messages, reply])


class Peer:
    async def seed(self, session, size):
        write(session, [{"role": role, "content": text} for role, text in workload.history(size)])

    async def turn(self, session):
        await asyncio.to_thread(run_turn, session)

    async def stored(self, session):
        return [message["content"] for message in read(session)]


@asynccontextmanager
async def engine(servers):
    with ConnectionPool(servers["postgres"]) as pool:
        pools.append(pool)
        with pool.connection() as connection:
            connection.execute(
                "CREATE TABLE IF NOT EXISTS sessions (id text PRIMARY KEY, body text)"
            )
        config = {"name": "bench", "system_database_url": servers["postgres"], "log_level": "ERROR"}
        DBOS(config={**config, "run_admin_server": False})
        DBOS.launch()
        try:
            yield Peer()
        finally:
            DBOS.destroy()
