"""A writer and a critic take turns on one thread, until the critic is content.

python examples/writer_and_critic.py                               # scripted models, no API key
TURNKEEP_MODEL=openai:MODEL python examples/writer_and_critic.py   # real ones
"""

import asyncio
import os
import uuid

from turnkeep import Agent, App, FlowContext, flow
from turnkeep.testing import ScriptedModel

MODEL = os.environ.get("TURNKEEP_MODEL")

writer = Agent(
    "writer",
    model=MODEL or ScriptedModel("Our tea is really very good indeed.", "Good tea."),
    instructions="Write a slogan, or revise it as the critic says. Reply with the slogan alone.",
)
critic = Agent(
    "critic",
    model=MODEL or ScriptedModel("Make it shorter.", "APPROVED"),
    instructions="Name the slogan's worst fault. If it has none, reply APPROVED.",
)


@flow(uses=[writer, critic])
async def slogan(ctx: FlowContext, product: str, revisions: int = 3) -> str:
    """Write a slogan, and revise it until the critic approves."""
    thread = f"slogan-{ctx.turn}"  # a fresh one for each turn of the session
    draft: str = await ctx.run(writer, product, thread=thread)
    for _ in range(revisions):
        # With no text, an agent reads the thread and speaks next.
        review: str = await ctx.run(critic, thread=thread)
        if review.strip().startswith("APPROVED"):
            break
        draft = await ctx.run(writer, thread=thread)
    return draft


app = App(slogan)


async def main() -> None:
    async with app.dev() as tk:
        turn = await tk.session(f"slogan-{uuid.uuid4().hex[:8]}").send("Tea")
        print(await turn.output(str))


if __name__ == "__main__":
    asyncio.run(main())
