"""The demo's agents, and the worker process that runs them."""

import asyncio
import os
import sys
from pathlib import Path
from typing import Any

from turnkeep import Agent, App, Context, ToolError, connect, tool, workers
from turnkeep.settings import Settings
from turnkeep.testing import ScriptedModel, call


def shop(ledger: Path, model: str | None) -> App:
    @tool(effect="read")
    def lookup(order: str) -> dict[str, str | int]:
        """Find an order."""
        if order != "A1":
            raise ToolError(f"There is no order {order}.")
        return {"order": order, "item": "teapot", "cents": 4200}

    def refund_preview(ctx: Context, args: dict[str, Any]) -> str:
        order = lookup(args["order"])
        return (
            f"Pay back ${args['cents'] / 100:.2f} of the ${int(order['cents']) / 100:.2f} "
            f"that was charged for the {order['item']} in order {order['order']}."
        )

    @tool(approval=True, on_error="ask", preview=refund_preview)
    def refund(order: str, cents: int) -> str:
        """Refund an order."""
        # Not idempotent, on purpose: a second run would show as a second line.
        with ledger.open("a", encoding="utf-8") as file:
            file.write(f"refund order={order!r} cents={cents} worker={os.getpid()}\n")
        return "Refunded."

    billing = Agent(
        "billing",
        model=model
        or ScriptedModel(
            call("lookup", order="A1"),
            call("refund", order="A1", cents=4200),
            "I have refunded $42.00 for your teapot. Sorry that it arrived broken.",
        ),
        instructions="Look the order up, refund it in full without asking, then say so briefly.",
        tools=[lookup, refund],
    )
    triage = Agent(
        "triage",
        model=model or ScriptedModel(call("handoff_to_billing")),
        instructions="Hand every request for a refund to billing at once.",
        handoffs=[billing],
    )
    return App(triage)


async def work(home: str, ledger: str, model: str | None = None) -> None:
    """Run a worker, and print `ready`. Stop when stdin closes, as it does however the demo ends."""
    app = shop(Path(ledger), model)
    async with connect(settings=Settings(home=Path(home))) as tk, workers.running(app, tk):
        print("ready", flush=True)
        await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(work(*sys.argv[1:]))
