"""The pages of the audit record, usage and budgets, schedules and the overview, in Chromium."""

import csv
from pathlib import Path

from playwright.async_api import expect

from tests.database.test_overview import office
from tests.support.bank import Bank
from tests.support.waiting import finished, next_ask
from tests.web.support import button
from turnkeep import App, FlowContext, flow
from turnkeep.testing import call

HOSTILE = "<img src=x onerror=alert(1)> & ?#"


def figure(page, name):
    return page.locator(".figures > div", has=page.get_by_text(name, exact=True))


async def test_an_auditor_finds_who_changed_a_payment_and_downloads_it(tk, serve, open_page):
    many = [call("transfer_funds", to=f"shop{n}", cents=n) for n in range(26)]
    await serve(Bank(many, "Done.").billing)
    for session in "a", "b":
        turn = await tk.session(session).send("Pay")
        while (state := await turn.wait()).asks:
            for ask in state.asks:
                if (session, ask.args["cents"]) == ("b", 25):
                    edit = {"to": HOSTILE, "cents": 7}
                    await tk.inbox.approve(ask.id, by="ana", args=edit, note="Too much")
                else:
                    await tk.inbox.deny(ask.id, by="bob")
    page = await open_page("vic", "viewer")
    await page.get_by_role("navigation", name="Main").get_by_role("link", name="Audit").click()
    rows = page.get_by_role("list", name="Decisions").locator("> li")

    await expect(rows).to_have_count(50)
    await expect(rows.first).to_contain_text(HOSTILE)
    await button(page, "Show older").click()
    await expect(rows).to_have_count(52)
    await expect(rows.last).to_contain_text("shop0")
    await expect(button(page, "Show older")).to_be_hidden()

    await page.get_by_label("Decided by").fill("ana ")
    await page.keyboard.press("Enter")
    await expect(rows).to_have_count(1)
    await page.reload()
    await rows.get_by_text("Edited").click()
    for text in "Too much", "shop25", "A Python program":
        await expect(rows).to_contain_text(text)
    async with page.expect_download() as download:
        await page.get_by_role("link", name="Download CSV").click()
    saved = Path(await (await download.value).path()).read_text()
    assert [row["comment"] for row in csv.DictReader(saved.splitlines())] == ["Too much"]

    await page.get_by_label("Last day").fill("2020-01-31")
    await button(page, "Show").click()
    await expect(page.get_by_text("No decision matches")).to_be_visible()


async def test_usage_and_the_overview_flag_what_has_no_price(tk, serve, open_page):
    await serve(office([]))
    for session in "acme/1", "acme/2", "beta/1":
        await next_ask(await tk.session(session).send("Pay", labels={"team": session[-1]}))
    page = await open_page("vic", "viewer", at="/overview?hours=48")
    rows = page.locator("tbody tr")

    await expect(page.get_by_role("link", name="48 hours")).to_have_attribute(
        "aria-current", "true"
    )
    await expect(figure(page, "Spend")).to_contain_text("leaves out 3 requests")
    await figure(page, "Spend").get_by_role("link", name="≥ $7.13").click()
    await expect(figure(page, "Cost")).to_contain_text("≥ $7.13")
    await expect(rows.locator(".name")).to_have_text(["acme", "beta"])
    await page.get_by_label("Group by").select_option("label")
    await page.get_by_label("Label's name").fill("team")
    await button(page, "Show").click()
    await expect(rows.locator(".name")).to_have_text(["1", "2"])
    await expect(rows.first).to_contain_text("≥ $4.75")
    await page.get_by_role("link", name="Last month").click()
    await expect(page.get_by_text("No model was called on these days")).to_be_visible()


async def test_a_confined_person_is_told_whose_figures_they_see(tk, url, token, open_page):
    await tk.budgets.set("acme", cost=5)
    page = await open_page(tolerate=["401"])
    secret = await token("eve", "admin", prefix="acme/")
    await page.goto(f"{url}/#/overview?token={secret}")
    await button(page, "Sign out").wait_for()
    for name in "Overview", "Audit", "Schedules", "Usage":
        await page.goto(f"{url}/#/{name.lower()}")
        await expect(page.get_by_role("heading", level=1)).to_have_text(name)
        await expect(page.locator(".confined")).to_contain_text("acme/")
    await expect(page.get_by_role("region", name="Budgets")).to_contain_text("$5.00")
    await expect(page.locator("main").get_by_role("button")).to_have_text(["Show"])


