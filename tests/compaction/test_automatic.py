import pytest

from tests.compaction.histories import asked, stored, tags
from tests.support.pairing import assert_paired
from tests.support.provider import Fault, Provider, Say, overflow
from tests.support.waiting import events_of, finished
from turnkeep import Agent, Compaction, Limits, tool
from turnkeep.activities import fixed_tokens
from turnkeep.core.session.tokens import estimate
from turnkeep.testing import ScriptedModel, call


def worker_of(rounds, summariser, window, result=None):
    """An agent that makes one call a round."""
    done = []

    @tool(effect="read")
    async def look() -> str:
        done.append(1)
        return result or f"result {len(done)}".ljust(800, ".")

    model = ScriptedModel.using(lambda _: call("look") if len(done) < rounds else "Done.")
    compaction = Compaction(window, summariser)
    return Agent("a", model=model, tools=[look], compaction=compaction, limits=Limits(steps=None))


def tokens_in(request):
    return sum(estimate(str(getattr(p, "content", ""))) for m in request for p in m.parts)


async def test_one_request_then_many_rounds_stays_in_the_window(tk, serve, store):
    rounds, summariser = 300, ScriptedModel.using(lambda _: "The gist.")
    agent = worker_of(rounds, summariser, 8000)
    await serve(agent)
    turn = await tk.session("s").send("The request")
    state = await finished(turn)
    assert len(agent.model.requests) == rounds + 1
    for request in agent.model.requests:
        assert_paired(request)
        assert request[0].parts[-1].content == "The request"
        assert tokens_in(request) < 0.7 * 8000
    assert "The gist." in agent.model.requests[-1][0].parts[0].content
    compactions = [step for step in await turn.steps() if step.kind == "compaction"]
    assert rounds // 30 <= len(compactions) == len(summariser.requests) <= rounds // 20
    assert state.usage.requests == rounds + 1 + len(compactions)
    assert "came before:\nThe gist." in asked(summariser.requests[-1])
    # What a round reads and sends is bounded by the view, not by the rounds before it.
    assert len(await store.chains.visible("s", await store.chains.head("s"))) < 70
    assert len(await tk.session("s").export()) == 2 * rounds + 2


async def test_attempts_pause_after_three_failures_until_the_prompt_no_longer_fits(tk, serve):
    mended = []
    summariser = ScriptedModel.using(lambda _: "The gist." if mended else RuntimeError("boom"))
    await serve(worker_of(45, summariser, 8000))
    session = tk.session("s")
    turn = await session.send("The request")
    await finished(turn)
    outcomes = [event.data for event in await events_of(turn, "compaction.completed")]
    assert [(o["status"], o["degraded"]) for o in outcomes] == [("failed", False)] * 3 + [
        ("compacted", True)
    ]
    assert outcomes[2]["tokens_before"] < 6500 < 8000 <= outcomes[3]["tokens_before"]
    assert len(summariser.requests) == 12
    note = (await session.view())[0].text
    assert ("(0 oversized)" in note, "no summary is available" in note, "boom" in note) == (
        True,
        True,
        False,
    )

    mended.append(True)
    assert (await session.compact()).status == "compacted"
    assert sum(asked(request).count("Result of look") for request in summariser.requests[12:]) == 44
    assert "no summary" not in (await session.view())[0].text


async def test_a_result_too_big_for_the_window_is_shown_by_its_ends(tk, serve):
    whole, summariser = f"start{'界' * 50_000}end", ScriptedModel()
    agent = worker_of(1, summariser, 8000, result=whole)
    await serve(agent)
    await finished(await tk.session("s").send("Look"))
    shown = asked(agent.model.requests[-1])
    assert (shown[:5], shown[-3:], "characters left out" in shown) == ("start", "end", True)
    assert (estimate(shown) < 2100, summariser.requests) == (True, [])
    assert (await tk.session("s").export())[2]["content"] == whole


@pytest.mark.parametrize("second", [Say("Fits now."), overflow()])
async def test_an_overflow_compacts_once_and_asks_again(tk, serve, store, second):
    async with Provider(overflow(), Say("The gist."), second) as provider:
        await serve(Agent("a", model=provider.model("anthropic")))
        session = await stored(tk, store, "U M U M U M U M")
        state = await (await session.send("<U8>")).result()
    assert (len(provider.requests), provider.refusals) == (3, [])
    assert tags((await session.view())[:2]) == "summary U6"
    if isinstance(second, Say):
        assert state.output == "Fits now."
    else:
        assert (state.error_code, "Compaction(window=)" in state.error) == (
            "context_overflow",
            True,
        )


async def test_thinking_from_before_a_summary_does_not_go_back_to_anthropic(tk, serve):
    script = [Say(f"Reply {n}. " * 50, thinking=f"thought {n}") for n in range(4)]
    async with Provider(*script, Say("The gist."), Say("Done.")) as provider:
        await serve(Agent("a", model=provider.model("anthropic")))
        session = tk.session("s")
        for n in range(4):
            await finished(await session.send(f"Question {n}"))
        assert (await session.compact()).status == "compacted"
        await finished(await session.send("Last"))
    assert "thought 2" in str(provider.requests[3])
    assert ("Reply 3" in str(provider.requests[-1]), "thought" in str(provider.requests[-1])) == (
        True,
        False,
    )


async def test_with_compaction_off_the_model_gets_everything(tk, serve, store):
    model = ScriptedModel.using(lambda _: "Done.")
    await serve(Agent("a", model=model, compaction=None))
    await finished(await (await stored(tk, store, "U M " * 4, size=20_000)).send("More"))
    assert [len(request) for request in model.requests] == [9]


def test_tools_are_measured_once_and_again_when_they_change(monkeypatch):
    def look(path: str, depth: float = float("inf")): ...

    def move(source: str, target: str): ...

    measured, to_json = [], fixed_tokens.to_json
    monkeypatch.setattr(fixed_tokens, "to_json", lambda v: measured.append(v) or to_json(v))
    one, two = (Agent("measured", model="test", tools=tools) for tools in ([look], [look, move]))
    cache = fixed_tokens.FixedTokens()
    sizes = [cache.of(agent) for agent in (one, one, one, two, two)]
    assert len(measured) == 2
    assert 0 < sizes[0] == sizes[2] < sizes[3] == sizes[4]


@pytest.mark.parametrize("faults", [4, 6])
async def test_an_outage_does_not_cost_a_session_its_summary(tk, serve, store, faults):
    async with Provider(overflow(), *[Fault(503)] * faults, "The gist.", "Fits.") as provider:
        await serve(Agent("a", model=provider.model("chat")))
        session = await stored(tk, store, "U M U M U M U M")
        state = await (await session.send("<U8>")).result()
    assert (state.output, state.error_code) == (("Fits.", None), (None, "model_busy"))[faults == 6]
    assert "no summary" not in (await session.view())[0].text
