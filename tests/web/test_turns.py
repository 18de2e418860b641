"""The pages of turns and sessions, and the overview, in Chromium."""

import asyncio
import re
from contextlib import asynccontextmanager
from urllib.parse import quote, urlsplit

from fastapi import FastAPI
from playwright.async_api import expect
from pydantic import BaseModel
from pydantic_ai.exceptions import ModelHTTPError

from tests.support.bank import Bank
from tests.support.waiting import eventually, finished, next_ask
from tests.web.support import button
from turnkeep import Agent, App, Context, Guard, Retry, Todos, ask_user, tool
from turnkeep.server import create_app
from turnkeep.server.hosting import hosting
from turnkeep.testing import ScriptedModel, call

HOSTILE = '<img src=x onerror="window.hacked=1"></p><script>window.hacked=1</script>'


def page_of(turn):
    return f"/turns/{quote(turn.id, safe='')}"


class BreaksOnce(ScriptedModel):
    """Streams a word and fails, then streams the reply. Each try waits for `gate` to finish."""

    def __init__(self):
        super().__init__(lambda _: "Wrong start" if len(self.requests) == 1 else "Right answer")
        self.gate = asyncio.Semaphore(0)

    @asynccontextmanager
    async def request_stream(self, *args, **kwargs):
        async with super().request_stream(*args, **kwargs) as stream:
            yield stream
            await self.gate.acquire()
            if len(self.requests) == 1:
                raise ModelHTTPError(503, "scripted", "overloaded")


async def test_text_streams_in_and_a_failed_try_is_taken_back(tk, serve, open_page):
    model = BreaksOnce()
    await serve(Agent("writer", model=model))
    turn = await tk.session("s").send("Write")
    page = await open_page("vic", "viewer", at=page_of(turn))
    words = page.locator(".transcript .words")

    await expect(words).to_have_text(["Write", "Wrong start"])
    model.gate.release()
    await expect(words).to_have_text(["Write", "Right answer"])
    await expect(page.locator(".sheet-head button")).to_have_count(0)
    model.gate.release()

    await expect(page.locator(".by-model .words")).to_have_text(["Right answer"])
    await expect(words).to_have_text(["Write", "Right answer"])
    await expect(page.locator(".retries")).to_contain_text("overloaded")
    await expect(page.locator(".lane .fork")).to_have_count(0)


async def test_step_runs_one_step_and_continue_runs_the_rest(tk, serve, open_page):
    bank = Bank(approval=False)
    await serve(bank.app)
    turn = await tk.session("s").send("Pay", break_on=["transfer_funds"])
    page = await open_page("root", "admin", at=page_of(turn))
    await expect(page.locator(".notices")).to_contain_text("Paused before transfer_funds")
    assert bank.transfers == []

    await button(page, "Step").click()
    await expect(page.locator(".notices")).to_contain_text("billing_agent's next model call")
    assert bank.transfers == [("acme", 500)]

    await button(page, "Continue").click()
    await expect(page.locator(".facts .badge")).to_have_text("completed")


async def test_pause_stops_a_turn_before_its_next_step(tk, serve, open_page):
    bank = Bank()
    turn = await tk.session("s").send("Pay")
    page = await open_page("sam", "sender", at=page_of(turn))
    await expect(page.locator(".notices")).to_contain_text("No worker is running")

    async with page.expect_response("**/pause"):
        await button(page, "Pause").click()
    await serve(bank.app)

    await expect(page.locator(".notices")).to_contain_text("Paused before triage")
    await expect(page.locator(".sheet-head button")).to_have_text(["Cancel…"])
    assert bank.requests == []


async def test_a_fork_from_a_step_goes_on_from_that_step(tk, serve, open_page):
    bank = Bank(approval=False)
    await serve(bank.app)
    turn = await tk.session("s").send("Pay")
    await finished(turn)
    page = await open_page("sam", "sender", at=page_of(turn))

    await page.get_by_role("button", name="Fork after transfer_funds").click()
    await page.get_by_label("New session").fill("team/what if?")
    await button(page, "Create fork").click()
    await expect(page.get_by_role("heading", level=1)).to_have_text("team/what if?")
    await expect(page.locator(".words")).to_have_text(["Pay"])

    await button(page, "Continue from here").click()
    await expect(page.locator(".words")).to_have_text(["Pay", "Done."])
    assert len(bank.transfers) == 1

    await page.get_by_label("Message", exact=True).fill("Again")
    await button(page, "Send").click()
    await expect(page.locator(".words")).to_have_text(["Pay", "Done.", "Again", "Done."])
    await page.get_by_role("link", name="Open turn").last.click()
    await expect(page.locator(".words")).to_have_text(["Again", "Done."])