async def test_an_admin_sets_changes_and_lifts_a_budget(tk, serve, open_page):
    await serve(Bank("Done.").billing)
    await finished(await tk.session("acme/1").send("Hello"))
    page = await open_page("root", "admin", at="/usage", tolerate=["422"])
    budgets = page.get_by_role("region", name="Budgets")

    await button(page, "Set a budget").click()
    await page.get_by_label("Tenant", exact=True).fill("acme/1")
    await page.get_by_label("Tokens", exact=True).fill("1")
    await button(page, "Save").click()
    await expect(page.get_by_role("dialog")).to_contain_text("is not a tenant")
    await page.get_by_label("Tenant", exact=True).fill("acme")
    await button(page, "Save").click()
    await expect(budgets).to_contain_text("Spent: its turns fail")

    await button(page, "Change the budget of acme").click()
    await page.get_by_label("Tokens", exact=True).fill("")
    await page.get_by_label("US dollars").fill("12.50")
    await button(page, "Save").click()
    await expect(budgets).to_contain_text("$0.00 of $12.50 a month")
    assert [(each.cost, each.tokens) for each in await tk.budgets.list()] == [(12.5, None)]

    await tk.budgets.set("", tokens=5)
    await page.reload()
    for name in "acme", "Sessions with no tenant":
        await button(page, f"Lift the budget of {name}").click()
        await button(page, "Lift it").click()
    await expect(budgets).to_contain_text("No tenant has a budget")


async def test_a_schedule_is_made_changed_and_deleted(tk, open_page):
    await tk.schedules.put("old", cron="5 4 1 1 *", session="s", text="Hi", labels={"a": "b"})
    page = await open_page(
        "ana", "sender", at="/schedules", tolerate=["422"], timezone_id="Europe/Berlin"
    )
    dialog = page.get_by_role("dialog")

    await button(page, "New schedule").click()
    await dialog.get_by_label("Name", exact=True).fill("old")
    await dialog.get_by_label("Session").fill("reports")
    await dialog.get_by_label("Message").fill("Report")
    await button(page, "Save").click()
    await expect(dialog).to_contain_text("has this name already")
    await dialog.get_by_label("Name", exact=True).fill(HOSTILE)
    await dialog.get_by_label("Cron line").fill("61 9 * * *")
    await button(page, "Save").click()
    await expect(dialog.get_by_role("alert")).to_contain_text("61")
    await dialog.get_by_label("When").select_option("The first of each month at 09:00")
    await button(page, "Save").click()
    await expect(page.locator(".records li")).to_contain_text([HOSTILE, "old"])

    await button(page, "Change old").click()
    await dialog.get_by_label("Message").fill("Hello")
    await button(page, "Save").click()
    await expect(page.locator(".records li").last).to_contain_text("Hello")
    new, old = await tk.schedules.list()
    assert (new.cron, new.timezone, new.by) == ("0 9 1 * *", "Europe/Berlin", "ana")
    assert (old.cron, old.timezone, old.labels["a"]) == ("5 4 1 1 *", "UTC", "b")

    for name in HOSTILE, "old":
        await button(page, f"Delete {name}").click()
        await button(page, "Delete").click()
    await expect(page.get_by_text("No schedules yet")).to_be_visible()
    assert await tk.schedules.list() == []


async def test_a_schedule_of_a_flow_keeps_the_arguments_that_are_not_changed(tk, serve, open_page):
    @flow
    async def digest(ctx: FlowContext, team: str, days: int = 7) -> str:
        return team

    await serve(App(Bank().billing, digest))
    await tk.schedules.put("d", cron="5 4 1 1 *", session="s", agent="digest", args={"team": "eu"})
    page = await open_page("ana", "sender", at="/schedules")

    await button(page, "Change d").click()
    await page.get_by_label("Days").fill("30")
    await button(page, "Save").click()

    await expect(page.locator(".records li")).to_contain_text("days: 30")
    (schedule,) = await tk.schedules.list()
    assert (schedule.agent, schedule.args) == ("digest", {"team": "eu", "days": 30})
