"""An ask's page says what became of a decision, with or without a worker."""

import asyncio
import re
from typing import Annotated

import pytest
from playwright.async_api import expect
from pydantic import AfterValidator

from tests.support.bank import TRANSFER, Bank
from tests.support.waiting import eventually, finished, next_ask
from tests.web.test_inbox import button, rows, shown
from turnkeep import Agent, Approval, OutcomeUnknown, tool
from turnkeep.client import decisions
from turnkeep.testing import ScriptedModel, call


@pytest.fixture(autouse=True)
def _quick_receipts(monkeypatch):
    monkeypatch.setattr(decisions, "_RECEIPT_SECONDS", 0)


def agent_with(one_tool):
    model = ScriptedModel(call(one_tool.name, cents=500), "Done.")
    return Agent("a", model=model, tools=[one_tool])


async def test_a_decision_waits_for_a_worker_is_refused_and_then_stands(tk, serve, open_page):
    def round_sum(cents):
        if cents % 100:
            raise ValueError("only whole dollars")
        return cents

    @tool(approval=True)
    async def pay(cents: Annotated[int, AfterValidator(round_sum)]) -> str:
        return f"paid {cents}"

    worker = await serve(agent_with(pay))
    ask = await next_ask(turn := await tk.session("s").send("Pay"))
    await worker.aclose()
    ana, bo = await open_page("ana", "approver"), await open_page("bo", "approver")
    await ana.get_by_label("cents").fill("7")
    await button(ana, "Approve with changes").click()
    await expect(shown(bo)).to_contain_text("ana approved with changes")
    await ana.reload()
    for page in ana, bo:
        await expect(shown(page)).to_contain_text("Approved, waiting for a worker")
        await expect(rows(page)).to_contain_text("Approved, waiting for a worker")
        await expect(page.get_by_text("0 to decide, 1 waiting for a worker")).to_be_visible()
        await expect(button(page, "Deny")).to_have_count(0)

    worker = await serve(agent_with(pay))
    for page in ana, bo:
        await expect(shown(page)).to_contain_text("ana’s approval with changes was refused")
        await expect(shown(page)).to_contain_text("only whole dollars")
        await expect(rows(page)).to_contain_text("A decision was refused")
    await worker.aclose()
    await button(bo, "Approve").click()
    await expect(shown(ana)).to_contain_text("Approved, waiting for a worker")
    await serve(agent_with(pay))
    await finished(turn)
    await expect(ana.locator(".result")).to_have_text("paid 500")
    await expect(shown(ana)).not_to_contain_text("aiting for a worker")
    assert [each.by for each in (await tk.inbox.standing(ask.id)).refusals] == ["ana"]


async def test_an_open_page_shows_a_deadline_pass_with_no_worker(tk, serve, open_page, monkeypatch):
    worker = await serve(Bank(approval=Approval(expires=3600)).billing)
    ask = await next_ask(await tk.session("s").send("Pay"))
    await worker.aclose()
    page = await open_page("ana", "approver")
    await page.clock.install()
    await page.reload()
    await expect(button(page, "Approve")).to_be_enabled()
    await expect(rows(page)).to_contain_text("Expires in")
    for module in "client.inbox", "client.standing", "server.inbox_search":
        monkeypatch.setattr(f"turnkeep.{module}.now", lambda: ask.expires_at)
    await page.clock.fast_forward(3_601_000)
    await expect(shown(page).get_by_role("heading", name="Expired")).to_be_visible()
    await expect(button(page, "Approve")).to_have_count(0)
    await expect(rows(page)).to_have_count(0)
    assert (await tk.inbox.get(ask.id)).status == "expired"


async def test_an_edit_into_stricter_terms_leads_to_the_new_ask(tk, serve, open_page):
    bank = Bank(approval=lambda ctx, args: Approval(quorum=2 if args["cents"] > 1000 else 1))
    await serve(bank.billing)
    await next_ask(await tk.session("s").send("Pay"))
    page = await open_page("ana", "approver")
    await page.get_by_label("cents").fill("5000")
    await button(page, "Approve with changes").click()
    await expect(shown(page)).to_contain_text("It needs another approval")
    await page.get_by_role("link", name="Open the new ask").click()
    await expect(shown(page)).to_contain_text("0 of 2")
    await expect(page.get_by_label("cents")).to_have_value("5000")


async def test_a_running_call_and_then_its_unknown_outcome(tk, serve, open_page):
    cut_off = asyncio.Event()

    @tool(approval=True)
    async def pay(cents: int) -> str:
        """Pays a supplier."""
        await cut_off.wait()
        raise OutcomeUnknown("no receipt")

    await serve(agent_with(pay))
    await next_ask(turn := await tk.session("s").send("Pay"))
    page = await open_page("ana", "approver")
    await expect(shown(page)).to_contain_text("Pays a supplier.")
    await button(page, "Approve").click()
    await expect(shown(page)).to_contain_text("It is still running")
    cut_off.set()
    await expect(shown(page)).to_contain_text("Nobody knows yet whether it happened")
    await page.get_by_role("link", name="Open the new ask").click()
    await button(page, "It happened").click()
    await finished(turn)
    await page.go_back()
    await expect(page.get_by_role("link", name="Open the later ask")).to_be_visible()


