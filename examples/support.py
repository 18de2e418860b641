"""A shop's support desk. Refunds wait for a person.

    turnkeep dev examples/support.py     # in one terminal
    turnkeep chat cust-42                # in another: "Please refund order A1"

Its model is a few rules, so it needs no API key. Set TURNKEEP_MODEL=openai:gpt-6.1-sol for a real one.
"""

import os
import re
from typing import Any

from pydantic_ai.messages import ModelMessage, ToolReturnPart, UserPromptPart

from turnkeep import Agent, App, Context, ToolError, tool
from turnkeep.testing import ScriptedModel, call

ORDERS = {"A1": ("teapot", 4200), "B2": ("lamp", 8900), "C3": ("notebook", 650)}


@tool(effect="read")
def lookup(order: str) -> dict[str, str | int]:
    """Find an order."""
    if order not in ORDERS:
        raise ToolError(f"There is no order {order}. The orders are {', '.join(ORDERS)}.")
    item, cents = ORDERS[order]
    return {"order": order, "item": item, "cents": cents}


def describe_refund(ctx: Context, args: dict[str, Any]) -> str:
    item, paid = ORDERS[args["order"]]
    return f"Pays back ${args['cents'] / 100:.2f} of the ${paid / 100:.2f} paid for the {item}."


@tool(approval=True, preview=describe_refund, on_error="ask")
def refund(ctx: Context, order: str, cents: int) -> str:
    """Refund an order."""
    # A real shop would call its payment provider here, with the key.
    return f"Refunded ${cents / 100:.2f} for order {order}, reference {ctx.idempotency_key[:8]}."


def rules(messages: list[ModelMessage]) -> Any:
    parts = [part for message in messages for part in message.parts]
    said = [str(part.content).upper() for part in parts if isinstance(part, UserPromptPart)]
    orders = re.findall(r"\b[A-Z]\d+\b", said[-1]) if said else []
    # A bare order number answers the question "which order?".
    wants_refund = "REFUND" in " ".join(said[-2:] if orders == said[-1:] else said[-1:])
    if parts and isinstance(result := parts[-1], ToolReturnPart):
        if not isinstance(found := result.content, dict):
            return str(result.content)
        if wants_refund:
            return call("refund", order=found["order"], cents=found["cents"])
        return f"Order {found['order']} is a {found['item']}, at ${found['cents'] / 100:.2f}."
    if orders:
        return call("lookup", order=orders[0])
    if wants_refund:
        return f"Which order should I refund: {', '.join(ORDERS)}?"
    return 'I am a scripted support agent. Try "What is order B2?" or "Refund order A1".'


support = Agent(
    "support",
    model=os.environ.get("TURNKEEP_MODEL") or ScriptedModel.using(rules, name="rules", delay=0.02),
    instructions="You help a shop's customers. Look an order up before you refund it. Be brief.",
    tools=[lookup, refund],
)
app = App(support)
