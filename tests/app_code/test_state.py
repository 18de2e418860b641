"""Session state is kept with the result of the call that changed it."""

import logging
from datetime import date
from decimal import Decimal
from uuid import uuid4

import pytest
from pydantic import BaseModel, Field, model_validator

from tests.app_code.apps import app_of
from tests.support.waiting import eventually, finished, next_ask, results_of
from turnkeep import (
    Agent,
    Compaction,
    Context,
    OutcomeUnknown,
    Resolution,
    ToolError,
    ask_user,
    tool,
)
from turnkeep.agents.state import StateModel
from turnkeep.core.limits import MAX_STATE_BYTES
from turnkeep.testing import ScriptedModel, call


class Cart(BaseModel):
    items: list[str] = []


def adding(name, **options):
    async def add(ctx: Context[None, Cart], item: str) -> str:
        ctx.state.items.append(item)
        if item == "bad":
            raise ToolError("Sold out.")
        return ",".join(ctx.state.items)

    return tool(add, name=name, **options)


@tool(effect="read")
def show(ctx: "Context[Unimported, Cart]") -> str:  # noqa: F821
    return ",".join(ctx.state.items) or "empty"


TOOLS = [adding("buy"), adding("put", effect="idempotent"), adding("peek", effect="read"), show]


async def run(tk, session="s"):
    await finished(await tk.session(session).send("Go"))
    return await results_of(tk.session(session))


async def test_each_effect_sees_those_before_it_and_a_failed_one_changes_nothing(tk, serve):
    calls = [
        call("buy", item="a"),
        call("put", item="bad"),
        call("put", item="b"),
        call("buy", item="bad"),
    ]
    worker = await serve(
        app_of([*calls, call("buy", item="c")], "Done.", tools=TOOLS, state=Cart)[0]
    )
    assert await tk.session("s").state() == {}
    assert await run(tk) == ["a", "Sold out.", "a,b", "Sold out.", "a,b,c"]
    assert await tk.session("s").state() == {"items": ["a", "b", "c"]}
    await worker.aclose()
    await serve(app_of("One.", "Two.", call("show"), "Done.", tools=TOOLS, state=Cart)[0])
    assert (await run(tk))[-1] == "a,b,c"


async def test_a_change_counts_while_an_earlier_call_keeps_it_out_of_the_chain(tk, serve):
    calls = [call("ask_user", question="Sure?"), call("put", item="a"), call("buy", item="b")]
    await serve(
        app_of([*calls, call("buy", item="c")], "Done.", tools=[*TOOLS, ask_user], state=Cart)[0]
    )
    turn, done = await tk.session("s").send("Go"), []
    async for event in turn.events():
        done += [event.data["result"]] if event.type == "tool.completed" else []
        if len(done) == 3:
            break
    assert done == ["a", "a,b", "a,b,c"]
    await turn.cancel()
    await finished(turn, "cancelled")
    assert await tk.session("s").state() == {"items": ["a", "b", "c"]}


async def test_a_fork_an_export_and_a_compaction_have_the_state_as_it_was(tk, serve, store):
    script = call("put", item="a"), call("put", item="b"), "Long. " * 400, "Long. " * 400
    await serve(
        app_of(
            *script, tools=TOOLS, state=Cart, compaction=Compaction(model=ScriptedModel("Gist."))
        )[0]
    )
    session = tk.session("s")
    await run(tk)
    await run(tk)
    first = next(each for each in await session.checkpoints() if each.step.kind == "tool")
    assert await (await session.fork(first.id, to="fork")).state() == {"items": ["a"]}
    assert (await session.compact()).status == "compacted"
    await tk.session("copy").load(await session.export("turnkeep"))
    assert await session.state() == await tk.session("copy").state() == {"items": ["a", "b"]}
    # As release 0.1.0 leaves a head.
    head = (await store.chains.head("s")).replace(state_rev=None)
    assert await store.chains.state("s", head) == (5, {"items": ["a", "b"]})


async def test_a_read_and_a_subagent_see_the_state_and_cannot_change_it(tk, serve):
    clerk = Agent(
        "clerk",
        model=ScriptedModel(call("buy", item="c"), lambda sent: sent[-1].parts[0].content),
        tools=TOOLS,
    )
    script = (
        call("put", item="a"),
        call("peek", item="b"),
        call("delegate_to_clerk", task="Go"),
        "Done.",
    )
    await serve(app_of(*script, tools=TOOLS, subagents=[clerk], state=Cart)[0])
    _, read, delegated = await run(tk)
    assert 'effect="idempotent"' in read
    assert "read-only copy" in delegated
    assert delegated.endswith("a,c")
    assert await tk.session("s").state() == {"items": ["a"]}


