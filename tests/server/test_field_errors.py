"""Errors say which field is wrong, in words for whoever reads them."""

import pytest
from pydantic import BaseModel, ConfigDict

from tests.support.waiting import next_ask
from turnkeep import Agent, App, InvalidDecision, flow, tool
from turnkeep.core.errors import InvalidInput, fields_of
from turnkeep.core.schemas import check_names
from turnkeep.testing import ScriptedModel, call


class Line(BaseModel):
    item: str
    count: int = 1


class Open(BaseModel):
    model_config = ConfigDict(extra="allow")
    item: str


async def test_a_misspelt_nested_key_is_refused_with_its_path(tk, serve, ana):
    @tool(approval=True)
    async def order(lines: list[Line], rush: bool) -> str:
        return "ordered"

    model = ScriptedModel(call("order", lines=[{"item": "tea"}], rush=False), "Done.")
    await serve(Agent("a", model=model, tools=[order]))
    ask = await next_ask(await tk.session("s").send("Go"))
    edit = {"lines": [{"item": "tea", "cuont": 2}], "rush": False}
    with pytest.raises(InvalidDecision, match=r"lines\.0\.cuont: .*did you mean count"):
        await tk.inbox.approve(ask.id, by="ana", args=edit)
    response = await ana.post(f"/asks/{ask.id}/approve", json={"args": {"lines": [{"item": 5}]}})
    assert response.json()["error"]["code"] == "invalid_decision"
    assert response.json()["error"]["fields"] == [
        {"path": ["lines", 0, "item"], "message": "This should be text."},
        {"path": ["rush"], "message": "Fill this in."},
    ]
    assert (await tk.inbox.get(ask.id)).decisions == []


async def test_a_misspelt_key_in_an_answer_is_refused(tk, serve):
    @flow
    async def form(ctx) -> int:
        return (await ctx.ask("What?", Line)).count

    await serve(App(form))
    ask = await next_ask(await tk.session("s").send("Go"), "question")
    with pytest.raises(InvalidDecision, match="did you mean count") as caught:
        await tk.inbox.answer(ask.id, '{"item": "tea", "cuont": 2}', by="ana")
    assert [each.path for each in fields_of(caught.value)] == [["cuont"]]


def test_a_key_that_would_be_kept_is_not_refused():
    @tool
    def order(a: Open, b: Line | dict[str, int], c: Line | None) -> None: ...

    check_names(order.spec.schema, {"a": {"other": 1}, "b": {"other": 1}})
    check_names({"type": "object", "properties": {"item": {}}}, {"other": 1})
    check_names(order.spec.schema, {"c": {"other": 2}}, shown={"c": {"other": 1}})
    with pytest.raises(InvalidInput, match=r"c\.other"):
        check_names(order.spec.schema, {"c": {"other": 1}})


async def test_the_page_gets_plain_words_and_a_program_the_released_ones(ana):
    async def messages(headers):
        missing = await ana.get("/asks/none", headers=headers)
        invalid = await ana.post("/asks/none/deny", json={"reason": 5}, headers=headers)
        field = {"path": ["reason"], "message": "This should be text."}
        assert invalid.json()["error"]["fields"] == [field]
        return [each.json()["error"]["message"] for each in (missing, invalid)]

    assert await messages({}) == [
        "There is no ask 'none'. List the open ones: GET /v1/asks",
        "Invalid request: body.reason: Input should be a valid string.",
    ]
    assert await messages({"X-Turnkeep": "1"}) == [
        "There is no ask 'none'.",
        "Reason: This should be text.",
    ]
