"""turnkeep's round trips with none of its logic, to show how much of a turn is the servers'.

One eager activity reads the session, makes pydantic-ai's messages of it, and syncs each message to
Redis. There is no model, queue, fence, hash, validation, index or event.
"""

import asyncio
import gc
import json
from contextlib import asynccontextmanager
from datetime import timedelta

from pydantic_ai import messages as m
from redis.asyncio import Redis
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from benchmarks.peers import workload


@workflow.defn
class Turn:
    @workflow.run
    async def run(self, session: str) -> None:
        await workflow.execute_activity(
            "work", session, start_to_close_timeout=timedelta(minutes=1)
        )


class Skeleton:
    def __init__(self, client, redis):
        self._client = client
        self._redis = redis
        self._done = asyncio.Event()

    async def _read(self, session):
        return map(json.loads, await self._redis.lrange(f"skeleton:{session}", 0, -1))

    async def _write(self, session, *messages):
        await self._redis.rpush(f"skeleton:{session}", *map(json.dumps, messages))

    @activity.defn
    async def work(self, session: str) -> None:
        _prompt = [
            m.ModelRequest([m.UserPromptPart(text)])
            if role == "user"
            else m.ModelResponse([m.TextPart(text)])
            for role, text in await self._read(session)
        ]
        await self._write(session, ("user", workload.REQUEST))
        for n in range(workload.TOOL_CALLS):
            await self._write(session, ("assistant", None))
            await self._write(session, ("tool", workload.look(n)))
        await self._write(session, ("assistant", workload.ANSWER))
        self._done.set()

    async def seed(self, session, size):
        if size:
            await self._write(session, *workload.history(size))

    async def turn(self, session):
        self._done.clear()
        await self._client.start_workflow(
            Turn.run, session, id=session, task_queue="skeleton", request_eager_start=True
        )
        await self._done.wait()

    async def stored(self, session):
        return [text for _, text in await self._read(session)]


@asynccontextmanager
async def engine(servers):
    gc.set_threshold(50_000, 1, 1)  # as in a turnkeep worker
    client, runner = await Client.connect(servers["temporal"]), UnsandboxedWorkflowRunner()
    skeleton = Skeleton(client, Redis.from_url(servers["redis"]))
    async with Worker(
        client,
        task_queue="skeleton",
        workflows=[Turn],
        activities=[skeleton.work],
        workflow_runner=runner,
    ):
        yield skeleton
