"""Tools and agents that keep a turn from moving, for as long as a test wants."""

import asyncio

from pydantic_ai.exceptions import ModelHTTPError

from tests.support.waiting import eventually
from turnkeep import Agent, tool
from turnkeep.testing import ScriptedModel, call


class Slow:
    """`tool` is named `slow`, and returns once `release` is set."""

    def __init__(self, effect="once"):
        self.entered, self.release = asyncio.Event(), asyncio.Event()

        @tool(effect=effect)
        async def slow() -> str:
            self.entered.set()
            await self.release.wait()
            return "finished"

        self.tool = slow
        self.agent = Agent("clerk", model=ScriptedModel(call("slow"), "Done."), tools=[slow])


def with_no_worker():
    @tool(task_queue="gpu")
    async def render() -> str:
        return "rendered"

    return Agent("artist", model=ScriptedModel(call("render"), "Done."), tools=[render])


def overloaded():
    busy = ModelHTTPError(503, "scripted", "overloaded")
    return Agent("artist", model=ScriptedModel.using(lambda _: busy))


def above(agent, name="lead", tasks=("Do it",)):
    calls = [call(f"delegate_to_{agent.name}", task=task) for task in tasks]
    return Agent(name, model=ScriptedModel(calls, "Done."), subagents=[agent])


async def state_when(turn, check):
    async def read():
        state = await turn.state()
        return check(state) and state

    return await eventually(read)