async def test_a_call_behind_an_earlier_one_on_a_phone(tk, serve, open_page):
    second = call("transfer_funds", to="globex", cents=1)
    await serve(Bank([TRANSFER, second], "Done.", approval=Approval(expires=3600)).billing)
    turn = await tk.session("s").send("Pay")

    async def both():
        return len(asks := await tk.inbox.list()) == 2 and asks

    first, later = await eventually(both)
    phone = {"width": 390, "height": 700}
    page = await open_page("ana", "approver", at=f"/asks/{later.id}", viewport=phone)
    approve = await button(page, "Approve").bounding_box()
    for words in "Deadline", "Who decides":
        assert (await shown(page).get_by_text(words).bounding_box())["y"] < approve["y"]
    await button(page, "Approve").click()
    await expect(page.get_by_text("It waits for an earlier call")).to_be_in_viewport()
    await page.get_by_role("link", name="Open the earlier ask").click()
    await expect(page.get_by_label("to", exact=True)).to_have_value("acme")
    await expect(page).to_have_url(re.compile(first.id))
    await button(page, "Deny").click()
    await finished(turn)


async def test_a_changed_preview_asks_again_and_a_cancel_ends_that(tk, serve, open_page):
    balance = [1000]

    @tool(approval=True, preview=lambda ctx, args: f"Leaves {balance[0] - args['cents']}.\nMore.")
    async def pay(cents: int) -> str:
        return "paid"

    worker = await serve(agent_with(pay))
    await next_ask(turn := await tk.session("s").send("Pay"))
    page = await open_page("ana", "approver", at="/inbox?q=leaves")
    await expect(rows(page).get_by_text("Leaves 500.", exact=True)).to_be_visible()
    balance[0] = 600
    await button(page, "Approve").click()
    await expect(shown(page)).to_contain_text("It needs a new decision")
    await page.get_by_role("link", name="Open the new ask").click()
    await expect(shown(page)).to_contain_text("Leaves 100.")
    assert page.url.endswith("?q=leaves")
    await worker.aclose()
    await turn.cancel()
    await expect(shown(page)).to_contain_text("Its turn is being cancelled")
    await expect(button(page, "Approve")).to_have_count(0)


async def test_a_refusal_keeps_the_focus_through_a_slow_read(tk, serve, open_page, monkeypatch):
    monkeypatch.setattr(decisions, "_RECEIPT_SECONDS", 30)
    asked, checked = asyncio.Event(), asyncio.Event()

    def round_sum(cents):
        if cents % 5:
            raise ValueError("only fives")
        return cents

    @tool(approval=True)
    async def pay(cents: Annotated[int, AfterValidator(round_sum)]) -> str:
        return "paid"

    await serve(agent_with(pay))
    ask = await next_ask(await tk.session("s").send("Pay"))
    page = await open_page("ana", "approver", at=f"/asks/{ask.id}", tolerate=["422"])
    await page.get_by_label("cents").fill("4")

    async def from_before_the_refusal(route):
        response = await route.fetch()
        if not asked.is_set():
            asked.set()
            await checked.wait()
            pending = [{"verdict": "approve", "by": "ana", "at": ask.opened_at.isoformat()}]
            await route.fulfill(json={**await response.json(), "pending_decisions": pending})
        else:
            await route.fulfill(response=response)

    async def once_a_read_is_under_way(route):
        await asked.wait()
        await route.continue_()

    await page.route("**/approve", once_a_read_is_under_way)
    await page.route(f"**/asks/{ask.id}", from_before_the_refusal)
    await button(page, "Approve with changes").click()
    await expect(page.get_by_label("cents")).to_be_focused()
    async with page.expect_response(f"**/asks/{ask.id}/standing"):
        checked.set()
    await expect(page.get_by_label("cents")).to_be_focused()


async def test_whoever_asked_for_a_call_may_deny_it(tk, serve, open_page):
    @tool(approval=Approval(allow_self=False, requesters="session"))
    async def pay(cents: int) -> str:
        return "paid"

    await serve(Agent("a", model=ScriptedModel("Hello.", call("pay", cents=5), "No."), tools=[pay]))
    await finished(await tk.session("s").send("Hello", by="ana"))
    await next_ask(turn := await tk.session("s").send("Pay", by="sam"))
    page = await open_page("ana", "approver")
    await expect(button(page, "Approve")).to_be_disabled()
    await expect(button(page, "Deny")).to_be_enabled()
    await button(page, "Deny").click()
    await finished(turn)
