"""Searching the open asks, and where one stands, through the API and the terminal."""

from datetime import timedelta

from tests.cli.driving import Command
from tests.support.asks import add_open_asks
from tests.support.bank import Bank
from tests.support.waiting import finished, next_ask
from turnkeep import Approval
from turnkeep.client import decisions


async def found(http, **params):
    response = await http.get("/asks/search", params=params)
    assert response.status_code == 200, response.text
    return response.json()


async def test_a_search_covers_every_open_ask_that_the_caller_reaches(store, caller):
    asks = await add_open_asks(store, 210)
    ana = await caller("ana", "approver")

    async def numbers(http=ana, **params):
        return [int(row["id"][1:], 16) for row in (await found(http, **params))["rows"]]

    assert await numbers(limit=999) == [*range(208, -1, -2), *range(1, 210, 2)]
    assert await numbers(limit=2, offset=104) == [0, 1]
    for words in "inv-0209", "tenant1/s209", "USER209@", "20900 pay", "region=east 0209":
        assert await numbers(q=words) == [209]
    for words in "üser209@", "u\u0308ser209@", asks[209].id:
        assert await numbers(q=words) == [209]
    assert await numbers(q=asks[209].id[-12:]) == []
    assert await numbers(kind="question") == await numbers(agent="other") == []
    assert (await found(ana, mine=True))["matched"] == 168
    assert (await found(await caller("fi", "approver", "finance"), mine=True))["matched"] == 210
    assert (await found(await caller("vi", "viewer"), mine=True))["matched"] == 0
    assert [ask["id"] for ask in (await ana.get("/asks")).json()] == [ask.id for ask in asks]

    confined = await caller("co", "approver", prefix="tenant1/")
    own = await found(confined, q="refund")
    assert (own["total"], own["matched"], own["choices"]["tools"]) == (105, 0, ["pay"])
    assert own["changes_in"] is None
    assert (await ana.get("/asks/search", params={"kind": "other"})).status_code == 422


async def test_a_decision_made_in_time_outlasts_the_deadline(tk, serve, caller, monkeypatch):
    monkeypatch.setattr(decisions, "_RECEIPT_SECONDS", 0)
    worker = await serve(Bank(approval=Approval(expires=3600, quorum=2)).billing)
    ask = await next_ask(await tk.session("s").send("Pay"))
    await worker.aclose()
    ana, bo = await caller("ana", "approver"), await caller("bo", "approver")
    await ana.post(f"/asks/{ask.id}/approve")
    assert [(await found(each, mine=True))["matched"] for each in (ana, bo)] == [0, 1]
    await bo.post(f"/asks/{ask.id}/approve")
    for module in "client.inbox", "client.standing", "server.inbox_search":
        monkeypatch.setattr(f"turnkeep.{module}.now", lambda: ask.expires_at + timedelta(days=1))
    standing = (await ana.get(f"/asks/{ask.id}/standing")).json()
    assert (standing["status"], standing["waits_for"]) == ("pending", "worker")
    assert (await found(ana))["rows"][0]["pending"]["by"] == "bo"

    assert "Decided, and waiting for a worker: 1 ask" in (await Command("inbox")).err
    shown = await Command("show", ask.id)
    assert "Decided, and waiting for a worker" in shown.out
    assert "turnkeep approve" not in shown.out + shown.err


async def test_the_terminal_names_the_ask_that_a_stricter_edit_opens(tk, serve):
    bank = Bank(approval=lambda ctx, args: Approval(quorum=2 if args["cents"] > 1000 else 1))
    await serve(bank.billing)
    first = await next_ask(turn := await tk.session("s").send("Pay"))
    await tk.inbox.approve(first.id, by="ana", args={"to": "acme", "cents": 5000})
    second = await next_ask(turn)
    assert (
        f"further approval: turnkeep show {second.id[:10]}" in (await Command("show", first.id)).out
    )
    await tk.inbox.deny(second.id, by="bo")
    await finished(turn)
    standing = await tk.inbox.standing(first.id)
    assert (standing.next_ask, standing.result.status) == (second.id, "denied")
