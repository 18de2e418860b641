"""A turn's page and the list of turns say what is so: stuck, stopping, unsaid, running, found."""

import re
from base64 import b64encode
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import pytest
from playwright.async_api import expect

from tests.support.bank import Bank
from tests.support.stuck import Slow, above, overloaded, with_no_worker
from tests.support.waiting import finished, next_ask
from tests.web.support import button
from turnkeep import Agent, App
from turnkeep.testing import ScriptedModel, call


@pytest.fixture
def setting(request):
    return getattr(request, "param", "")


@pytest.fixture
def env(env, setting, tmp_path, monkeypatch):
    values = {
        "TURNKEEP_DATABASE_URL": f"sqlite:///{tmp_path}/db",
        "TURNKEEP_ENCRYPTION_KEYS": b64encode(bytes(32)).decode(),
    }
    if setting:
        monkeypatch.setenv(setting, values[setting])
    return env


def page_of(turn):
    return f"/turns/{quote(turn.id, safe='')}"


async def to_list(page):
    await page.get_by_role("navigation", name="Breadcrumb").get_by_role("link").click()


@pytest.mark.parametrize(
    ("stuck", "title", "lane"),
    [
        (with_no_worker, "A sub-agent has no worker", "No worker is running for it"),
        (overloaded, "A sub-agent is retrying", "Retrying"),
    ],
)
async def test_a_stuck_subagent_is_named_with_a_link(tk, serve, open_page, stuck, title, lane):
    await serve(above(above(stuck(), "middle", ["Paint it"])), model_tries=9, model_backoff=20)
    page = await open_page("vic", "viewer", at=page_of(await tk.session("s").send("Go")))
    await expect(page.locator(".notices")).to_contain_text(title)
    await expect(page.locator('.lane-parked[aria-level="3"] b')).to_have_text([lane])
    await expect(page.locator(".lanes")).not_to_contain_text("Working")

    await page.get_by_role("link", name="Open that sub-agent").click()
    await expect(page.get_by_role("heading", level=1)).to_have_text("Paint it")
    await expect(page.locator(".notices b")).to_have_text([lane])
    await to_list(page)
    await expect(page.locator(".awaited")).to_have_text([lane, title, title])


async def test_cancelling_lasts_while_a_tool_runs(tk, serve, open_page):
    slow = Slow()
    await serve(slow.agent)
    page = await open_page("sam", "sender", at=page_of(await tk.session("s").send("Go")))
    await expect(page.locator(".lane-tool:has(.ongoing) b")).to_have_text(["slow"])
    await expect(page.locator(".lane-model .ongoing")).to_have_count(0)

    await button(page, "Cancel…").click()
    await page.get_by_label("Reason").fill("wrong account")
    await page.reload()
    await button(page, "Cancel…").click()
    await button(page, "Cancel turn").click()
    await expect(page.locator(".facts .badge")).to_have_text("cancelling")
    await page.reload()
    said = re.compile(r"^CancellingAsked by sam .+: “wrong account”\. It waits for slow to finish")
    await expect(page.locator(".notices")).to_have_text(said)
    await expect(page.locator(".sheet-head button")).to_have_count(0)

    await to_list(page)
    await expect(page.locator(".awaited")).to_contain_text("Cancelling, as sam asked")
    await page.go_back()
    slow.release.set()
    await expect(page.locator(".facts .badge")).to_have_text("cancelled")
    await expect(page.locator(".notices")).not_to_contain_text("Cancelling")


async def test_a_turn_with_no_worker_shows_its_message_and_its_pause(tk, serve, open_page):
    page = await open_page("sam", "sender", at=page_of(await tk.session("s").send("Pay acme")))
    transcript = page.get_by_role("region", name="Transcript")
    await expect(transcript).to_contain_text("Pay acme")
    await expect(page.locator(".transcript")).to_be_hidden()

    await button(page, "Pause").click()
    await expect(page.locator(".facts .badge")).to_have_text("pausing")
    await page.reload()
    await expect(page.locator(".notices")).to_contain_text(re.compile("by sam.*waits for a worker"))
    await expect(page.locator(".sheet-head button")).to_have_text(["Cancel…"])

    await serve(Bank().app)
    await expect(page.locator(".notices b")).to_have_text([re.compile("Paused before triage")])
    await expect(transcript.get_by_text("Pay acme")).to_have_count(1)
    await expect(page.locator(".transcript")).to_be_visible()


async def test_a_failed_turn_far_back_shows_its_message(tk, serve, open_page, caller):
    script = [[call("balance")] * 60] * 4
    busy = Bank(*script, "Done.").billing
    broken = Agent("broken", model=ScriptedModel(lambda _: RuntimeError("The provider is down.")))
    await serve(App(broken, busy))
    failed = await tk.session("s").send("First words")
    await finished(failed, "failed")
    await finished(later := await tk.session("s").send("Second", agent=busy.name))
    assert len(await later.steps()) > 200

    api = await caller("api", "viewer")
    entries = (await api.get(f"/turns/{failed.id}/entries")).json()
    assert [entry["text"] for entry in entries] == ["First words"]
    page = await open_page("sam", "sender", at=page_of(failed))
    await expect(page.locator(".transcript .words")).to_have_text(["First words"])
    await expect(button(page, "Retry")).to_have_count(0)
    await page.get_by_role("link", name="Open the later turn").click()
    await expect(page.locator(".transcript .words")).to_have_text(["Second", "Done."])


