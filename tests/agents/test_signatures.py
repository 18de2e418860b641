"""Functions of every shape as tools. Annotations here are strings, on purpose."""

from __future__ import annotations

import json
from datetime import date
from functools import partial
from typing import TYPE_CHECKING, Annotated
from uuid import uuid4

import pytest
from pydantic import AfterValidator, BaseModel, Field

from tests.agents.playing import play, start
from tests.support.waiting import finished, next_ask
from turnkeep import Context, tool
from turnkeep.testing import call

if TYPE_CHECKING:
    from decimal import Decimal

Cents = Annotated[int, AfterValidator(lambda dollars: dollars * 100)]


def fresh():
    return uuid4().hex


async def test_sync_and_async_tools_get_typed_values_and_a_hidden_context(tk, serve):
    @tool
    def weekday(ctx: Context, day: date, prefix: str = "on") -> str:
        """Name a day.

        Args:
            day: Which one.
        """
        return f"{ctx.session} {prefix} {day.isoweekday()}"

    @tool(effect="read")
    async def double(n: int, /) -> dict:
        return {"n": n * 2}

    assert weekday.spec.description == "Name a day."
    assert list(weekday.spec.schema["properties"]) == ["day", "prefix"]
    assert weekday.spec.schema["properties"]["day"]["description"] == "Which one."
    calls = [call("weekday", day="2024-01-01"), call("double", n="4")]
    assert await play(tk, serve, [weekday, double], calls) == ["s on 1", '{"n":8}']


def test_an_optional_or_annotated_context_is_hidden_too():
    def optional(ctx: Context | None, n: int): ...
    def annotated(ctx: Annotated[Context, "ours"], n: int): ...

    for function in optional, annotated:
        assert list(tool(function).spec.schema["properties"]) == ["n"]


def test_a_return_type_need_not_exist_at_run_time():
    def price(item: str) -> Decimal: ...

    assert tool(price).spec.schema["required"] == ["item"]


async def test_a_single_model_parameter_may_be_of_a_local_type(tk, serve):
    def make():
        class Order(BaseModel):
            item: str
            count: int = 1

        @tool
        def place(ctx: Context, order: Order) -> str:
            return f"{order.count} {order.item}"

        return place

    place = make()
    assert list(place.spec.schema["properties"]) == ["item", "count"]
    assert await play(tk, serve, [place], call("place", item="pen")) == ["1 pen"]


async def test_methods_are_tools_of_their_own_instance(tk, serve):
    class Shop:
        def __init__(self, name):
            self.name = name

        def plain(self, ctx: Context, item: str) -> str:
            return f"{self.name} {item}"

        @tool(effect="read")
        async def decorated(self, item: str) -> str:
            return f"{self.name} {item}"

    north, south = Shop("north"), Shop("south")
    assert await north.decorated("cap") == "north cap"
    calls = [call("plain", item="pen"), call("decorated", item="ink")]
    assert await play(tk, serve, [north.plain, south.decorated], calls) == [
        "north pen",
        "south ink",
    ]


async def test_the_model_cannot_see_or_override_what_a_partial_binds(tk, serve):
    async def search(db: object, ctx: Context, tenant: str, query: str) -> str:
        return f"{db} {tenant} {query}"

    ours = tool(partial(search, "db", tenant="ours"), effect="read")
    assert list(ours.spec.schema["properties"]) == ["query"]
    calls = [call("search", query="q"), call("search", query="q", tenant="theirs")]
    good, bad = await play(tk, serve, [ours], calls)
    assert good == "db ours q"
    assert "Not run: invalid arguments for search: tenant" in bad


async def test_a_partial_s_binding_holds_for_a_function_that_takes_any_keyword(tk, serve):
    def search(tenant: str, **filters: str) -> str:
        return tenant

    ours = partial(search, tenant="ours")
    [result] = await play(tk, serve, [ours], call("search", tenant="theirs"))
    assert "Not run: invalid arguments for search: tenant" in result


class Line(BaseModel):
    amount: Cents
    ref: str = Field(default_factory=fresh)
    account: str = Field("main", exclude=True)


def aliased(sender: Annotated[str, Field(alias="from")], memo: str = "none"):
    return {"from": sender, "memo": memo}


def generated(amount: Cents, ref: Annotated[str, Field(default_factory=fresh)]):
    return {"amount": amount, "ref": ref}


def single(line: Line):
    return vars(line)


def nested(lines: list[Line], tags: set[str]):
    return {"lines": [vars(line) for line in lines], "tags": sorted(tags)}


@pytest.mark.parametrize("effect", ["once", "idempotent"])
@pytest.mark.parametrize(
    ("function", "args", "expected"),
    [
        (aliased, {"from": "ana"}, '"memo": "none"'),
        (generated, {"amount": 5}, '"amount": 500,'),
        (single, {"amount": 5, "account": "other"}, '"account": "other"'),
        (nested, {"lines": [{"amount": 5}], "tags": list("hgfedcba")}, '"amount": 500,'),
    ],
    ids=["alias", "factory", "model", "nested"],
)
async def test_the_approver_sees_exactly_what_runs(tk, serve, effect, function, args, expected):
    pay = tool(function, name="pay", effect=effect, approval=True)
    turn, model = await start(tk, serve, [pay], call("pay", **args))
    ask = await next_ask(turn, "approval")
    await tk.inbox.approve(ask.id, by="ana")
    assert not (await turn.wait(30)).asks
    await finished(turn)
    ran = model.requests[-1][-1].parts[0].content
    assert (json.loads(ran) if isinstance(ran, str) else ran) == ask.args
    assert expected in json.dumps(ask.args, sort_keys=True)


async def test_arguments_that_never_validate_alike_are_refused_unless_only_read(tk, serve):
    def stamp(text: Annotated[str, AfterValidator(lambda text: text + fresh())]) -> str:
        return "ran"

    tools = [
        tool(stamp, name="once"),
        tool(stamp, name="gated", effect="read", approval=True),
        tool(stamp, name="read", effect="read"),
    ]
    once, gated, read = await play(tk, serve, tools, [call(t.name, text="a") for t in tools])
    assert "different values each time" in once
    assert "different values each time" in gated
    assert read == "ran"
