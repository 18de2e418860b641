"""What the workers run. Models and tools answer with the time, so that delays can be read off."""

import asyncio
import time

from benchmarks.peers import workload
from benchmarks.peers.engines.ours import model, reply
from turnkeep import Agent, App, Compaction, tool
from turnkeep.testing import call

WINDOW = 128_000


@tool(effect="read")
async def look(n: int) -> str:
    return workload.result(n)


@tool(effect="once")
async def act() -> str:
    return str(time.time())


@tool(approval=True)
async def pay() -> str:
    return str(time.time())


def calling(name):
    def respond(messages):
        last = messages[-1].parts[-1]
        return last.content if last.part_kind == "tool-return" else call(name)

    return model(respond)


async def slowly(messages):
    asked = time.time()
    await asyncio.sleep(float(messages[-1].parts[-1].content))
    return str(asked)


compaction = Compaction(WINDOW, model(lambda _: "The gist. " * 200))
app = App(
    Agent("reader", model=model(reply), tools=[look], compaction=compaction),
    Agent("chatter", model=model(lambda messages: messages[-1].parts[-1].content)),
    Agent("actor", model=calling("act"), tools=[act]),
    Agent("payer", model=calling("pay"), tools=[pay]),
    Agent("slow", model=model(slowly)),
    Agent("talker", model=model(lambda _: f"{time.time()} and more words", delay=0.05)),
)
