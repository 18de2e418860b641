"""The inbox as an approver uses it."""

from playwright.async_api import expect

from tests.support.bank import TRANSFER, Bank
from tests.support.waiting import finished, next_ask, results_of
from tests.web.support import button
from turnkeep import Agent, Approval, OutcomeUnknown, ask_user, tool
from turnkeep.testing import ScriptedModel, call


def shown(page):
    return page.get_by_role("article")


def rows(page):
    return page.get_by_role("navigation", name="Open asks").get_by_role("link")


async def waiting(tk, serve, agent, text="Pay acme", **options):
    await serve(agent)
    turn = await tk.session("s").send(text, by="sam", **options)
    return turn, await next_ask(turn)


async def test_a_deep_link_and_typing_survive_signing_in(tk, serve, open_page, token):
    await serve(Bank().billing)
    await next_ask(await tk.session("first").send("Another request"))
    ask = await next_ask(await tk.session("second").send("The linked request"))
    page = await open_page(at=f"/asks/{ask.id}", tolerate=["401"])

    async def sign_in(secret):
        await page.get_by_label("Access token").fill(secret)
        await button(page, "Sign in").click()

    await sign_in("wrong")
    await expect(page.get_by_text("unknown, revoked or expired")).to_be_visible()
    await sign_in(secret := await token("ana", "approver"))
    await expect(shown(page)).to_contain_text("The linked request")
    await page.get_by_label("cents").fill("42")
    await page.context.clear_cookies()
    await sign_in(secret)
    await expect(page.get_by_label("cents")).to_have_value("42")
    await button(page, "Sign out").click()
    await expect(page.get_by_label("Access token")).to_be_visible()
    assert await page.context.cookies() == []


async def test_an_edit_runs_as_typed_and_outlives_a_live_update(tk, serve, open_page):
    bank = Bank(call("transfer_funds", to="acme", cents=2**63 + 1), "Done.")
    turn, _ = await waiting(tk, serve, bank.billing)
    page = await open_page("ana", "approver")
    assert "token" not in page.url
    cents = page.get_by_label("cents")
    await expect(cents).to_have_value(str(2**63 + 1))
    await cents.fill("1,5")
    await button(page, "Approve").click()
    await expect(shown(page)).to_contain_text("Enter a whole number")
    await cents.fill(str(2**53 + 1))
    await tk.session("s").send("Wait, not that much")
    await expect(page.locator(".later")).to_contain_text("Wait, not that much")
    await expect(cents).to_be_focused()
    await expect(page.locator("ins")).to_have_text(str(2**53 + 1))
    await button(page, "Approve with changes").click()
    await finished(turn)
    assert bank.transfers == [("acme", 2**53 + 1)]
    await expect(page.locator(".result")).to_have_text(f"sent {2**53 + 1} to acme")


async def test_a_denial_by_keyboard_reaches_the_model_and_another_browser(tk, serve, open_page):
    bank = Bank()
    turn, _ = await waiting(tk, serve, bank.billing)
    ana, bo = await open_page("ana", "approver"), await open_page("bo", "approver")
    await bo.get_by_label("Note or reason").fill("Half a thought")
    await ana.get_by_label("Note or reason").fill("Wrong payee")
    for key in "Escape", "d", "Enter":
        await ana.keyboard.press(key)
    await finished(turn)
    assert bank.transfers == []
    assert "Wrong payee" in (await results_of(tk.session("s")))[0]
    await expect(shown(bo)).to_contain_text("ana denied")
    await expect(shown(bo)).to_contain_text("Half a thought")
    await expect(rows(bo)).to_have_count(0)


async def test_another_approvers_edit_must_be_seen_before_it_is_approved(tk, serve, open_page):
    bank = Bank(approval=Approval(quorum=2))
    turn, _ = await waiting(tk, serve, bank.billing)
    ana, bo = await open_page("ana", "approver"), await open_page("bo", "approver")
    await bo.get_by_label("to", exact=True).fill("globex")
    await ana.get_by_label("cents").fill("7")
    await button(ana, "Approve with changes").click()
    await expect(button(bo, "Approve with changes")).to_be_disabled()
    await button(bo, "Use the new arguments").click()
    await button(bo, "Approve with changes").click()
    await button(ana, "Use the new arguments").click()
    async with ana.expect_request("**/approve") as sent:
        await button(ana, "Approve").click()
    await finished(turn)
    assert bank.transfers == [("globex", 7)]
    assert (await sent.value).post_data_json["digest"]


