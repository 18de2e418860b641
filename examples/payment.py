"""A payment that asks for a secret code, then waits for the bank's callback.

python examples/payment.py
"""

import asyncio
import uuid
from datetime import timedelta

from pydantic import BaseModel, SecretStr

from turnkeep import App, Context, FlowContext, ToolError, flow, tool


class Callback(BaseModel):
    paid: bool


@tool(on_error="ask")
def charge(ctx: Context, order: str, cents: int, code: SecretStr) -> None:
    """Start a payment. The bank calls back with its outcome."""
    if code.get_secret_value() != "314159":
        raise ToolError("The code is wrong.")
    print(f"Charging {cents} cents for {order}, key {ctx.idempotency_key}")


@flow(uses=[charge])
async def pay(ctx: FlowContext, order: str, cents: int) -> str:
    """Take the payment for an order."""
    try:
        # The flow gets only a handle. The code itself is in no history.
        code = await ctx.ask("The code from your bank?", secret=True, expires=timedelta(minutes=5))
        await ctx.call(charge, order=order, cents=cents, code=code)
    except (TimeoutError, ToolError) as error:
        return f"Not charged. {error}"
    try:
        callback = await ctx.event(f"payment:{order}", Callback, timeout=timedelta(hours=1))
    except TimeoutError:
        return "The bank has not called back. Check with it before charging again."
    return "Paid." if callback.paid else "Declined."


app = App(pay)


async def main() -> None:
    async with app.dev() as tk:
        session = tk.session(f"pay-{uuid.uuid4().hex[:8]}")
        turn = await session.send(args={"order": "A1", "cents": 4200})
        (ask,) = (await turn.wait()).asks
        await tk.inbox.answer(ask.id, "314159", by="ana")
        # Your webhook's handler does this. With the key, a second delivery counts for nothing.
        await session.notify("payment:A1", Callback(paid=True), key="delivery-1")
        print(await turn.output(str))


if __name__ == "__main__":
    asyncio.run(main())
