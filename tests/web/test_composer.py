"""Trying an agent from a session's page, in Chromium."""

import re
from datetime import date

from playwright.async_api import expect
from pydantic import SecretStr
from pydantic_ai.exceptions import ModelHTTPError

from tests.support.bank import Bank
from tests.web.sessions import PNG, message_box, saying, send, words
from tests.web.support import button, serious_faults
from turnkeep import Agent, App, FlowContext, flow
from turnkeep.core import limits
from turnkeep.testing import ScriptedModel

GIVE_FILE = """(node, [how, name]) => {
  const data = new DataTransfer();
  data.items.add(new File([`text of ${name}`], name));
  const options = { bubbles: true, cancelable: true };
  node.dispatchEvent(how === "drop"
    ? new DragEvent(how, { ...options, dataTransfer: data })
    : new ClipboardEvent(how, { ...options, clipboardData: data }));
}"""


def file(name, content, kind=""):
    return {"name": name, "mimeType": kind, "buffer": content}


async def test_a_confined_sender_starts_a_session_and_chooses_its_agent(
    tk, serve, url, token, open_page
):
    await serve(App(saying("desk", "Desk here"), saying("poet", "Roses", description="Rhymes.")))
    page = await open_page(tolerate=["401"])
    await page.goto(f"{url}/#/sessions?token={await token('sam', 'sender', prefix='acme/')}")

    await button(page, "New session").click()
    await expect(page.get_by_role("heading", level=1)).to_have_text(re.compile("^acme/try-"))
    await expect(message_box(page)).to_be_focused()
    await send(page, "Hi")
    await expect(words(page)).to_have_text(["Hi", "Desk here"])

    await page.get_by_label("To", exact=True).select_option("poet")
    await expect(page.locator(".recipient")).to_contain_text("Rhymes.")
    await send(page, "A poem")
    await expect(words(page)).to_have_text(["Hi", "Desk here", "A poem", "Roses"])
    await expect(message_box(page)).to_have_value("")


async def test_a_flow_is_run_from_its_form_with_no_worker_up_and_once(tk, serve, open_page):
    runs = []

    @flow
    async def report(ctx: FlowContext, topic: str, due: date, password: SecretStr | None = None):
        runs.append((topic, due))
        return f"**{topic}**"

    app = App(saying("desk", "Hi"), report)
    await (await serve(app)).aclose()
    page = await open_page("sam", "sender", at="/sessions/new")
    await page.get_by_label("To", exact=True).select_option("report")
    await expect(message_box(page)).to_be_hidden()
    await button(page, "Run").click()
    await expect(page.locator(".composer")).to_contain_text("needs mending")
    await page.get_by_label("topic").fill("wind")
    await page.get_by_label("due").fill("2030-01-31")
    await page.locator("input[type=password]").fill("hunter2")
    await expect(page.locator(".composer")).to_contain_text("Do not enter a real secret")
    assert "hunter2" not in await page.evaluate("JSON.stringify(sessionStorage)")
    await page.reload()
    await expect(page.get_by_label("topic")).to_have_value("wind")
    assert await serious_faults(page) == []

    await button(page, "Run").dblclick()
    await button(page, "Started").press("Enter")
    await expect(page.locator(".not-started")).to_contain_text("waiting to start")
    await serve(app)

    await expect(page.locator(".by-model strong")).to_have_text("wind")
    await expect(page.locator(".not-started")).to_have_count(0)
    await expect(button(page, "Run")).to_be_enabled()
    assert runs == [("wind", date(2030, 1, 31))]
    assert len(await tk.turns.list()) == 1


async def test_files_are_picked_dropped_or_pasted_and_the_unfit_are_refused(tk, serve, open_page):
    await serve(saying("eye", "Seen"))
    page = await open_page("sam", "sender", at="/sessions/s")
    picker, waiting = page.locator("input[type=file]"), page.get_by_label("Files to send")
    async with page.expect_file_chooser() as choosing:
        await button(page, "Attach files").press("Enter")
    await (await choosing.value).set_files(
        [
            file("cat.txt", PNG, "text/plain"),
            file("plan.docx", b"PK\x03\x04\xff\x00"),
            file("blank.txt", b""),
            file("wrong.txt", b"no"),
        ]
    )
    refusals = page.locator(".attached .problem p")
    await expect(refusals).to_contain_text(
        [re.compile(r"plan\.docx .* Convert it to PNG"), re.compile(r"blank\.txt .* empty")]
    )
    too_large = limits.MAX_MESSAGE_BYTES * 3 // 4 + 1
    await picker.evaluate(
        """(input, size) => {
          const data = new DataTransfer();
          data.items.add(new File([new Uint8Array(size)], "film.txt"));
          input.files = data.files;
          input.dispatchEvent(new Event("change"));
        }""",
        too_large,
    )
    await expect(refusals).to_contain_text([re.compile(r"film\.txt .* too large")])
    await page.locator(".transcript").evaluate(GIVE_FILE, ["drop", "dropped.md"])
    await message_box(page).evaluate(GIVE_FILE, ["paste", "pasted.csv"])
    await button(page, "Remove wrong.txt").click()
    await expect(waiting.get_by_role("listitem")).to_have_count(3)
    await button(page, "Send").click()
    await expect(page.locator(".composer")).to_contain_text("Write a message to go with the files")
    assert await serious_faults(page) == []

    await send(page, "Look")

    await expect(words(page)).to_have_text(["Look", "Seen"])
    await expect(waiting).to_be_hidden()
    sent = (await tk.session("s").messages())[0].attachments
    assert [(each.name, each.media_type, each.content) for each in sent] == [
        ("cat.txt", "image/png", PNG),
        ("dropped.md", "text/plain", b"text of dropped.md"),
        ("pasted.csv", "text/plain", b"text of pasted.csv"),
    ]
    await picker.set_input_files(
        [file(f"{n}.txt", b"x") for n in range(limits.MAX_ATTACHMENTS + 1)]
    )
    await expect(refusals).to_contain_text([f"up to {limits.MAX_ATTACHMENTS} files"])
    await expect(waiting.get_by_role("listitem")).to_have_count(limits.MAX_ATTACHMENTS)


