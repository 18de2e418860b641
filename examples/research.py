"""A research pipeline: one agent plans, several search at once, and one writes.

python examples/research.py                               # scripted models, no API key
TURNKEEP_MODEL=openai:MODEL python examples/research.py   # real ones
"""

import asyncio
import os
import uuid

from pydantic import BaseModel

from turnkeep import Agent, App, FlowContext, flow
from turnkeep.testing import ScriptedModel, call

MODEL = os.environ.get("TURNKEEP_MODEL")


class Plan(BaseModel):
    questions: list[str]


plans = ScriptedModel(call("final_result", questions=["the cost", "the output", "storage"]))
notes = ScriptedModel.using(lambda sent: f"A note on {sent[-1].parts[-1].content}.")
reports = ScriptedModel.using(lambda sent: f"Report\n{sent[-1].parts[-1].content}")

planner = Agent("planner", model=MODEL or plans, instructions="List 3 questions.", output=Plan)
searcher = Agent("searcher", model=MODEL or notes, instructions="Answer in two sentences.")
writer = Agent("writer", model=MODEL or reports, instructions="Make these notes a short report.")


@flow(uses=[planner, searcher, writer])
async def research(ctx: FlowContext, topic: str) -> str:
    """Research a topic and write a report."""
    plan: Plan = await ctx.run(planner, topic)
    # If the worker dies here, the searches that have ended do not run again.
    found = await asyncio.gather(*(ctx.run(searcher, question) for question in plan.questions))
    report: str = await ctx.run(writer, "\n".join(found))
    return report


app = App(research)


async def main() -> None:
    async with app.dev() as tk:
        turn = await tk.session(f"research-{uuid.uuid4().hex[:8]}").send("Solar power")
        print(await turn.output(str))


if __name__ == "__main__":
    asyncio.run(main())
