"""Whole turns, on real servers, against each provider's API."""

import asyncio
import json
import re
from pathlib import Path

import pytest
from pydantic_ai.exceptions import ContentFilterError
from pydantic_ai.models.fallback import FallbackModel

from tests.support.provider import APIS, NAMES, Fault, Provider, Say, no_quota, rate_limit
from turnkeep import Agent, tool
from turnkeep.activities.advance.lease import TurnLease
from turnkeep.workers import Tuning

every_api = pytest.mark.parametrize("api", APIS)
LOOKUP = ("lookup", {"order": "A1"})


@tool(effect="read")
async def lookup(order: str) -> str:
    """Find an order."""
    return f"{order} shipped"


@pytest.fixture
async def server():
    async with Provider() as provider:
        yield provider


@pytest.fixture
def run(tk, serve):
    """One turn of an agent with this model: its final state and its events."""

    async def run_turn(model, **tuning):
        await serve(Agent("shop", model=model, tools=[lookup]), **tuning)
        turn = await tk.session("s").send("Where is A1?")
        return await turn.result(timeout=60), [event async for event in turn.events()]

    return run_turn


def streamed(events):
    """The text that a reader of the events has for each message, and what was withdrawn."""
    texts, withdrawn = {}, []
    for event in events:
        if event.type == "text.delta":
            message = event.data["message_id"]
            texts[message] = texts.get(message, "") + event.data["text"]
        elif event.type == "text.discarded":
            withdrawn.append(texts.pop(event.data["message_id"], ""))
    return list(texts.values()), withdrawn


@every_api
async def test_a_turn_streams_its_text_and_adds_up_its_usage(server, run, api):
    server.queue(Say("Let me look.", [LOOKUP]), "It has shipped.")
    state, events = await run(server.model(api))
    assert (state.status, state.output) == ("completed", "It has shipped.")
    assert streamed(events) == (["Let me look.", "It has shipped."], [])
    assert "A1 shipped" in json.dumps(server.requests[1])
    usage = state.usage
    assert (usage.requests, usage.input_tokens, usage.output_tokens) == (2, 2000, 100)
    assert usage.cost > 0


@every_api
async def test_thinking_goes_back_whole_from_a_worker_that_did_not_see_it(server, tk, serve, api):
    @tool(approval=True)
    async def refund(order: str) -> str:
        """Refund an order."""
        return "refunded"

    server.queue(Say(calls=[("refund", {"order": "A1"})], thinking="A refund is due"), "Done.")
    first = await serve(Agent("shop", model=server.model(api), tools=[refund]))
    turn = await tk.session("s").send("Refund A1")
    [ask] = (await turn.wait(timeout=60)).asks
    await first.aclose()
    await serve(Agent("shop", model=server.model(api), tools=[refund]))
    await tk.inbox.approve(ask.id, by="ana")
    assert (await turn.result(timeout=60)).output == "Done."
    _, sent = map(json.dumps, server.requests)
    assert "A refund is due" in sent
    assert api == "chat" or Say().signature(1) in sent


@every_api
async def test_a_rate_limit_is_waited_out_for_as_long_as_the_provider_says(
    server, run, api, monkeypatch
):
    pause, waits = TurnLease.sleep, []

    async def noting(lease, seconds):
        waits.append((seconds, len(server.requests)))
        await pause(lease, seconds)

    monkeypatch.setattr(TurnLease, "sleep", noting)
    server.queue(rate_limit(0.37), "At last.")
    state, _ = await run(server.model(api))
    assert (state.output, len(server.requests)) == ("At last.", 2)
    assert waits == [(0.37, 1)]


@every_api
async def test_a_cut_stream_is_withdrawn_and_its_call_never_runs(server, tk, serve, api):
    seen, events = asyncio.Event(), []
    server.queue(Say("Lost.", [LOOKUP], then="cut", hold=seen), "It has shipped.")
    await serve(Agent("shop", model=server.model(api), tools=[lookup]))
    turn = await tk.session("s").send("Where is A1?")
    async for event in turn.events():
        events.append(event)
        if event.type == "text.delta":
            seen.set()
    assert (await turn.result(timeout=60)).output == "It has shipped."
    assert streamed(events) == (["It has shipped."], ["Lost."])
    assert "tool.started" not in [event.type for event in events]
    assert server.requests[0] == server.requests[1]


@every_api
async def test_a_call_in_a_truncated_answer_never_runs(server, run, api):
    server.queue(Say(calls=[LOOKUP], stop="length"), "Sorry.")
    state, _ = await run(server.model(api))
    assert (state.output, server.refusals) == ("Sorry.", [])
    assert "A1 shipped" not in json.dumps(server.requests)


@every_api
async def test_a_bad_key_fails_the_turn_after_one_request(server, run, api):
    state, events = await run(server.model(api, key="wrong-key-9876543210"))
    assert (state.status, len(server.requests)) == ("failed", 1)
    assert "refused the API key" in str(state.error)
    assert "9876543210" not in repr((state, events))


async def test_no_quota_fails_the_turn_after_one_request(server, run):
    server.queue(no_quota(), "Never asked for")
    state, _ = await run(server.model("responses"))
    assert (state.status, len(server.requests)) == ("failed", 1)
    assert "quota" in str(state.error)


async def test_retries_are_bounded_and_in_one_layer(server, run):
    server.queue(*[Fault(503)] * 20)
    state, _ = await run(server.model("anthropic"), model_tries=3)
    assert (state.status, len(server.requests)) == ("failed", 3)
    assert "503" in str(state.error)


async def test_a_missing_key_fails_the_turn_and_names_the_variable(run, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    state, _ = await run(NAMES["anthropic"])
    assert state.status == "failed"
    assert "Set ANTHROPIC_API_KEY" in str(state.error)


async def test_the_examples_in_the_docs_run(run):
    page = (Path(__file__).parents[2] / "docs" / "models.md").read_text()
    compatible, scripted = {}, {}
    examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    for example, names in zip(examples, (compatible, {}, {}, scripted), strict=True):
        exec(example, names)
    assert compatible["agent"].name == "helper"
    state, _ = await run(scripted["model"])
    assert state.output == "It is A1 shipped."


async def test_by_default_a_turn_waits_out_an_outage(server, run):
    server.queue(*[Fault(503), rate_limit(0)] * 6, "At last.")
    state, events = await run(
        server.model("chat"), model_tries=Tuning().model_tries, model_backoff=1e-5
    )
    assert state.output == "At last."
    assert sum(event.type == "model.retrying" for event in events) == 12


async def test_text_that_a_fallback_replaces_is_withdrawn(server, tk, serve):
    seen, events = asyncio.Event(), []
    server.queue(Say("Well,", stop="refused", hold=seen), "It has shipped.")
    models = server.model("chat"), server.model("anthropic")
    await serve(Agent("shop", model=FallbackModel(*models, fallback_on=ContentFilterError)))
    async for event in (await tk.session("s").send("Where is A1?")).events():
        events.append(event)
        if event.type == "text.delta":
            seen.set()
    assert streamed(events) == (["It has shipped."], ["Well,"])
