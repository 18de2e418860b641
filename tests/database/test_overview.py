"""The overview, against a count that is made from what the models were asked."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage

from tests.database.support import also_with_none
from tests.support.waiting import finished, next_ask
from turnkeep import Agent, tool
from turnkeep.server import overview

PRICES = {"triage": "0.25", "billing": "1", "clerk": "0.125", "checker": None}


def office(log):
    """Triage hands off to billing. Billing has an unpriced checker, then a clerk who must ask."""

    def model(agent, *calls):
        def respond(messages, info):
            done = {getattr(part, "tool_name", None) for each in messages for part in each.parts}
            left = [ToolCallPart(*each) for each in calls if each[0] not in done]
            log.append((datetime.now(UTC), agent, tokens := 100 + len(log)))
            price = PRICES[agent] and Decimal(PRICES[agent])
            usage = RequestUsage(input_tokens=tokens - 1, output_tokens=1, cost=price)
            return ModelResponse(left[:1] or [TextPart("Done.")], usage=usage)

        return FunctionModel(respond)

    @tool(approval=True)
    async def pay() -> str:
        """Pay."""
        return "paid"

    clerk = Agent("clerk", model=model("clerk", ("pay", {})), tools=[pay])
    checker = Agent("checker", model=model("checker"))
    tasks = [(f"delegate_to_{name}", {"task": "Go"}) for name in ("checker", "clerk")]
    billing = Agent("billing", model=model("billing", *tasks), subagents=[checker, clerk])
    return Agent("triage", model=model("triage", ("handoff_to_billing", {})), handoffs=[billing])


@also_with_none
async def test_the_overview_equals_a_count_made_apart_from_it(tk, serve, caller, monkeypatch):
    log, asks = [], {}
    await serve(office(log))
    http = await caller("vic", "viewer")

    async def start(name):
        asks[name] = await next_ask(await tk.session(name).send("Pay"))

    async def approve(name):
        await tk.inbox.approve(asks[name].id, by="ana")
        await finished(tk.turn(asks[name].parents[0]))
        asks[name] = await tk.inbox.get(asks[name].id)

    for name in "over before", "long wait", "still open from before":
        await start(name)
    await approve("over before")
    since = datetime.now(UTC)
    for name in "short wait", "open":
        await start(name)
    for name in "short wait", "long wait":
        await approve(name)
    end = since + timedelta(hours=48)
    monkeypatch.setattr(overview, "now", lambda: end)

    shown = (await http.get("/overview?hours=48")).json()

    cost, tokens, unpriced = Counter(), Counter(), Counter()
    for _, agent, used in (request for request in log if request[0] >= since):
        cost[agent] += float(PRICES[agent] or 0)
        tokens[agent] += used
        unpriced[agent] += PRICES[agent] is None
    assert {
        row["agent"]: (row["cost"], row["tokens"], row["unpriced_requests"])
        for row in shown["spend_by_agent"]
    } == {agent: (cost[agent], tokens[agent], unpriced[agent]) for agent in PRICES}
    assert sum(bucket["cost"] for bucket in shown["buckets"]) == cost.total() == 7
    assert sum(bucket["tokens"] for bucket in shown["buckets"]) == tokens.total()
    assert shown["unpriced_requests"] == 2
    assert shown["turns_by_status"] == {"completed": 1, "waiting": 1}
    assert shown["open_asks"] == 2
    oldest = end - asks["still open from before"].opened_at
    assert shown["oldest_ask_seconds"] == oldest.total_seconds()
    short, long = (
        (asks[name].closed_at - asks[name].opened_at).total_seconds()
        for name in ("short wait", "long wait")
    )
    assert (shown["waits"]["p50"], shown["waits"]["p95"]) == pytest.approx(
        ((short + long) / 2, long)
    )
    assert sum(bar["count"] for bar in shown["waits"]["histogram"]) == 2


@pytest.mark.parametrize(
    ("waits", "expected"),
    [([], (None, None)), ([3], (3, 3)), ([0.06, 26.5], (13.28, 26.5)), (range(1, 21), (10.5, 19))],
)
def test_the_median_and_the_95th_percentile(waits, expected):
    found = overview._waits(list(waits))
    assert (found.p50, found.p95) == expected
