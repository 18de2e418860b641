"""Flows at the command line and in the page: typed answers, secrets, waits and parking."""

import asyncio
import re
from datetime import date
from typing import Literal

import pytest
from playwright.async_api import expect
from pydantic import BaseModel, Field, SecretStr, TypeAdapter

from tests.cli.driving import Command
from tests.cli.test_chat import type_at_a_terminal
from tests.flows.apps import agent, parked, waiting
from tests.server.conftest import token, url  # noqa: F401
from tests.support.waiting import next_ask
from tests.web.conftest import browser, open_page  # noqa: F401
from turnkeep import App, InvalidDecision, flow, tool
from turnkeep.cli.render import answers
from turnkeep.clock import now
from turnkeep.core.asks.models import Ask

PASSWORD = "/deny hunter2"
writer = agent("writer")


class Address(BaseModel):
    city: str
    floor: int = Field(1, ge=0)


@tool
def check(password: SecretStr) -> bool:
    return password.get_secret_value() == PASSWORD


@flow(uses=[check])
async def sign_in(ctx) -> bool:
    return await ctx.call(check, password=await ctx.ask("Your password?", secret=True))


@flow(uses=[writer, check])
async def order(ctx) -> list:
    await ctx.run(writer, "a label")
    return [
        await ctx.ask("Wrap it?", bool),
        await ctx.ask("Which size?", Literal["small", "large"]),
        await ctx.ask("Which day?", date),
        await ctx.ask("Where to?", Address),
        await ctx.call(check, password=await ctx.ask("Your password?", secret=True)),
    ]


ORDERED = [False, "large", "2031-02-03", {"city": "12", "floor": 4}, True]


def shipping(label):
    @flow(uses=[writer])
    async def pack(ctx) -> None:
        await ctx.run(writer, label)

    @flow(uses=[pack, writer])
    async def ship(ctx) -> None:
        await ctx.call(pack)
        await ctx.run(writer, label)
        await ctx.sleep(0.01)
        await ctx.event("packed")
        await asyncio.gather(ctx.sleep(9000), ctx.event("paid:7"))

    return App(ship)


def asking(type_):
    schema = TypeAdapter(type_).json_schema()
    where = {"id": "a", "session": "s", "turn": "t", "agent": "f"}
    return Ask(**where, kind="question", opened_at=now(), answer_schema=schema)


class Tree(BaseModel):
    below: list["Tree"]


def test_a_type_is_put_in_words_and_a_short_answer_is_never_misread():
    assert answers.wanted(asking(date | None)) == "a date, as YYYY-MM-DD or null"
    assert '"floor": a whole number, at least 0 (optional)' in answers.wanted(asking(Address))
    assert 'each item a JSON object with "below"' in answers.wanted(asking(Tree))
    assert answers.as_sent(asking(Literal[2, 1]), "1") == "1"
    assert answers.as_sent(asking(Literal["a", "A"]), "a") == "a"
    assert answers.as_sent(asking(Literal["Red", "Blue"]), " blue\n") == "Blue"
    for type_, typed in (bool, "yes, but half"), (Literal[5, 10], "2"):
        with pytest.raises(InvalidDecision, match="still open"):
            answers.as_sent(asking(type_), typed)


async def test_typed_answers_at_the_command_line(tk, serve):
    await serve(order)
    turn = await tk.session("s").send("go")
    ask = await next_ask(turn)
    assert "[yes or no] Wrap it?" in (await Command("inbox")).out
    assert (await Command("answer", ask.id)).status == 2
    assert "give yes or no" in (await Command("answer", ask.id, "perhaps")).err
    assert (await Command("answer", ask.id, typed="N")).status == 0
    script = f'2\n2031-02-03\n{{"city": "12", "floor": 4}}\n{PASSWORD}\n'
    chat = await Command("chat", "s", stdin=script)
    assert await turn.output(list) == ORDERED
    assert "2. large" in chat.err
    shown = chat.out + chat.err + (await Command("show", turn.id)).out
    assert not re.search(r"hunter2|tk-secret|ask_user|delegate_to|\(model\)", shown)


