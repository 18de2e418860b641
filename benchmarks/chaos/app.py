"""The app under chaos. An order is a number; its turn looks it up, refunds it and says so."""

import asyncio
import random

from turnkeep import Agent, App, Context, tool
from turnkeep.testing import ScriptedModel, call


def is_gated(order):
    return order % 2 == 0


def is_denied(order):
    return order % 10 == 0


def build(ledger):
    async def work(order, step, effect=None):
        """Takes long enough for kills to land on either side of the effect."""
        pace = random.Random(f"{order} {step}")
        ledger.note("began", order=order, step=step)
        await asyncio.sleep(pace.uniform(0.05, 0.25))
        if effect:
            ledger.note("paid", order=order, key=effect)
        await asyncio.sleep(pace.uniform(0.05, 0.25))
        ledger.note("ended", order=order, step=step)

    @tool(effect="read")
    async def look_up(order: int) -> str:
        await work(order, "look_up")
        return "refundable"

    async def pay(ctx, order):
        await work(order, "refund", effect=ctx.idempotency_key)
        return receipt(order)

    @tool
    async def refund(ctx: Context, order: int) -> str:
        return await pay(ctx, order)

    @tool(approval=True)
    async def gated_refund(ctx: Context, order: int) -> str:
        return await pay(ctx, order)

    def reply(step, answer):
        async def respond(messages):
            parts = [part for message in messages for part in message.parts]
            order = int([part for part in parts if part.part_kind == "user-prompt"][-1].content)
            await work(order, step)
            return answer(order)

        return respond

    model = ScriptedModel(
        reply("plan", lambda order: call("look_up", order=order)),
        reply("act", lambda n: call("gated_refund" if is_gated(n) else "refund", order=n)),
        reply("answer", lambda order: f"Done with {order}."),
        per_turn=True,
    )
    return App(Agent("shop", model=model, tools=[look_up, refund, gated_refund]))


def receipt(order):
    return f"refunded order {order}."