async def test_a_state_that_cannot_be_kept_leaves_the_result_and_the_earlier_state(tk, serve):
    @tool
    def spoil(ctx: Context, how: str) -> str:
        ctx.state.items = {"large": ["x" * MAX_STATE_BYTES], "type": 5, "object": [object()]}[how]
        return "Paid."

    calls = [call("spoil", how=how) for how in ("large", "type", "object")]
    await serve(
        app_of([call("put", item="a"), *calls], "Done.", tools=[*TOOLS, spoil], state=Cart)[0]
    )
    _, *spoilt = await run(tk)
    assert all("was not kept" in each and each.endswith("Paid.") for each in spoilt)
    assert "262,144" in spoilt[0]
    assert await tk.session("s").state() == {"items": ["a"]}


async def test_a_lookup_can_make_the_change_of_a_lost_call(tk, serve):
    def find(ctx, args):
        ctx.state.items.append("found")
        return Resolution("happened")

    @tool(lookup=find)
    def pay(ctx: Context) -> str:
        ctx.state.items.append("lost")
        raise OutcomeUnknown

    await serve(app_of(call("pay"), "Done.", tools=[pay], state=Cart)[0])
    await run(tk)
    assert await tk.session("s").state() == {"items": ["found"]}


async def test_a_default_factory_runs_once_for_a_session(tk, serve):
    class Visit(BaseModel):
        items: list[str] = Field(default_factory=lambda: [uuid4().hex])

    await serve(app_of(call("show"), "One.", call("show"), "Two.", tools=TOOLS, state=Visit)[0])
    await run(tk)
    assert await run(tk) == 2 * (await tk.session("s").state())["items"]


@pytest.mark.parametrize("then", ["deploy", "cancel"])
async def test_state_that_a_new_model_refuses_parks_the_turn(tk, serve, then):
    class Counts(BaseModel):
        items: list[int] = []

    def app(state):
        script = call("put", item="a"), call("gated", item="b"), "Done."
        return app_of(*script, tools=[*TOOLS, adding("gated", approval=True)], state=state)[0]

    worker = await serve(app(Cart))
    ask = await next_ask(turn := await tk.session("s").send("Go"))
    await worker.aclose()
    worker = await serve(app(Counts))
    await tk.inbox.approve(ask.id, by="ana")

    async def parked():
        blocked = (await turn.state()).blocked
        return blocked and "does not fit Counts: items.0" in blocked.detail

    await eventually(parked)
    if then == "cancel":
        await turn.cancel()
        await finished(turn, "cancelled")
    else:
        await worker.aclose()
        await serve(app(Cart))
        await finished(turn)
    assert await tk.session("s").state() == {"items": ["a"] if then == "cancel" else ["a", "b"]}


async def test_a_change_that_is_not_kept_is_logged(tk, serve, caplog):
    @tool
    def note(ctx: Context) -> str:
        ctx.context["cart"]["seen"] = True
        return "Noted."

    def instructions(ctx):
        ctx.state.items.append("x")
        return "Help."

    await serve(
        app_of(call("note"), "Done.", tools=[note], state=Cart, instructions=instructions)[0]
    )
    with caplog.at_level(logging.WARNING):
        await finished(await tk.session("s").send("Go", context={"cart": {}}))
    assert "The tool note changed ctx.context" in caplog.text
    assert "The instructions function of desk changed ctx.state" in caplog.text
    assert await tk.session("s").state() == {"items": []}


def test_typed_values_come_back_as_they_were():
    class Order(BaseModel):
        total: Decimal = Field(Decimal(0), alias="Total")
        due: date | None = Field(None, strict=True)
        tags: set[str] = set()

    model = StateModel(Order)
    order = Order(Total=Decimal("0.10000000000000000001"), due=date(2030, 1, 2), tags={"a"})
    assert model.load(model.to_store(order, None)) == order


def test_another_deploys_fields_are_kept_unless_a_validator_converts_them():
    class Renamed(Cart):
        @model_validator(mode="before")
        @classmethod
        def convert(cls, data):
            return {"items": data.pop("things", []), **data}

    model, stored = StateModel(Renamed), {"things": ["a"], "newer": 1}
    assert model.to_store(model.load(stored), stored) == {"items": ["a"], "newer": 1}


def test_another_deploys_nested_fields_are_kept():
    class Shop(BaseModel):
        cart: Cart = Cart()
        saved: list[Cart] = []

    model = StateModel(Shop)
    saved = [{"items": ["a"], "newer": n} for n in range(3)]
    state = model.load(stored := {"cart": {"items": [], "newer": 1}, "saved": saved})
    state.cart.items.append("b")
    state.saved.insert(0, Cart())
    assert model.to_store(state, stored) == {
        "cart": {"items": ["b"], "newer": 1},
        "saved": [{"items": []}, *saved],
    }


def test_a_value_that_json_changes_is_logged(caplog):
    class Gift(Cart):
        to: str = "Bo"

    class Shop(BaseModel):
        cart: Cart = Cart()

    model = StateModel(Shop)
    model.to_store(Shop(), None)
    assert not caplog.text
    model.to_store(Shop(cart=Gift()), None)
    assert "Shop.cart is not the same" in caplog.text
