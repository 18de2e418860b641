"""Pydantic AI with its Temporal capability. It has no sessions, so activities keep them in Redis."""

from contextlib import asynccontextmanager
from datetime import timedelta

from temporalio import activity, workflow

with workflow.unsafe.imports_passed_through():
    from pydantic_ai import Agent
    from pydantic_ai import messages as m
    from pydantic_ai.durable_exec import temporal as durable
    from pydantic_ai.models.function import FunctionModel
    from pydantic_ai.usage import RequestUsage
    from redis.asyncio import Redis
    from temporalio.client import Client
    from temporalio.worker import Worker

    from benchmarks.peers import workload

MESSAGES = m.ModelMessagesTypeAdapter
SHORT = timedelta(seconds=30)


async def reply(messages, _):
    made = workload.calls_made(
        getattr(each.parts[-1], "content", None) for each in reversed(messages)
    )
    done = made == workload.TOOL_CALLS
    part = m.TextPart(workload.ANSWER) if done else m.ToolCallPart("look", {"n": made})
    # With usage given, the test model does not count the whole history's tokens.
    return m.ModelResponse([part], usage=RequestUsage(input_tokens=1, output_tokens=1))


async def look(n: int) -> str:
    return workload.result(n)


agent = Agent(
    FunctionModel(reply), name="bench", tools=[look], capabilities=[durable.TemporalDurability()]
)


@workflow.defn
class Turn(durable.PydanticAIWorkflow):
    __pydantic_ai_agents__ = (agent,)

    @workflow.run
    async def run(self, session: str) -> None:
        stored = await workflow.execute_activity(
            "load", session, result_type=bytes, start_to_close_timeout=SHORT
        )
        done = await agent.run(workload.REQUEST, message_history=MESSAGES.validate_json(stored))
        await workflow.execute_activity(
            "save", args=[session, done.all_messages_json()], start_to_close_timeout=SHORT
        )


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

    async def turn(self, session):
        await self._client.execute_workflow(
            Turn.run, session, id=f"pai-{session}", task_queue="pai", request_eager_start=True
        )

    async def stored(self, session):
        messages = MESSAGES.validate_json(await self.load(session))
        return [getattr(message.parts[-1], "content", None) for message in messages]


@asynccontextmanager
async def engine(servers):
    client = await Client.connect(servers["temporal"], plugins=[durable.PydanticAIPlugin()])
    peer = Peer(client, Redis.from_url(servers["redis"]))
    async with Worker(
        client, task_queue="pai", workflows=[Turn], activities=[peer.load, peer.save]
    ):
        yield peer
