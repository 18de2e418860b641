"""An operator's smaller jobs on the session and schedule pages, in Chromium."""

import asyncio

from playwright.async_api import expect

from tests.support.waiting import finished, next_ask
from tests.web.sessions import saying, words
from tests.web.support import button
from turnkeep import Agent, App, FlowContext, flow, tool
from turnkeep.testing import ScriptedModel, call

YEARLY = "5 4 1 1 *"


@tool(effect="read")
async def look(what: str) -> str:
    return what


@flow
async def digest(ctx: FlowContext, team: str) -> str:
    return team


def looker():
    script = ScriptedModel([call("look", what="a"), call("look", what="b")], "Done.")
    return Agent("looker", model=script, tools=[look])


async def test_step_and_continue_act_on_every_call_that_is_paused(tk, serve, open_page):
    await serve(looker())
    turn = await tk.session("s").send("Look", break_on=["look"])
    await next_ask(turn)
    page = await open_page("ana", "approver", at="/sessions/s")

    await button(page, "Step all").click()
    await expect(page.get_by_text("Paused before looker's next model call")).to_be_visible()
    await button(page, "Continue").click()

    assert (await finished(turn)).output == "Done."


async def test_a_turn_that_ends_while_its_session_is_read_shows_as_ended(tk, serve, open_page):
    await serve(looker())
    turn = await tk.session("s").send("Look", break_on=["looker"])
    stop = await next_ask(turn)
    page = await open_page("ana", "sender", at="/sessions")
    # No later refresh may mend what the first reading shows.
    await page.evaluate("() => { window.setInterval = () => 0; }")
    asked, ended = asyncio.Event(), asyncio.Event()

    async def hold(route):
        asked.set()
        await ended.wait()
        await route.continue_()

    await page.route("**/v1/session?*", hold)
    await page.get_by_role("link", name="s", exact=True).click()
    await asked.wait()
    await turn.set_breakpoints([])
    await tk.inbox.resume(stop.id, by="ana")
    await finished(turn)
    ended.set()

    await expect(words(page)).to_have_text(["Look", "Done."])
    await expect(page.locator(".turn-list .badge")).to_have_text("completed")
    await expect(button(page, "Continue from here")).to_be_hidden()


async def test_a_schedule_that_is_saved_again_sends_what_it_sent(tk, serve, open_page):
    await serve(App(digest, saying("desk", "Hello.")))
    await tk.schedules.put("args", cron=YEARLY, session="s", args={"team": "eu"})
    await tk.schedules.put("named", cron=YEARLY, session="s", agent="digest", text="eu")
    await tk.schedules.put("usual", cron=YEARLY, session="s", text="Hi")
    page = await open_page("ana", "sender", at="/schedules")

    for name in "args", "named", "usual":
        await button(page, f"Change {name}").click()
        await button(page, "Save").click()
        await expect(page.get_by_role("dialog")).to_be_hidden()
        await expect(button(page, f"Change {name}")).to_be_focused()

    assert [(each.by, each.agent, each.text, each.args) for each in await tk.schedules.list()] == [
        ("ana", "digest", None, {"team": "eu"}),
        ("ana", "digest", "eu", None),
        ("ana", None, "Hi", None),
    ]


async def test_an_unsaved_schedule_outlasts_a_reload_until_it_is_dismissed(tk, serve, open_page):
    await serve(App(saying("desk", "Hello."), digest))
    page = await open_page("ana", "sender", at="/schedules")
    dialog = page.get_by_role("dialog")
    name = dialog.get_by_label("Name", exact=True)

    await button(page, "New schedule").click()
    await name.fill("weekly")
    await dialog.get_by_label("When").select_option("Every Monday at 09:00")
    await dialog.get_by_label("To", exact=True).select_option("digest")
    await dialog.get_by_role("textbox", name="Team").fill("eu")
    await page.reload()
    await button(page, "New schedule").click()

    await expect(name).to_have_value("weekly")
    await expect(dialog.get_by_label("Cron line")).to_have_value("0 9 * * MON")
    await expect(dialog.get_by_role("textbox", name="Team")).to_have_value("eu")
    await page.keyboard.press("Escape")
    await button(page, "New schedule").click()
    await expect(name).to_have_value("")