async def test_a_failed_turn_is_retried_from_its_page(tk, serve, open_page):
    outage = [RuntimeError("The provider is down.")]
    await serve(Agent("a", model=ScriptedModel(lambda _: outage.pop() if outage else "Done.")))
    turn = await tk.session("s").send("Hello")
    await finished(turn, "failed")
    page = await open_page("sam", "sender", at=page_of(turn))

    await button(page, "Retry").click()
    await expect(page.locator(".facts .badge")).to_have_text("completed")
    await expect(page).to_have_url(re.compile((await turn.retry()).id))

    await page.get_by_role("link", name="A retry of an earlier turn").click()
    await expect(page.get_by_role("link", name="Open the retry")).to_be_visible()
    await expect(button(page, "Retry")).to_have_count(0)


async def test_parallel_subagents_show_their_tasks_and_a_cut_read_no_false_time(
    tk, serve, open_page
):
    await serve(above(Slow("read").agent, tasks=["Order A", "Order B"]))
    turn = await tk.session("s").send("Go")
    page = await open_page("vic", "viewer", at=page_of(turn))
    reads = page.locator('.lane-tool[aria-level="2"]')
    await expect(reads.locator("b")).to_have_text(["slow", "slow"])
    assert sorted(await page.locator(".lane .task").all_inner_texts()) == ["Order A", "Order B"]

    await turn.cancel()
    await expect(reads).to_contain_text(["cancelled", "cancelled"])
    await expect(reads.locator(".took")).to_have_text([re.compile("[1-9]")] * 2)


@pytest.mark.parametrize("setting", ["", "TURNKEEP_DATABASE_URL"], indirect=True)
async def test_each_filter_is_in_the_address_and_narrows_the_list(tk, serve, url, open_page):
    await serve(Bank(call("transfer_funds", to="acme", cents=5), "Paid <b>in full</b>.").app)
    paid = await tk.session("a").send("Settle it", labels={"team": "eu:west"})
    await tk.inbox.approve((await next_ask(paid)).id, by="ana")
    await finished(paid)
    await next_ask(await tk.session("b").send("Refund (order 7)"))
    page = await open_page("vic", "viewer", at="/turns", timezone_id="Asia/Tokyo")
    titles = page.locator("td.main > a")

    await page.get_by_label("Words to find").fill("<B>IN full")
    await page.keyboard.press("Enter")
    await expect(titles).to_have_text(["Settle it"])
    await expect(page.locator(".excerpt mark")).to_have_text("<b>in full")
    await page.get_by_label("Sent from").fill("2020-01-02")
    await page.get_by_role("link", name="completed").click()
    await expect(page).to_have_url(re.compile("completed&search=.*since=2020-01-01T15"))
    await page.reload()
    await expect(page.get_by_label("Sent from")).to_have_value("2020-01-02")

    tomorrow = (datetime.now(UTC) + timedelta(days=2)).date()
    for query, wanted in [
        ("agent=triage&status=waiting&search=(order", ["Refund (order 7)"]),
        ("label=team:eu:west", ["Settle it"]),
        ("session=b", ["Refund (order 7)"]),
        ("tool=transfer_funds", ["Settle it"]),
        (f"until={tomorrow}", ["Refund (order 7)", "Settle it"]),
    ]:
        await page.goto(f"{url}/#/turns?{query}")
        await expect(titles).to_have_text(wanted)
    for query, said in [
        (f"since={tomorrow}", "No turn matches"),
        ("label=team", "such as team:sales"),
        ("status=lost", "There is no status “lost”"),
        ("since=soon", "“soon” is not a date"),
        ("since=2030-02-01&until=2030-01-01", "Swap them"),
    ]:
        await page.goto(f"{url}/#/turns?{query}")
        await expect(page.locator(".turn-results")).to_contain_text(said)


@pytest.mark.parametrize("setting", ["TURNKEEP_ENCRYPTION_KEYS"], indirect=True)
async def test_a_search_that_cannot_be_made_says_why_and_leaves_the_form(tk, open_page):
    await tk.session("s").send("Hello")
    page = await open_page("vic", "viewer", at="/turns?search=hello", tolerate=["422"])
    await expect(page.locator(".turn-results")).to_contain_text("Text cannot be searched")
    await page.get_by_role("link", name="Clear all").click()
    await expect(page.locator("td.main > a")).to_have_text(["Hello"])


async def test_back_returns_to_the_row_that_was_opened(tk, open_page):
    for n in range(40):
        await tk.session(f"s{n}").send(f"Message {n}")
    page = await open_page("vic", "viewer", at="/turns?status=queued")
    row = page.get_by_role("link", name="Message 12", exact=True)
    await row.scroll_into_view_if_needed()
    before = (await row.bounding_box())["y"]
    await row.click()
    await expect(page.get_by_role("heading", level=1)).to_have_text("Message 12")
    await tk.session("new").send("Newer")

    await page.go_back()
    await expect(row).to_be_focused()
    assert (await row.bounding_box())["y"] == pytest.approx(before, abs=2)


async def test_a_wait_that_began_between_two_reads_has_one_row(open_page):
    at = "2030-01-01T00:00:00Z"
    sleep = {"call": "c", "tool": "sleep_for", "since": at, "until": at}

    def history(name, waits, *subagents):
        turn = {"id": name, "created_at": at, "started_at": at, "waits": waits, "running": []}
        return {"turn": turn, "steps": [], "asks": [], "subagents": subagents}

    page = await open_page("vic", "viewer")
    lanes = await page.evaluate(
        "async (history) => (await import('./web/turns/lanes.js')).lanesOf(history, 0)",
        history("top", [sleep], history("middle", [], history("last", [sleep]))),
    )
    assert [lane["depth"] for lane in lanes if lane["kind"] == "timer"] == [2]
