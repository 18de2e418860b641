import asyncio
from typing import Annotated
from uuid import uuid4

from pydantic import Field

from tests.support.waiting import eventually, finished
from turnkeep import Agent, tool
from turnkeep.testing import ScriptedModel, call


async def test_an_idempotent_call_that_runs_again_keeps_its_made_up_defaults(tk, serve):
    seen = []

    @tool(effect="idempotent")
    async def put(ref: Annotated[str, Field(default_factory=lambda: uuid4().hex)]):
        seen.append(ref)
        if len(seen) == 1:
            await asyncio.Event().wait()

    agent = Agent("a", model=ScriptedModel(call("put"), "ok"), tools=[put])
    worker = await serve(agent, drain=0.1)
    turn = await tk.session("s").send("Put")
    await eventually(lambda: seen)
    await worker.aclose()
    await serve(agent)
    await finished(turn)
    assert seen == [seen[0]] * 2