async def test_an_unknown_outcome_is_resolved_on_a_phone(tk, serve, open_page):
    @tool
    async def pay(cents: int) -> str:
        raise OutcomeUnknown("no receipt")

    agent = Agent("a", model=ScriptedModel(call("pay", cents=5), "Done."), tools=[pay])
    turn, _ = await waiting(tk, serve, agent)
    page = await open_page("ana", "approver", viewport={"width": 375, "height": 700})
    await rows(page).click()
    await page.get_by_label("What you found").fill("Receipt 77")
    assert await page.evaluate("document.documentElement.scrollWidth") == 375
    await button(page, "It happened").click()
    await finished(turn)
    assert "Receipt 77" in (await results_of(tk.session("s")))[0]


async def test_a_pause_is_stepped_and_a_question_answered(tk, serve, open_page):
    model = ScriptedModel(call("ask_user", question="Which order?"), "Thanks.")
    turn, _ = await waiting(tk, serve, Agent("a", model=model, tools=[ask_user]), break_on=["a"])
    page = await open_page("ana", "approver")
    await button(page, "Step").click()
    await expect(shown(page)).to_contain_text("ana took one step")
    await rows(page).filter(has_text="Before ask_user").click()
    await button(page, "Continue").click()
    await rows(page).filter(has_text="has a question").click()
    await page.get_by_label("Your answer").fill("A1")
    await button(page, "Send answer").click()
    await rows(page).filter(has_text="Before a thinks").click()
    await button(page, "Continue").click()
    await finished(turn)
    assert await results_of(tk.session("s")) == ["A1"]


async def test_hostile_text_stays_text_and_invisible_characters_show(tk, serve, open_page):
    markup = "<img src=x onerror=alert(1)>"
    payee = f"{markup}\u202eemca\u200b\r\n"
    bank = Bank(call("transfer_funds", to=payee, cents=5), "Done.")
    turn, _ = await waiting(tk, serve, bank.billing, markup)
    page = await open_page("ana", "approver")
    await expect(page.locator("blockquote")).to_have_text(markup)
    await expect(page.locator(".editor mark")).to_have_text(["U+202E", "U+200B", "U+000D"])
    await page.get_by_label("cents").fill("6")
    await button(page, "Approve with changes").click()
    await finished(turn)
    assert bank.transfers == [(payee, 6)]
    await expect(page.locator(".result")).to_contain_text(markup)
    assert await page.locator("main img").count() == 0
    assert "\u202e" not in await page.locator("main").text_content()


async def test_a_tool_edited_as_json_and_allowed_for_the_session_asks_no_more(tk, serve, open_page):
    bank = Bank(TRANSFER, call("transfer_funds", to="globex", cents=1), "Done.")
    turn, _ = await waiting(tk, serve, bank.billing)
    page = await open_page("ana", "approver")
    await button(page, "Edit as JSON").click()
    await page.get_by_label("Arguments as JSON").fill('{"to": "acme", "cents": 9}')
    await page.get_by_label("for the rest of the session").check()
    await button(page, "Approve with changes").click()
    await finished(turn)
    assert bank.transfers == [("acme", 9), ("globex", 1)]


async def test_an_outage_is_shown_and_recovered_from(tk, serve, open_page):
    await serve(Bank().billing)
    page = await open_page("vi", "viewer", tolerate=["Failed to load resource"])
    await expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    await page.route("**/v1/**", lambda route: route.abort())
    await next_ask(await tk.session("s").send("Pay"))
    await expect(page.locator("#outage")).to_be_visible()
    await page.unroute("**/v1/**")
    await expect(page.locator("#outage")).to_be_hidden()
    await expect(button(page, "Approve")).to_be_disabled()
