"""Pydantic AI with its Temporal capability. It has no sessions, so activities keep them in Redis."""

from contextlib import asynccontextmanager

from pydantic_ai import messages as m
from pydantic_ai.durable_exec import temporal as durable
from redis.asyncio import Redis
from temporalio import activity
from temporalio.client import Client
from temporalio.worker import Worker

from benchmarks.peers import workload
from benchmarks.peers.engines.pydantic_ai_workflows.approval import Approval
from benchmarks.peers.engines.pydantic_ai_workflows.fan_out import FanOut
from benchmarks.peers.engines.pydantic_ai_workflows.shared import MESSAGES
from benchmarks.peers.engines.pydantic_ai_workflows.turn import Turn


class Peer:
    def __init__(self, client, redis):
        self._client = client
        self._redis = redis

    @activity.defn
    async def load(self, session: str) -> bytes:
        return await self._redis.get(f"pai:{session}")

    @activity.defn
    async def save(self, session: str, messages: bytes) -> None:
        await self._redis.set(f"pai:{session}", messages)

    async def seed(self, session, size):
        messages = [
            m.ModelRequest([m.UserPromptPart(text)])
            if role == "user"
            else m.ModelResponse([m.TextPart(text)])
            for role, text in workload.history(size)
        ]
        if len(data := MESSAGES.dump_json(messages)) > 2 * 2**20:
            raise OverflowError("over Temporal's payload limit")
        await self.save(session, data)

    async def _start(self, workflow, session):
        return await self._client.start_workflow(
            workflow.run, session, id=f"pai-{session}", task_queue="pai", request_eager_start=True
        )

    async def turn(self, session):
        await (await self._start(Turn, session)).result()

    async def approval(self, session):
        handle = await self._start(Approval, session)
        token, call = await workload.resume_tokens.get()
        workload.approve(call.args["cents"])
        decision = {"approvals": {call.tool_call_id: True}}
        await durable.resolve_external_event(self._client, token, decision)
        await handle.result()

    async def fan_out(self, session):
        await (await self._start(FanOut, session)).result()

    async def events(self, session):
        history = await self._client.get_workflow_handle(f"pai-{session}").fetch_history()
        return len(history.events)

    async def stored(self, session):
        messages = MESSAGES.validate_json(await self.load(session))
        return [getattr(message.parts[-1], "content", None) for message in messages]


@asynccontextmanager
async def engine(servers):
    client = await Client.connect(servers["temporal"], plugins=[durable.PydanticAIPlugin()])
    peer = Peer(client, Redis.from_url(servers["redis"]))
    async with Worker(
        client,
        task_queue="pai",
        workflows=[Turn, Approval, FanOut],
        activities=[peer.load, peer.save],
    ):
        yield peer