async def test_a_stuck_turn_says_why_and_is_cancelled_only_once_confirmed(tk, serve, open_page):
    await serve(Bank(call("transfer_funds", to="acme", cents=2**53 + 1)).app)
    first = await tk.session("s").send("Pay")
    await next_ask(first)
    second = await tk.session("s").send("Pay more")
    page = await open_page("sam", "sender", at=page_of(second))
    await page.get_by_role("link", name="Open that turn").click()
    await expect(page.locator(".notices")).to_contain_text("transfer_funds needs approval")
    await expect(page.locator(".notices")).to_contain_text(str(2**53 + 1))

    await button(page, "Cancel…").click()
    await page.get_by_label("Reason").fill("wrong account")
    assert (await first.state()).status == "waiting"
    await button(page, "Cancel turn").click()

    await expect(page.locator(".facts .badge")).to_have_text("cancelled")
    assert "wrong account" in (await first.state()).error


async def test_a_subagents_steps_nest_and_a_week_of_waiting_leaves_them_readable(
    tk, serve, open_page
):
    model = ScriptedModel(call("delegate_to_billing_agent", task="Pay"), "Paid.")
    await serve(Agent("lead", model=model, subagents=[Bank().billing]))
    turn = await tk.session("s").send("Settle up")
    ask = await next_ask(turn)
    page = await open_page("vic", "viewer", at=page_of(turn))
    wait = page.locator(".lane-wait")
    await expect(wait).to_have_attribute("aria-level", "2")
    await expect(page.locator(".lane-subagent")).to_contain_text("waiting")

    fetched = []
    page.on("request", lambda request: fetched.append(urlsplit(request.url).path.split("/")[-1]))
    await page.clock.set_fixed_time(ask.opened_at.timestamp() + 7 * 86400)
    # While nothing happens, the page keeps time without reading the history again.
    await eventually(lambda: f"{turn.id} todos" in " ".join(fetched))
    await expect(wait.locator(".took")).to_have_text("7 d")
    share = "bar => parseFloat(bar.style.width)"
    assert await wait.locator(".span").evaluate(share) < 50
    await page.get_by_label("Shorten long waits").uncheck()
    assert await wait.locator(".span").evaluate(share) > 99

    await tk.inbox.approve(ask.id, by="ana")
    await expect(wait).to_contain_text("approved by ana")
    await expect(page.locator('.lane-tool[aria-level="2"] b')).to_have_text(["transfer_funds"])


async def test_the_overview_and_the_filters_count_the_same_turns(tk, serve, open_page):
    await serve(Bank().app)
    turns = [await tk.session(n).send(f"Pay {n}", labels={"team": n}) for n in ("a", "b", "c")]
    asks = [await next_ask(turn) for turn in turns]
    await tk.inbox.approve(asks[0].id, by="ana")
    await finished(turns[0])
    page = await open_page("vic", "viewer", at="/overview")

    chart = page.get_by_role("region", name="Turns by status")
    await expect(chart.locator(".mark")).to_have_count(2)
    heights = "marks => marks.map(mark => mark.getBoundingClientRect().height)"
    done, waiting = await chart.locator(".mark").evaluate_all(heights)
    assert round(waiting / done) == 2
    await expect(page.get_by_role("img", name="How long asks waited. Highest: 1")).to_be_visible()

    await page.get_by_role("navigation", name="Main").get_by_text("Turns").click()
    await page.get_by_role("link", name="waiting").click()
    await expect(page.locator("td.main")).to_have_text(["Pay c", "Pay b"])
    await page.get_by_label("Label").fill("team=b")
    await button(page, "Search").click()
    await expect(page).to_have_url(re.compile("status=waiting&label=team"))
    await page.reload()
    await expect(page.locator("td.main")).to_have_text(["Pay b"])


async def test_older_pages_join_a_long_transcript_with_no_gap(tk, open_page):
    texts = [f"message {n}" for n in range(130)]
    roles = ("user", "assistant")
    await tk.session("s").load([{"role": roles[n % 2], "content": t} for n, t in enumerate(texts)])
    page = await open_page("vic", "viewer", at="/sessions/s")
    await expect(page.locator(".words")).to_have_text(texts[30:])

    await button(page, "Show older messages").click()

    await expect(page.locator(".words")).to_have_text(texts)
    await expect(page.locator(".sheet button:visible")).to_have_count(0)


async def test_a_compaction_shows_its_summary_and_hides_no_message(tk, serve, open_page):
    await serve(Agent("clerk", model=ScriptedModel.using(lambda _: "They talked at length.")))
    said = [{"role": role, "content": "word " * 200} for role in ("user", "assistant") * 5]
    await tk.session("s").load(said)
    page = await open_page("sam", "sender", at="/sessions/s")

    await button(page, "Compact…").click()
    await button(page, "Compact now").click()

    await expect(page.locator(".compaction")).to_contain_text("They talked at length.")
    await expect(page.locator(".words")).to_have_count(10)


