"""Tools that a front end runs, and a flow's typed questions, over AG-UI."""

import asyncio
import json

import pytest
from pydantic import BaseModel, SecretStr

from tests.flows.apps import last_text
from tests.server.test_agui import CLIENT, PAY, interrupts, needs_node, post, reply, run
from turnkeep import Agent, App, Guard, flow, tool
from turnkeep.testing import ScriptedModel, call

SEAT = {"type": "object", "properties": {"row": {"type": "integer"}}, "required": ["row"]}
PICK = {"name": "pick_seat", "description": "Show the seat map.", "parameters": SEAT}


def desk(*first, **options):
    script = ScriptedModel(
        *first or [call("pick_seat", row=12)], lambda sent: f"Got {last_text(sent)}"
    )
    return Agent("desk", model=script, **options)


def result(events, content="12A", **more):
    (pending,) = events[-1]["outcome"]["pendingToolCallIds"]
    return {"id": "t1", "role": "tool", "toolCallId": pending, "content": content, **more}


async def test_a_result_reaches_the_model_once_after_a_change_of_worker(tk, serve, ana, caller):
    class Shout(Guard):
        def message(self, ctx, text):
            return text.upper()

    app = App(desk(), guards=[Shout()])
    worker = await serve(app)
    first = await run(ana, tools=[PICK])
    assert (await run(ana, tools=[PICK]))[-1]["outcome"] == first[-1]["outcome"]
    await worker.aclose()
    await serve(app)
    messages = [PAY, result(first, "window")]
    assert (await post(await caller("vic", "viewer"), messages=messages[1:])).status_code == 403
    for _ in range(2):
        assert (await run(ana, messages=messages, tools=[PICK]))[-1]["result"] == "Got WINDOW"
    assert len(await tk.turns.list()) == 1


async def test_a_failed_call_and_a_call_without_its_arguments_are_errors_to_the_model(
    tk, serve, ana
):
    await serve(desk(call("pick_seat"), call("pick_seat", row=1)))
    first = await run(ana, tools=[PICK])
    last = await run(ana, messages=[PAY, result(first, "", error="The map did not load.")])
    assert "The map did not load." in last[-1]["result"]
    (state,) = await tk.turns.list()
    assert [s.status for s in await tk.turn(state.id).steps() if s.tool] == ["error", "error"]


async def test_a_new_message_in_place_of_the_result_cancels_the_waiting_turn(tk, serve, ana):
    def respond(sent):
        return call("pick_seat", row=1) if last_text(sent) == "Pay" else "As you wish."

    await serve(Agent("desk", model=ScriptedModel.using(respond)))
    await run(ana, tools=[PICK])
    later = await run(ana, messages=[{"id": "m2", "role": "user", "content": "Never mind"}])
    assert later[-1]["result"] == "As you wish."
    assert [each.status for each in await tk.turns.list()] == ["cancelled", "completed"]


async def test_a_front_end_cannot_stand_in_for_a_tool_of_the_app(serve, ana):
    @tool
    def pick_seat(row: int) -> str:
        return "ours"

    await serve(desk(tools=[pick_seat]))
    assert (await run(ana, tools=[PICK]))[-1]["result"] == "Got ours"


@pytest.mark.parametrize(
    ("tools", "cause"),
    [
        ([PICK, PICK], "two tools named"),
        ([{**PICK, "name": "pick seat"}], "cannot name a tool"),
        ([{**PICK, "parameters": {"type": "array"}}], "JSON schema of an object"),
        ([{**PICK, "parameters": {"required": 3}}], "JSON schema of an object"),
    ],
)
async def test_tools_that_cannot_be_offered_start_no_turn(tk, ana, tools, cause):
    assert cause in (await run(ana, tools=tools))[-1]["message"]
    assert await tk.turns.list() == []


async def test_a_typed_answer_is_the_payload_itself_and_a_secret_is_not_echoed(serve, ana):
    class Review(BaseModel):
        approved: bool
        verdict: str

    @tool
    def check(code: SecretStr) -> bool:
        return code.get_secret_value() == "314159"

    @flow(uses=[check])
    async def review(ctx) -> list:
        given = await ctx.ask("Your review?", Review)
        return [given.verdict, await ctx.call(check, code=await ctx.ask("Code?", secret=True))]

    await serve(review)
    (asked,) = interrupts(await run(ana))
    assert asked["responseSchema"]["required"] == ["approved", "verdict"]
    assert (await run(ana, reply(asked, {"approved": True})))[-1]["code"] == "invalid_decision"
    (code,) = interrupts(await run(ana, reply(asked, {"approved": False, "verdict": "deny"})))
    assert code["metadata"]["secret"] is True
    for _ in range(2):
        last = await run(ana, reply(code, "314159"))
        assert last[-1]["result"] == ["deny", True]
        assert "314159" not in json.dumps(last)


@needs_node
async def test_the_official_client_runs_a_front_end_tool(serve, url, token):
    await serve(desk())
    command = "node", CLIENT / "front_end_tool.js", f"{url}/v1/ag-ui", await token("ana", "sender")
    node = await asyncio.create_subprocess_exec(*command, stdout=-1, stderr=-1)
    out, warnings = await node.communicate()
    assert (node.returncode, warnings.decode()) == (0, "")
    assert json.loads(out) == [
        ["user", "A seat"],
        ["assistant", None],
        ["tool", "12A"],
        ["assistant", "Got 12A"],
    ]