async def test_a_breakpoint_stops_the_turn_until_it_is_continued(serve, open_page):
    bank = Bank(approval=False)
    await serve(bank.app)
    page = await open_page("root", "admin", at="/sessions/s", tolerate=["404"])
    await page.get_by_text("Breakpoints").click()
    await page.get_by_label("Another tool's name").fill("misspelt")
    await button(page, "Add").click()
    await send(page, "Pay")
    await expect(page.locator(".composer")).to_contain_text("no agent or tool 'misspelt'")
    await page.get_by_label("misspelt").uncheck()
    await page.get_by_label("transfer_funds").check()
    await button(page, "Send").click()

    await expect(page.locator(".notices")).to_contain_text("Paused before transfer_funds")
    assert bank.transfers == []
    assert await serious_faults(page) == []
    await button(page, "Continue").click()
    await expect(words(page)).to_have_text(["Pay", "Done."])


async def test_a_failed_turn_is_retried(tk, serve, open_page):
    def reply(_):
        if len(model.requests) == 1:
            raise ModelHTTPError(401, "scripted", "bad key")
        return "Back"

    model = ScriptedModel.using(reply)
    await serve(Agent("desk", model=model))
    page = await open_page("sam", "sender", at="/sessions/s")
    await send(page, "Hi")

    await button(page, "Retry the turn").dblclick()

    await expect(words(page)).to_have_text(["Hi", "Back"])
    await expect(button(page, "Retry the turn")).to_have_count(0)
    assert [turn.status for turn in await tk.turns.list()][:1] == ["failed"]
    assert len(await tk.turns.list()) == 2


async def test_a_double_press_or_a_lost_reply_sends_a_message_once(tk, open_page):
    async def lose_reply(route):
        await route.fetch()
        await route.abort()

    async def send_unanswered(text):
        await page.route("**/v1/turns", lose_reply, times=1)
        await send(page, text)
        await expect(page.locator(".composer")).to_contain_text("may or may not have arrived")

    page = await open_page("sam", "sender", at="/sessions/s", tolerate=["ERR_FAILED", "409"])
    await message_box(page).fill("One")
    await button(page, "Send").evaluate("send => { send.click(); send.click() }")
    await expect(message_box(page)).to_have_value("")

    await send_unanswered("Two")
    await page.reload()
    await expect(message_box(page)).to_have_value("Two")
    await message_box(page).fill("Two, changed and changed back")
    await send(page, "Two")
    await expect(message_box(page)).to_have_value("")

    await send_unanswered("Three")
    await send(page, "Four")
    await expect(page.locator(".composer")).to_contain_text("did arrive")
    await button(page, "Send").click()

    await expect(page.locator(".not-started .words")).to_have_text(["One", "Two", "Three", "Four"])
    assert len(await tk.turns.list()) == 4


async def test_unsent_text_outlasts_back_a_reload_and_a_new_sign_in(store, token, open_page):
    page = await open_page("sam", "sender", at="/sessions/s", tolerate=["401"])
    await message_box(page).fill("Half a thought")
    await page.locator("input[type=file]").set_input_files(file("cat.png", PNG))
    await expect(button(page, "Remove cat.png")).to_be_visible()

    await page.get_by_label("Breadcrumb").get_by_role("link").click()
    await button(page, "New session").wait_for()
    await page.go_back()
    await expect(message_box(page)).to_have_value("Half a thought")
    await expect(button(page, "Remove cat.png")).to_be_visible()

    await page.reload()
    await expect(message_box(page)).to_have_value("Half a thought")
    await expect(page.locator(".composer")).to_contain_text("Attach them again: cat.png")

    async def end_the_sign_in(route):
        await store.tokens.revoke("sam")
        await route.continue_()

    await page.route("**/v1/turns", end_the_sign_in, times=1)
    await message_box(page).press("Control+Enter")
    await page.get_by_label("Access token").fill(await token("sam", "sender"))
    await button(page, "Sign in").click()
    await expect(message_box(page)).to_have_value("Half a thought")
