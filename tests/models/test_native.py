"""Provider-native tools and native output, through the providers' own clients."""

import json

import pytest
from pydantic import BaseModel
from pydantic_ai import NativeOutput
from pydantic_ai.messages import ModelMessagesTypeAdapter
from pydantic_ai.native_tools import WebSearchTool, XSearchTool

from tests.support.provider import Provider, Say
from tests.support.waiting import events_of, finished
from turnkeep import Agent, tool

searching_apis = pytest.mark.parametrize("api", ["responses", "anthropic"])
LOOKUP = ("lookup", {"order": "A1"})
QUERY = "ferry strike"


class Delivery(BaseModel):
    days: int


@tool(effect="read")
async def lookup(order: str) -> str:
    """Find an order."""
    return f"{order} shipped"


@pytest.fixture
async def server():
    async with Provider() as provider:
        yield provider


def history(request):
    return json.dumps(request.get("messages") or request["input"])


def searches(request):
    kinds = [each.get("type", "") for each in request.get("tools", ())]
    return any(kind.startswith("web_search") for kind in kinds)


@searching_apis
async def test_a_search_is_stored_replayed_exported_and_compacted(server, tk, serve, api):
    server.queue(Say("Checking.", [LOOKUP], search=QUERY), "It is late.")
    tools = [WebSearchTool(), lookup]
    await serve(Agent("shop", model=server.model(api), tools=tools))
    session = tk.session("s")
    turn = await session.send("Where is A1?")
    assert (await finished(turn)).output == "It is late."
    assert [event.data["tool"] for event in await events_of(turn, "tool.started")] == ["lookup"]
    assert all(map(searches, server.requests))
    replayed = history(server.requests[1])
    assert (QUERY in replayed, api == "responses" or "c2VhbGVk" in replayed) == (True, True)

    exported = await session.export("pydantic-ai")
    kinds = [part.part_kind for part in ModelMessagesTypeAdapter.validate_python(exported)[1].parts]
    assert kinds == ["builtin-tool-call", "builtin-tool-return", "text", "tool-call"]
    server.otherwise = lambda _: "Still late."
    for name in "turnkeep", "pydantic-ai", "anthropic", "openai":
        copy = tk.session(name)
        await copy.load(await session.export(name))
        await finished(await copy.send("And now?"))
        sent = history(server.requests[-1])
        assert ("Checking." in sent, "A1 shipped" in sent) == (True, True), name
        assert (QUERY in sent) == (name in ("turnkeep", "pydantic-ai")), name

    for text in "Tell me more. " * 400, "And now?":
        await finished(await session.send(text))
    before = len(server.requests)
    assert (await session.compact()).status == "compacted"
    summarising = server.requests[before]
    assert (searches(summarising), QUERY in history(summarising)) == (False, True)
    assert "c2VhbGVk" not in history(summarising)
    await finished(await session.send("And now?"))
    assert (searches(server.requests[-1]), QUERY in history(server.requests[-1])) == (True, False)
    assert QUERY in json.dumps(await session.export("turnkeep"))
    assert server.refusals == []


async def test_a_session_with_searches_can_change_provider(server, tk, serve):
    models = {api: server.model(api) for api in ("anthropic", "responses")}
    server.queue(Say("Late.", search=QUERY), Say(search=QUERY), "Late.")
    tools = [WebSearchTool()]
    await serve(Agent("shop", model=lambda ctx: models[ctx.context["api"]], tools=tools))
    for api in *models, "anthropic":
        await finished(await tk.session("s").send("Where is A1?", context={"api": api}))
    assert (server.refusals, len(server.requests)) == ([], 3)
    assert "server_tool_use" not in history(server.requests[1])
    assert history(server.requests[2]).count("server_tool_use") == 1
    for name in "openai", "anthropic":
        assert all(message["content"] for message in await tk.session("s").export(name))


async def test_a_paused_search_goes_on(server, tk, serve):
    server.queue(Say(search=QUERY, stop="pause_turn"), '{"days": 2}')
    model, output = server.model("anthropic"), NativeOutput(Delivery)
    await serve(Agent("shop", model=model, tools=[WebSearchTool()], output=output))
    assert (await finished(await tk.session("s").send("When?"))).output == {"days": 2}
    last = server.requests[1]["messages"][-1]
    assert (last["role"], last["content"][0]["type"]) == ("assistant", "server_tool_use")


FORMATS = {
    "chat": lambda body: body["response_format"]["json_schema"]["schema"],
    "responses": lambda body: body["text"]["format"]["schema"],
    "anthropic": lambda body: body["output_config"]["format"]["schema"],
}


@pytest.mark.parametrize("api", FORMATS)
async def test_native_output_is_asked_for_beside_tools_and_validated(server, tk, serve, api):
    server.queue(Say("Checking.", [LOOKUP]), "Soon!", '{"days": "few"}', '{"days": 2}')
    output = NativeOutput(Delivery)
    await serve(Agent("shop", model=server.model(api), tools=[lookup], output=output))
    turn = await tk.session("s").send("When?")
    assert (await finished(turn)).output == {"days": 2}
    for request in server.requests:
        assert list(FORMATS[api](request)["properties"]) == ["days"]
        assert [each.get("function", each)["name"] for each in request["tools"]] == ["lookup"]
        assert "final_result" not in history(request)
    assert "not valid JSON" in history(server.requests[2])
    assert "days: Input should be a valid integer" in history(server.requests[3])


async def test_native_output_of_a_list_is_wrapped_and_a_model_that_never_fits_fails(
    server, tk, serve
):
    server.queue('{"response": [1, 2]}')
    server.otherwise = lambda _: "No."
    await serve(Agent("shop", model=server.model("chat"), output=NativeOutput(list[int])))
    assert (await finished(await tk.session("s").send("Count"))).output == [1, 2]
    state = await finished(await tk.session("s").send("Count"), "failed")
    assert ("not valid JSON" in state.error, len(server.requests)) == (True, 5)


@pytest.mark.parametrize(
    ("api", "profile", "options", "said"),
    [
        ("chat", None, {"tools": [WebSearchTool()]}, "WebSearchTool"),
        ("anthropic", None, {"tools": [XSearchTool()]}, "XSearchTool"),
        ("responses", None, {"tools": [WebSearchTool(max_uses=1)]}, "WebSearchTool.max_uses"),
        (
            "chat",
            {"supports_json_schema_output": False},
            {"output": NativeOutput(Delivery)},
            "NativeOutput",
        ),
    ],
)
async def test_a_model_that_lacks_the_feature_fails_the_turn_at_once(
    server, tk, serve, api, profile, options, said
):
    session = tk.session("s")
    said_before = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    await session.load(said_before * 3)
    server.otherwise = lambda _: "A summary."
    await serve(Agent("shop", model=server.model(api, profile=profile), **options))
    turn = await session.send("When?")
    state = await finished(turn, "failed")
    assert (said in state.error, "choose another model" in state.error) == (True, True)
    assert (server.requests, await events_of(turn, "model.retrying")) == ([], [])