async def test_the_todo_list_shows_beside_a_turn(tk, serve, open_page):
    item = {"id": "1", "title": "Check the balance", "status": "in-progress"}
    small = ScriptedModel.using(lambda _: call("write_todos", todos=[item]))
    script = [call("balance")] * 3 + [call("transfer_funds", to="acme", cents=1)]
    await serve(Bank(*script, todos=Todos(model=small)).billing)
    turn = await tk.session("s").send("Pay")
    page = await open_page("vic", "viewer", at=page_of(turn))

    await expect(page.locator(".todo-in-progress")).to_have_text("Check the balance")


async def test_hostile_text_stays_text(tk, serve, url, open_page):
    bank = Bank(call("transfer_funds", to=HOSTILE, cents=1), HOSTILE, approval=False)
    await serve(bank.app)
    session = "<img src=x>/#?%"
    turn = await tk.session(session).send(HOSTILE, by=HOSTILE, labels={"k": "<img src=x>"})
    await finished(turn)
    page = await open_page("vic", "viewer", at="/sessions")

    for link in session, "Open turn":
        await page.get_by_role("link", name=link, exact=True).click()
        await expect(page.locator(".words")).to_have_text([HOSTILE, HOSTILE])
        await expect(page.locator(".call pre").last).to_have_text(f"sent 1 to {HOSTILE}")
        await expect(page.locator("main img, main script")).to_have_count(0)
    await page.goto(f"{url}/#/turns")
    await expect(page.locator("td.main")).to_have_text(HOSTILE)
    assert await page.evaluate("window.hacked") is None


FRONT_END = """async ([api, token]) => {
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const post = (path, body, options = { headers }) =>
    fetch(api + path, { method: "POST", body: JSON.stringify(body), ...options });
  const turn = await (await post("/turns", { session: "u/1", text: "Hi" })).json();
  const events = await fetch(`${api}/turns/${turn.id}/events`, {
    headers: { ...headers, "Last-Event-ID": "0-0" },
  });
  const messages = [{ id: "m", role: "user", content: "Hi" }];
  const run = await post("/ag-ui", { threadId: "u/2", runId: "r", messages });
  const withCookie = { credentials: "include", headers: { "X-Turnkeep": "1" } };
  return [
    (await events.text()).includes("turn.ended"),
    (await run.text()).includes("RUN_FINISHED"),
    (await (await post("/turns", { session: "other", text: "Hi" })).json()).error.code,
    await post("/turns", { session: "cookie", text: "Hi" }, withCookie).catch(() => "blocked"),
  ];
}"""


async def test_a_mounted_page_shows_progress_and_state_and_a_named_origin_calls_the_api(
    tk, serve, token, open_page
):
    class Booking(BaseModel):
        seat: str = ""

    checked, go_on = [], asyncio.Event()

    @tool
    async def book(ctx: Context) -> str:
        """Book a seat."""
        await ctx.progress("Asking")
        await ctx.progress(HOSTILE)
        await go_on.wait()
        ctx.state.seat = HOSTILE
        return "booked"

    class Polite(Guard):
        def answer(self, ctx, output):
            checked.append(output)
            if len(checked) == 1:
                raise Retry("Say please.")

    model = ScriptedModel(call("book"), "Rude", call("ask_user", question="Sure?"))
    desk = Agent("desk", model=model, tools=[book, ask_user], guards=[Polite()])
    worker = await serve(App(desk, state=Booking))
    front, api = FastAPI(), FastAPI()
    front.get("/")(lambda: "front end")
    async with hosting(front) as origin, hosting(api) as host:
        api.mount("/agents", create_app(tk, origins=[origin]))
        page = await open_page(tolerate=["401", "403", "404", "CORS", "ERR_FAILED"])
        await tk.session("acme/s").send("Book")
        await page.goto(f"{host}/agents#/sessions/acme%2Fs?token={await token('root', 'admin')}")
        await expect(page.locator(".live-note")).to_have_text([f"book {HOSTILE}"])
        go_on.set()
        await expect(page.locator(".live-note")).to_contain_text(["Say please."])
        await expect(page.locator(".state")).to_contain_text("<script>window.hacked=1")
        await expect(page.locator(".live-note")).to_have_count(1)
        assert await page.evaluate("window.hacked") is None
        assert [cookie["path"] for cookie in await page.context.cookies()] == ["/agents"]

        await worker.aclose()
        await serve(Agent("desk", model=ScriptedModel("Hello")))
        await page.goto(origin)
        secret = await tk.tokens.create("u", roles=["end_user"], prefix="u/")
        seen = await page.evaluate(FRONT_END, [f"{host}/agents/v1", secret])
    assert seen == [True, True, "forbidden", "blocked"]
