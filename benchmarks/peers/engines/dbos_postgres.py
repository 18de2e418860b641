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
    return {"role": "tool", "content": workload.look(n)}


@DBOS.workflow()
def run_turn(session):
    messages = [*load(session), {"role": "user", "content": workload.REQUEST}]
    while "call" in (reply := model(messages)):
        messages += [reply, look(reply["call"])]
    save(session, [*messages, reply])


@DBOS.step()
def paying_model(messages):
    if messages[-1]["role"] == "tool":
        return {"role": "assistant", "content": workload.PAID}
    return {"role": "assistant", "content": None, "call": workload.CENTS}


@DBOS.step()
def pay(cents):
    return {"role": "tool", "content": workload.pay(cents)}


@DBOS.workflow()
def run_approval(session):
    messages = [*load(session), {"role": "user", "content": workload.PAY}]
    while "call" in (reply := paying_model(messages)):
        DBOS.set_event("request", reply["call"])
        assert DBOS.recv() == "approved"
        messages += [reply, pay(reply["call"])]
    save(session, [*messages, reply])


def send_and_approve(session):
    handle = DBOS.start_workflow(run_approval, session)
    workload.approve(DBOS.get_event(handle.workflow_id, "request"))
    DBOS.send(handle.workflow_id, "approved")
    handle.get_result()


@DBOS.step()
def answering_model(question):
    return workload.answer(question)


@DBOS.workflow()
def run_agent(question):
    return answering_model(question)


@DBOS.workflow()
def run_fan_out(session):
    # Started, not enqueued: a queue would add its polling interval.
    handles = [DBOS.start_workflow(run_agent, question) for question in workload.QUESTIONS]
    joined = workload.join(handle.get_result() for handle in handles)
    request = {"role": "user", "content": workload.SURVEY}
    save(session, [request, {"role": "assistant", "content": joined}])


class Peer:
    async def seed(self, session, size):
        write(session, [{"role": role, "content": text} for role, text in workload.history(size)])

    async def turn(self, session):
        await asyncio.to_thread(run_turn, session)

    async def approval(self, session):
        await asyncio.to_thread(send_and_approve, session)

    async def fan_out(self, session):
        await asyncio.to_thread(run_fan_out, session)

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
