"""The agent, with its tools, state and guards."""

import re
import sys
from pathlib import Path
from typing import Any

from fastmcp.client.transports import StdioTransport
from pydantic import BaseModel, PositiveInt
from pydantic_ai import NativeOutput, WebSearchTool
from pydantic_ai.mcp import MCPToolset

from turnkeep import (
    Agent,
    App,
    Approval,
    Context,
    Guard,
    Reject,
    Retry,
    ToolError,
    Toolset,
    ask_user,
    tool,
)

from .deps import Deps


class Booking(BaseModel):
    seat: str | None = None
    refunded_cents: int = 0


class Outcome(BaseModel):
    reply: str
    seat: str | None = None
    """The customer's seat, if the reply names one."""


Ctx = Context[Deps, Booking]


def customer_of(ctx: Ctx) -> str:
    return ctx.session.split("/")[1]


@tool(effect="idempotent")
async def move(ctx: Ctx, seat: str) -> str:
    """Move the customer to a free seat."""
    await ctx.progress(f"Checking {seat}")
    mine = {"airline": ctx.tenant, "customer": customer_of(ctx), "seat": seat}
    async with ctx.deps.pool.connection() as db:  # one transaction, which an error rolls back
        await db.execute(
            "update seats set customer = null where airline = %(airline)s and customer = %(customer)s",
            mine,
        )
        taken = await db.execute(
            "update seats set customer = %(customer)s "
            "where airline = %(airline)s and seat = %(seat)s and customer is null",
            mine,
        )
        if not taken.rowcount:
            raise ToolError(f"Seat {seat} is not free.")
    ctx.state.seat = seat
    return f"Moved to {seat}."


@tool(on_error="ask", approval=lambda ctx, args: "supervisor" not in ctx.roles)
async def refund(ctx: Ctx, cents: PositiveInt) -> str:
    """Refund a part of the fare."""
    await ctx.deps.value(
        "insert into refunds values (%s, %s, %s, %s) returning cents",
        *(ctx.idempotency_key, ctx.tenant, customer_of(ctx), cents),
    )
    ctx.state.refunded_cents += cents
    return f"Refunded {cents} cents."


@tool(effect="read", enabled=lambda ctx: "staff" in ctx.roles)
async def passengers(ctx: Ctx) -> Any:
    """Who sits where."""
    sql = "select json_object_agg(seat, customer) from seats where airline = %s"
    return await ctx.deps.value(sql, ctx.tenant)


async def loyalty_key(ctx: Ctx) -> str | None:
    return await ctx.deps.loyalty_key(ctx.tenant)


async def loyalty_server(ctx: Ctx) -> MCPToolset[Any]:
    script, env = (
        Path(__file__).with_name("loyalty.py"),
        {"LOYALTY_KEY": await loyalty_key(ctx) or ""},
    )
    return MCPToolset(StdioTransport(sys.executable, [str(script)], env=env))


class NoCards(Guard):
    def message(self, ctx: Ctx, text: str) -> str:
        return re.sub(r"\b\d{4}([ -]?\d{4}){3}\b", "[card]", text)

    def result(self, ctx: Ctx, tool: str, text: str) -> str:
        return self.message(ctx, text)


class RefundLimits(Guard):
    def call(self, ctx: Ctx, tool: str, args: dict[str, Any]) -> Approval | None:
        total = ctx.state.refunded_cents + args["cents"] if tool == "refund" else 0
        if total > 100_000:
            raise Reject("Refunds of over $1,000 for one booking are made by post.")
        return Approval(roles="finance") if total > 20_000 else None


class TrueSeat(Guard):
    async def answer(self, ctx: Ctx, output: Outcome) -> None:
        sql = "select seat from seats where airline = %s and customer = %s"
        seat = await ctx.deps.value(sql, ctx.tenant, customer_of(ctx))
        if output.seat not in (None, seat):
            raise Retry(f"The customer's seat is {seat or 'not chosen yet'}.")


def create_desk(deps: Deps) -> App:
    loyalty = Toolset(loyalty_server, key=loyalty_key, enabled=loyalty_key, effect="read")
    desk = Agent(
        "desk",
        model=lambda ctx: ctx.deps.model_of(ctx.tenant),
        instructions=lambda ctx: f"You help customers of {ctx.tenant}. Booking: {ctx.state}",
        tools=[move, refund, passengers, ask_user, loyalty, WebSearchTool()],
        output=NativeOutput(Outcome),
        guards=[TrueSeat()],
    )
    return App(desk, deps=lambda: deps, state=Booking, guards=[NoCards(), RefundLimits()])