async def test_a_secret_is_read_from_stdin_or_typed_unseen(tk, serve):
    await serve(sign_in)
    turn = await tk.session("piped").send("go")
    await Command("answer", (await next_ask(turn)).id, "-", stdin=f"{PASSWORD}\n")
    assert await turn.output(bool) is True
    # The arrow recalls the newest line that was remembered.
    keys = [(b"you>", b"go\r"), (b"/later)>", f"{PASSWORD}\r".encode()), (b"you>", b"\x1b[A")]
    screen = await type_at_a_terminal([*keys, (b"go", b"\x15\x04")])
    assert b"hunter2" not in screen
    assert [each.output for each in await tk.turns.list(session="s")] == [True]


async def test_typed_answers_in_the_page(tk, serve, open_page):  # noqa: F811
    await serve(order)
    turn = await tk.session("s").send("go")
    page = await open_page("ana", "approver", tolerate=["422"])
    send = page.get_by_role("button", name="Send answer")

    async def at(question):
        await page.get_by_role("link").filter(has_text=question).click()
        await page.get_by_role("article").get_by_text(question, exact=True).wait_for()

    await page.get_by_role("button", name="No", exact=True).click()
    await at("Which size?")
    await page.get_by_label("Your answer").select_option("large")
    await send.click()
    await at("Which day?")
    await page.get_by_label("Your answer").fill("2031-02-03")
    await send.click()
    await at("Where to?")
    await page.get_by_label("city").fill("12")
    await page.get_by_label("floor").fill("-4")
    await send.click()
    await expect(page.get_by_role("article")).to_contain_text("This should be at least 0.")
    await page.get_by_label("floor").fill("4")
    await send.click()
    await at("Your password?")
    await page.locator("input[type=password]").fill(PASSWORD)
    await page.keyboard.press("Enter")
    await expect(page.locator(".decisions")).to_contain_text("(secret)")
    assert await turn.output(list) == ORDERED


async def test_a_flow_says_what_it_did_and_what_it_waits_for(tk, serve, open_page):  # noqa: F811
    worker = await serve(shipping("old label"))
    await tk.session("s").notify("packed", 1)
    turn = await tk.session("s").send("Ship it")
    await waiting(turn, 2)
    delayed = await tk.session("later").send("Ship more", delay=9000)

    tails = (Command("tail", each.id, "--timeout", "0.5") for each in (turn, delayed))
    tail, due, show, ps = await asyncio.gather(*tails, Command("show", turn.id), Command("ps"))
    assert "│ │ writer#2" in tail.out
    assert "The turn is due at" in due.err
    for out in tail.out, show.out:
        for words in "ran agent writer", "slept", "sleeps until", "waits for event paid:7":
            assert words in out
    assert "(model)" not in show.out
    assert "due in 2h" in ps.out
    assert "sleep, 2h left and 1 more" in ps.out

    page = await open_page("vic", "viewer", at="/turns")
    await expect(page.locator(".awaited")).to_have_text([re.compile("Due in"), re.compile("wakes")])
    await page.get_by_role("link", name="Ship it").click()
    await expect(page.locator(".notices")).to_contain_text("Waits for event paid:7")
    await expect(page.locator(".transcript")).to_contain_text("ran agent writer")
    await expect(page.locator(".lane-timer")).to_have_count(4)
    await expect(page.locator(".lane-model")).to_have_count(2)
    await page.get_by_role("link", name="Overview").click()
    await page.get_by_text("1 waiting for a time or an event, 1 not due yet").wait_for()

    changed = await tk.session("changed").send("Ship again")
    await eventually_waits_for(changed, "packed")
    await worker.aclose()
    await serve(shipping("new label"))
    await tk.session("changed").notify("packed", 1)
    await parked(changed)
    both = r"record has +\S+ .*old label.*\n +the code now calls +\S+ .*new label"
    assert re.search(both, (await Command("show", changed.id)).out)
    assert "its code (parked)" in (await Command("ps")).out
    await page.goto(f"{page.url.partition('#')[0]}#/turns/{changed.id}")
    await expect(page.locator(".why-parked")).to_contain_text(re.compile(both))


async def eventually_waits_for(turn, name):
    async for event in turn.events():
        if event.type == "tool.waiting" and event.data["event"] == name:
            return
