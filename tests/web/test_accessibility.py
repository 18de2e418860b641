"""axe-core on every page, empty and full. `PICTURES=folder` also saves a picture of each."""

import os
from datetime import date
from decimal import Decimal
from typing import Literal
from urllib.parse import quote

import pytest
from playwright.async_api import expect
from pydantic import BaseModel

from tests.support.waiting import finished, next_ask
from tests.web.support import serious_faults
from turnkeep import Agent, App, Approval, Diff, ask_user, tool
from turnkeep.testing import ScriptedModel, call

LISTS = ["inbox", "turns", "sessions", "schedules", "overview", "usage", "audit"]
REPLY = "Refunded **two** items:\n\n| Item | Price |\n|---|---|\n| Lamp | 40 |\n\n- See [the terms](https://example.com)\n\n```\nok\n```"


class Address(BaseModel):
    street: str
    floor: int | None = None


@tool(
    approval=Approval(expires=86400),
    preview=lambda _, args: f"Pays {args['amount']} EUR back to the customer's card.",
)
async def refund(
    amount: Decimal, on: date, reason: Literal["late", "broken"], to: Address, items: list[int]
) -> str:
    """Refund an order."""
    return "refunded"


@tool(approval=True, preview=lambda _, args: Diff("port = 80\n", args["text"], name="site.toml"))
async def write(text: str) -> str:
    """Write the site's settings."""
    return "written"


def shop():
    order = {"on": "2030-01-31", "reason": "late", "to": {"street": "1 Mill Lane"}, "items": [4, 7]}
    scripts = {
        "support": [call("refund", amount="49.90", **order), REPLY],
        "coder": [call("write", text="port = 443\ntls = true\n"), "Done."],
        "curious": [call("ask_user", question="Which order?"), "Thanks."],
        "broken": [RuntimeError("The model is gone.")],
    }
    entry, *others = [
        Agent(name, model=ScriptedModel(*script, per_turn=True), tools=[refund, write, ask_user])
        for name, script in scripts.items()
    ]
    return App(entry, *others)


async def fill(tk):
    """Gives the address of each kind of page that has an id."""

    async def send(session, agent="support", **options):
        text, labels = "My order came late. Please refund it.", {"team": "care"}
        return await tk.session(session).send(text, agent=agent, by="cy", labels=labels, **options)

    done = await send("acme/done")
    decided = await next_ask(done)
    await tk.inbox.approve(decided.id, by="ana", args={**decided.args, "amount": "40"}, note="Part")
    await finished(done)
    await finished(failed := await send("acme/failed", "broken"), "failed")
    waiting = [await send(f"beta/{name}", name) for name in ("support", "coder", "curious")]
    waiting.append(await send("beta/stopped", break_on=["refund"]))
    asks = [decided, *[await next_ask(turn) for turn in waiting]]
    await tk.budgets.set("acme", cost=50, tokens=1000)
    await tk.schedules.put("digest", cron="0 9 1 1 *", session="acme/digest", text="Sum up")
    return {
        **{f"ask{n}": f"asks/{ask.id}" for n, ask in enumerate(asks)},
        **{
            f"turn{n}": f"turns/{quote(t.id, safe='')}"
            for n, t in enumerate([done, failed, waiting[0]])
        },
        "session": "sessions/acme%2Fdone",
    }


@pytest.mark.parametrize(
    ("scheme", "width"),
    [
        ("light", 1360),
        ("dark", 390),
        pytest.param("dark", 1360, marks=pytest.mark.thorough),
        pytest.param("light", 390, marks=pytest.mark.thorough),
    ],
)
async def test_no_page_has_a_serious_fault_or_scrolls_sideways(
    tk, serve, url, open_page, scheme, width
):
    await serve(shop())
    options = {"color_scheme": scheme, "viewport": {"width": width, "height": 900}}
    faults = []

    async def check(page, name):
        faults.extend(f"{name}: {each}" for each in await serious_faults(page))
        if await page.evaluate("document.documentElement.scrollWidth > innerWidth"):
            faults.append(f"{name} is wider than the screen")
        if folder := os.environ.get("PICTURES"):
            await page.screenshot(path=f"{folder}/{scheme}-{width}-{name}.png", full_page=True)

    async def visit(page, name, address):
        await page.evaluate("document.querySelector('main').replaceChildren()")
        await page.goto(f"{url}/#/{address}")
        await expect(
            page.locator("main :is(h2, tbody tr, li, nav > a + a)").locator("visible=true").first
        ).to_be_visible()
        await expect(page.locator("[aria-busy=true]")).to_have_count(0)
        await check(page, name)

    signed_out = await open_page(tolerate=["401"], **options)
    await expect(signed_out.get_by_role("heading", name="Sign in")).to_be_visible()
    await check(signed_out, "sign-in")
    page = await open_page("root", "admin", at="/nowhere", tolerate=["404"], **options)
    for name, address in {**{name: name for name in LISTS}, "session": "sessions/new"}.items():
        await visit(page, f"empty-{name}", address)
    for name, address in {**await fill(tk), **{name: name for name in LISTS}}.items():
        await visit(page, name, address)
    await page.locator(".audit summary").first.click()
    await expect(page.locator(".audit-details")).to_be_visible()
    await check(page, "audit-details")
    for address, button in ("usage", "Set a budget"), ("schedules", "New schedule"):
        await page.goto(f"{url}/#/{address}")
        await page.get_by_role("button", name=button).click()
        await check(page, f"{address}-dialog")
    assert faults == []
