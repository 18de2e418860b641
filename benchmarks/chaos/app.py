"""The app under chaos. An order's turn looks it up, refunds it and says so."""

import asyncio
import os
import random
from contextlib import suppress

import httpx2
from pydantic import BaseModel
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.usage import RequestUsage

from benchmarks.chaos import gateway
from benchmarks.chaos.orders import BRANCHES, FULL, gateway_fault, is_gated, preview, receipt
from turnkeep import Agent, App, Context, Denied, FlowContext, Guard, Reject, flow, tool
from turnkeep.testing import ScriptedModel, call

POISON = "poison"
OUTAGE = "outage"
FLOW = "settle"


class Account(BaseModel):
    refunded: list[int] = []


class Rules(Guard):
    async def message(self, ctx, text):
        if text.isdecimal() and FULL.refuses_message(int(text)):
            raise Reject("This order is not taken.")

    async def call(self, ctx, tool, args):
        if tool.endswith("refund") and FULL.refuses_call(args["order"]):
            raise Reject("This order is not refunded.")


class BilledModel(ScriptedModel):
    """Keeps its own bill in the ledger, as a provider would."""

    def __init__(self, ledger, agent, *replies):
        super().__init__(*replies, name=agent, per_turn=True)
        self._ledger = ledger

    async def _respond(self, messages):
        self.requests.clear()  # They would add up for as long as the worker lives.
        response = await super()._respond(messages)
        order, branch = _task(messages)
        (part,) = response.parts
        reply = getattr(part, "tool_name", "text")
        tokens = {"input_tokens": 100 + order % 97, "output_tokens": len(reply) + order % 11}
        response.usage = RequestUsage(**tokens)
        request = f"{branch} {reply}"
        self._ledger.note("billed", order=order, agent=self.model_name, request=request, **tokens)
        return response


def _task(messages):
    """The order, and for an agent that a flow runs, its branch."""
    parts = [part for message in messages for part in message.parts]
    text = [part for part in parts if part.part_kind == "user-prompt"][-1].content
    order, _, branch = text.partition(" ")
    return int(order), branch


def _refund_tool(order):
    return "gated_refund" if is_gated(order) else "refund"


def build(ledger, *, full):
    async def work(order, step, branch="", effect=None):
        """Takes long enough for kills to land on either side of the effect."""
        pace = random.Random(f"{order} {step}{branch}")
        ledger.note("began", order=order, step=step, branch=branch)
        await asyncio.sleep(pace.uniform(0.05, 0.25))
        if effect:
            ledger.note("paid", order=order, **effect)
        await asyncio.sleep(pace.uniform(0.05, 0.25))
        ledger.note("ended", order=order, step=step, branch=branch)

    @tool(effect="read")
    async def look_up(order: int) -> str:
        await work(order, "look_up")
        return "refundable"

    async def pay(ctx, order):
        account = ctx.state if full else Account()
        await work(order, "refund", effect={"key": ctx.idempotency_key, "saw": account.refunded})
        account.refunded.append(order)
        if fault := gateway_fault(order):
            ledger.note("client error", order=order)
            url = (ledger.folder / gateway.ADDRESS_FILE).read_text()
            async with httpx2.AsyncClient(trust_env=False, verify=False) as http:  # plain HTTP
                (await http.post(f"{url}/{fault}")).raise_for_status()
        return receipt(order)

    @tool
    async def refund(ctx: Context, order: int) -> str:
        return await pay(ctx, order)

    async def show_refund(ctx, args):
        return preview(args["order"], ctx.state.refunded)

    @tool(approval=True, preview=show_refund if full else None)
    async def gated_refund(ctx: Context, order: int) -> str:
        return await pay(ctx, order)

    @tool(effect="read")
    async def parse(ctx: Context) -> str:
        ledger.note("poisoned", turn=ctx.turn)
        os._exit(1)

    def reply(step, answer):
        async def respond(messages):
            order, branch = _task(messages)
            if ledger.is_held(OUTAGE):
                ledger.note("refused")
                raise ModelHTTPError(random.choice([429, 503]), "scripted")
            await work(order, step, branch)
            return answer(order)

        return respond

    model = BilledModel(
        ledger,
        "shop",
        reply("plan", lambda order: call("look_up", order=order)),
        reply("act", lambda order: call(_refund_tool(order), order=order)),
        reply("answer", lambda order: f"Done with {order}."),
    )
    shop = Agent("shop", model=model, tools=[look_up, refund, gated_refund])
    poison = Agent(POISON, model=ScriptedModel(call("parse")), tools=[parse])
    if not full:
        return App(shop, poison)

    checker = Agent("checker", model=BilledModel(ledger, "checker", reply("check", str)))

    @flow(name=FLOW, uses=[checker, refund, gated_refund])
    async def settle(ctx: FlowContext, order: str) -> str:
        """Has an order checked, waits, asks a person, and refunds it."""
        checks = await asyncio.gather(*(ctx.run(checker, f"{order} {n}") for n in range(BRANCHES)))
        await ctx.sleep(1)
        answer = await ctx.ask(f"Confirm {order}")
        if {*checks, answer} != {order}:
            return f"Mixed up: {checks}, {answer}"
        with suppress(Denied):
            await ctx.call(gated_refund if is_gated(int(order)) else refund, order=int(order))
        return f"Done with {order}."

    return App(shop, poison, settle, state=Account, guards=[Rules()])
