"""A flow whose worker is killed at each point where it can stand."""

from tests.flows.apps import agent, waiting
from tests.support.waiting import eventually, finished, next_ask
from turnkeep import App, flow, tool


def build(ledger):
    @tool(approval=True)
    async def pay(cents: int) -> str:
        ledger.note("paid")
        return f"paid {cents}"

    @tool
    async def ship() -> str:
        await ledger.passing("shipped")
        return "shipped"

    async def write(_):
        await ledger.passing("writing")
        return "written"

    writer = agent("writer", write)

    @flow(uses=[pay, ship, writer])
    async def order(ctx) -> list:
        paid = await ctx.call(pay, cents=await ctx.ask("How much?", int))
        await ctx.sleep(1)
        packed = await ctx.event("packed")
        return [paid, packed, await ctx.call(ship), await ctx.run(writer, "A receipt")]

    return App(order)


async def test_a_flow_killed_in_each_wait_and_after_an_effect_does_each_effect_once(
    shop, tk, temporal
):
    ledger = shop.ledger
    ledger.hold("shipped")
    ledger.hold("writing")
    await shop.worker(build)
    turn = await shop.session.send("Go")

    async def is_idle():
        raw = (await temporal.get_workflow_handle(turn.id).describe()).raw_description
        return not (raw.pending_activities or raw.HasField("pending_workflow_task"))

    async def kill_and_replace(held_at=None):
        # A wait shows before the task that opened it has ended.
        await (shop.reached(held_at) if held_at else eventually(is_idle))
        shop.workers[-1].kill()
        if held_at:
            ledger.release(held_at)
        await shop.worker(build)

    async def waits_for_event():
        return (await waiting(turn)).waits[0].event

    ask = await next_ask(turn, "question")
    await kill_and_replace()
    await tk.inbox.answer(ask.id, "500", by="ana")

    ask = await next_ask(turn, "approval")
    await kill_and_replace()
    await tk.inbox.approve(ask.id, by="ana")

    await waiting(turn)  # the sleep
    await kill_and_replace()

    await eventually(waits_for_event)
    await kill_and_replace()
    await shop.session.notify("packed", "packed")

    await kill_and_replace(held_at="shipped")
    ask = await next_ask(turn, "unknown_outcome")
    await tk.inbox.resolve(ask.id, by="ana", outcome="happened", result="seen to ship")

    await kill_and_replace(held_at="writing")

    assert (await finished(turn)).output == ["paid 500", "packed", "seen to ship", "written"]
    assert [ledger.count(point) for point in ("paid", "shipped", "writing")] == [1, 1, 2]
    assert [ask.kind for ask in await turn.asks()] == ["question", "approval", "unknown_outcome"]
