"""The form that is built from a schema, as someone who does not program uses it."""

import json
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from typing import Annotated, Any, Literal

import pytest
from playwright.async_api import expect
from pydantic import BaseModel, Field, SecretStr, field_validator

from tests.support.bank import Bank
from tests.support.waiting import finished, next_ask, results_of
from tests.web.support import button, serious_faults
from tests.web.test_inbox import shown, waiting
from turnkeep import Agent, App, Approval, OutcomeUnknown, ask_user, connect, flow, tool
from turnkeep.embedded.processes import RedisServer
from turnkeep.testing import ScriptedModel, call

PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}


class Speed(Enum):
    slow = "slow"
    fast = "fast"


class Address(BaseModel):
    street: str
    postcode: str = ""

    @field_validator("postcode")
    @classmethod
    def served(cls, value):
        if value.startswith("X"):
            raise ValueError("we do not deliver there; choose another")
        return value


class Box(BaseModel):
    content: str
    inside: "Box | None" = None


class Card(BaseModel):
    kind: Literal["card"] = "card"
    digits: str = Field(max_length=4)


class Account(BaseModel):
    kind: Literal["account"] = "account"
    iban: str


ORDER = {
    "day": "2030-01-02",
    "pickup": "2030-06-01T09:30:15.250000+05:30",
    "opens": "08:00:00",
    "within": "PT1H30M",
    "price": "19.90",
    "address": {"street": "1 High St", "postcode": "N1"},
    "box": {"content": "tea", "inside": None},
    "weights": [1, 2**70],
    "speeds": ["slow"],
    "stock": {"tea": 3},
    "pay": {"kind": "card", "digits": "1234"},
    "gift": False,
    "extra": {"ratio": 1.0, "large": 1e16, "__proto__": [None, ""]},
    "remark": "Ring twice",
}


def shop(approval=True, **changes):
    """An agent that asks to ship an order, and the list of what it shipped."""
    shipped = []

    @tool(approval=approval)
    async def ship(
        day: date,
        pickup: datetime,
        opens: time,
        within: timedelta,
        price: Annotated[Decimal, Field(gt=0)],
        address: Address,
        box: Box,
        weights: list[int],
        speeds: list[Speed],
        stock: dict[str, int],
        pay: Annotated[Card | Account, Field(discriminator="kind")],
        gift: bool,
        extra: Any,
        remark: str | None = None,
    ) -> str:
        shipped.append({name: value for name, value in locals().items() if name in ORDER})
        return "shipped"

    model = ScriptedModel(call("ship", **ORDER | changes), "Done.")
    return Agent("shop", model=model, tools=[ship]), shipped


def field(within, label):
    return within.get_by_label(label, exact=True)


def group(within, name):
    return within.get_by_role("group", name=name, exact=True)


def entry(page, label):
    """All that belongs to one value: its controls, its hint and its problem."""
    return field(page, label).locator("xpath=ancestor::*[contains(@class, 'entry-value')][1]")


async def test_every_kind_of_value_is_edited_without_json(tk, serve, open_page):
    agent, shipped = shop()
    turn, _ = await waiting(tk, serve, agent)
    page = await open_page("ana", "approver", timezone_id="America/New_York")
    for label, kind in ("day", "date"), ("pickup", "datetime-local"), ("opens", "time"):
        await expect(field(page, label)).to_have_attribute("type", kind)
    await expect(field(page, "pickup")).to_have_value("2030-06-01T09:30:15")
    await field(page, "day").fill("2031-02-03")
    await field(page, "pickup").fill("2030-06-02T10:00")
    await expect(entry(page, "pickup")).to_contain_text("Where you are, that is Jun 2, 2030, 12:30")
    await field(page, "opens").fill("07:15")
    await field(page, "within").fill("1500")
    await field(page, "price").fill("012345678901234567890.10")
    await field(page, "street").fill("2 Low St")
    await button(page, "Add inside").click()
    await field(group(page, "inside").first, "content").fill("cup")
    await button(group(page, "weights"), "Remove this item").first.click()
    await button(page, "Add item to weights").click()
    await field(group(page, "weights"), "item 2").fill(str(2**70 + 1))
    await button(page, "Add item to speeds").click()
    await field(group(page, "speeds"), "item 2").select_option("fast")
    await button(page, "Add entry to stock").click()
    await field(group(page, "stock"), "name").last.fill("tea")
    await field(group(page, "stock"), "value").last.fill("4")
    await field(group(page, "pay"), "Kind of value").select_option("Account")
    await field(page, "gift").select_option("Yes")
    await button(page, "Clear remark").click()
    await button(page, "Approve with changes").click()
    await expect(group(page, "stock")).to_contain_text("This name is used twice")
    await expect(entry(page, "iban")).to_contain_text("Fill this in")
    assert await serious_faults(page) == []
    await field(group(page, "stock"), "name").last.fill("jam")
    await field(page, "iban").fill("DE89")
    await button(page, "Approve with changes").click()
    await finished(turn)
    assert shipped == [
        {
            "day": date(2031, 2, 3),
            "pickup": datetime(2030, 6, 2, 4, 30, tzinfo=UTC),
            "opens": time(7, 15),
            "within": timedelta(hours=25),
            "price": Decimal("12345678901234567890.10"),
            "address": Address(street="2 Low St", postcode="N1"),
            "box": Box(content="tea", inside=Box(content="cup")),
            "weights": [2**70, 2**70 + 1],
            "speeds": [Speed.slow, Speed.fast],
            "stock": {"tea": 3, "jam": 4},
            "pay": Account(iban="DE89"),
            "gift": True,
            "extra": ORDER["extra"],
            "remark": None,
        }
    ]
    assert shipped[0]["pickup"].utcoffset() == timedelta(hours=5, minutes=30)
    await expect(page.locator(".schema-view").first).to_contain_text("2 Low St")
    assert "{" not in await page.locator(".schema-view").first.text_content()


async def test_what_nobody_touched_goes_back_as_it_came(tk, serve, open_page):
    agent, shipped = shop(remark="a\r\nb ⟦U+0041⟧")
    turn, ask = await waiting(tk, serve, agent)
    page = await open_page("ana", "approver")
    await field(page, "street").press("Enter")
    await expect(button(page, "Approve")).to_be_visible()
    await field(page, "gift").select_option("Yes")
    await button(page, "Edit as JSON").click()
    await button(page, "Edit as a form").click()
    await page.reload()
    async with page.expect_request("**/approve") as request:
        await button(page, "Approve with changes").click()
    sent = json.loads((await request.value).post_data)["args"]
    assert json.dumps(sent, sort_keys=True) == json.dumps(ask.args | {"gift": True}, sort_keys=True)
    await finished(turn)
    assert repr(shipped[0]["extra"]["ratio"]) == "1.0"


async def test_a_refusal_marks_its_field_in_plain_words_until_it_is_mended(tk, serve, open_page):
    agent, shipped = shop()
    turn, _ = await waiting(tk, serve, agent)
    page = await open_page("ana", "approver", tolerate=["422"])
    for label, bad, words, good in [
        ("digits", "12345", "This should have at most 4 characters.", "4321"),
        ("price", "-1", "This should be greater than 0.", "1"),
        ("postcode", "X1", "We do not deliver there; choose another.", "N2"),
    ]:
        await field(page, label).fill(bad)
        await button(page, "Approve with changes").click()
        await expect(entry(page, label).locator(".problem")).to_have_text(words)
        await expect(field(page, label)).to_be_focused()
        await expect(field(page, label)).to_have_attribute("aria-invalid", "true")
        await field(page, label).fill(good)
        await expect(page.locator(".problem:visible, [aria-invalid=true]")).to_have_count(0)
    await button(page, "Edit as JSON").click()
    typed = await page.get_by_label("Arguments as JSON").input_value()
    await page.get_by_label("Arguments as JSON").fill(typed.replace("postcode", "postcod"))
    await button(page, "Approve with changes").click()
    await expect(shown(page)).to_contain_text("There is no such field. Did you mean postcode?")
    await button(page, "Edit as a form").click()
    await button(page, "Clear postcod").click()
    await field(page, "postcode").fill("N3")
    await button(page, "Approve with changes").click()
    await finished(turn)
    assert shipped[0]["address"].postcode == "N3"


async def test_emoji_are_text_and_hidden_characters_are_not(open_page):
    page = await open_page("ana", "approver")
    ordinary = ["❤️", "👨‍👩‍👧‍👦", "🏳️‍🌈", "❤️‍🔥", "👍🏽", "1️⃣", "☕\ufe0f", "می\u200cخواهم"]
    ordinary += ["🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f"]
    hidden = ["a\u200db", "a\ufe0f", "❤️\ufe0f", "😀\u200d😀", "😀\U000e0101", "1\ufe0f", "\u202e"]
    hidden += ["🏴\U000e0070\U000e0061\U000e0079\U000e007f"]
    flagged = await page.evaluate(
        "async (texts) => texts.filter((await import('./web/inbox/text.js')).hasInvisible)",
        ordinary + hidden,
    )
    assert flagged == hidden


async def test_a_long_text_leaves_approve_in_reach_on_a_phone(tk, serve, open_page):
    letter = "We ❤️ you.\n" * 2640
    bank = Bank(call("transfer_funds", to=letter, cents=5), "Done.")
    turn, ask = await waiting(tk, serve, bank.billing)
    page = await open_page("ana", "approver", at=f"/asks/{ask.id}", **PHONE)
    await expect(field(page, "to")).to_have_value(letter)
    await expect(page.locator(".caution")).to_have_count(0)
    await expect(field(page, "cents")).to_have_attribute("inputmode", "numeric")
    for key, text in ("Control+Home", "Hello. "), ("Control+End", "Bye."):
        await field(page, "to").press(key)
        await page.keyboard.insert_text(text)
    await button(page, "Plus or minus").click()
    assert (await button(page, "Approve with changes").bounding_box())["y"] < 2000
    assert await page.evaluate("document.documentElement.scrollWidth") == 390
    await expect(shown(page)).to_contain_text("If you deny, the agent reads this as the reason")
    await button(page, "Approve with changes").click()
    await finished(turn)
    assert bank.transfers == [(f"Hello. {letter}Bye.", -5)]
    await expect(page.locator(".result")).to_be_visible()  # until then, it may be drawn again
    assert (await page.locator(".schema-view").first.bounding_box())["height"] < 500


async def test_a_draft_outlasts_back_and_a_reload_but_holds_no_secret(tk, serve, open_page):
    got = []

    @tool(approval=True)
    async def link(host: str, port: int, password: SecretStr) -> str:
        got.append((host, port, password.get_secret_value()))
        return "connected"

    model = ScriptedModel(call("link", host="a", port=1, password="old"), "Done.")
    turn, _ = await waiting(tk, serve, Agent("a", model=model, tools=[link]))
    page = await open_page("ana", "approver")
    typed = {"password": "hunter2", "host": "b", "port": "80,", "Note or reason": "Half a thought"}
    for label, text in typed.items():
        await field(page, label).fill(text)
    assert "hunter2" not in await page.evaluate("JSON.stringify(sessionStorage)")
    assert "hunter2" not in await shown(page).text_content()
    await page.get_by_role("link", name="Sessions", exact=True).click()
    await expect(shown(page)).to_have_count(0)
    for come_back in page.go_back, page.reload:
        await come_back()
        for label, text in (typed | {"password": ""}).items():
            await expect(field(page, label)).to_have_value(text)
    await field(page, "port").fill("80")
    await field(page, "password").fill("new")
    await button(page, "Approve with changes").click()
    await finished(turn)
    assert got == [("b", 80, "new")]


async def test_the_new_arguments_replace_what_was_typed_in_the_same_field(tk, serve, open_page):
    bank = Bank(approval=Approval(quorum=2))
    turn, ask = await waiting(tk, serve, bank.billing)
    page = await open_page("ana", "approver")
    await field(page, "cents").fill("800")
    await tk.inbox.approve(ask.id, by="bo", args={"to": "acme", "cents": 300})
    await expect(button(page, "Approve with changes")).to_be_disabled()
    await page.reload()
    await button(page, "Use the new arguments").click()
    await expect(field(page, "cents")).to_have_value("300")
    await button(page, "Approve").click()
    await finished(turn)
    assert bank.transfers == [("acme", 300)]


@pytest.mark.parametrize("quorum", [1, 2])
async def test_an_edit_whose_reply_is_lost_is_still_ones_own(tk, serve, open_page, quorum):
    agent, _ = shop(Approval(quorum=quorum))
    await waiting(tk, serve, agent)
    page = await open_page("ana", "approver", tolerate=["Failed to load resource"])

    async def lose_the_reply(route):
        await route.fetch()
        await route.abort()

    await page.route("**/approve", lose_the_reply)
    await button(page, "Edit as JSON").click()
    await page.get_by_label("Arguments as JSON").fill(json.dumps(ORDER | {"price": 12.5}))
    async with page.expect_event("requestfailed"):
        await button(page, "Approve with changes").click()
    await expect(shown(page)).to_contain_text("ana approved with changes")
    for untrue in "changed the arguments", "was not used", "may not have arrived", "Your changes":
        await expect(shown(page)).not_to_contain_text(untrue)


async def test_a_typed_answer_uses_the_same_form(tk, serve, open_page):
    class Trip(BaseModel):
        leaves: datetime
        budget: Decimal
        stops: list[Address]
        nights: int = 2

    @flow
    async def plan(ctx) -> str:
        trip = await ctx.ask("Where to?", Trip)
        await ctx.ask("Your PIN?", int, secret=True)
        return trip.model_dump_json()

    turn, _ = await waiting(tk, serve, App(plan))
    page = await open_page("ana", "approver", timezone_id="Europe/Berlin", tolerate=["422"])
    await field(page, "leaves").fill("2030-03-31T02:30")
    await button(page, "Send answer").click()
    await expect(entry(page, "leaves")).to_contain_text("The clocks skip this time")
    await field(page, "leaves").fill("2030-07-01T09:00")
    await field(page, "budget").fill("0.10000000000000000001")
    await button(page, "Add item to stops").click()
    await field(page, "street").fill("1 High St")
    await field(page, "postcode").fill("X1")
    await page.reload()
    await button(page, "Send answer").click()
    await expect(entry(page, "postcode")).to_contain_text("We do not deliver there")
    await field(page, "postcode").fill("N1")
    await button(page, "Send answer").click()
    await page.get_by_role("link").filter(has_text="Your PIN?").click()
    await field(page, "Your answer").fill("90210")
    assert "90210" not in await page.evaluate("JSON.stringify(sessionStorage)")
    await page.keyboard.press("Enter")
    trip = Trip.model_validate_json((await finished(turn)).output)
    assert trip.leaves == datetime(2030, 7, 1, 9, tzinfo=timezone(timedelta(hours=2)))
    assert (trip.budget, trip.nights) == (Decimal("0.10000000000000000001"), 2)
    assert trip.stops == [Address(street="1 High St", postcode="N1")]


async def tab_to(page, target):
    await expect(target).to_be_enabled()
    for _ in range(80):
        if await target.evaluate("(element) => element === document.activeElement"):
            return
        await page.keyboard.press("Tab")
    raise AssertionError(f"Tab never reaches {target}")


async def test_every_decision_is_made_by_keyboard_alone(tk, serve, open_page):
    @tool
    async def post(letter: str) -> str:
        raise OutcomeUnknown("no receipt")

    pay = [call("transfer_funds", to="acme", cents=cents) for cents in (1, 2, 3)]
    script = [*pay, call("ask_user", question="Which?"), call("post", letter="a"), call("balance")]
    bank = Bank(*script, "Done.", tools=[ask_user, post])
    turn, ask = await waiting(tk, serve, bank.billing, break_on=["balance"])
    page = await open_page("ana", "approver")
    for label, text, verb in [
        (None, None, "Approve"),
        ("cents", "20", "Approve with changes"),
        ("Note or reason", "Too much", "Deny"),
        ("Your answer", "The first", "Send answer"),
        ("What you found", "Receipt 7", "It happened"),
        (None, None, "Continue"),
    ]:
        ask = await next_ask(turn)
        await page.goto(f"{page.url.partition('#')[0]}#/asks/{ask.id}")
        if label:
            await tab_to(page, field(page, label))
            await page.keyboard.press("Control+a")
            await page.keyboard.type(text)
        await tab_to(page, button(page, verb))
        async with page.expect_response(lambda response: response.request.method == "POST"):
            await page.keyboard.press("Enter")
    await finished(turn)
    assert bank.transfers == [("acme", 1), ("acme", 20)]
    results = " ".join(await results_of(tk.session("s")))
    assert all(text in results for text in ("Too much", "The first", "Receipt 7", "1000"))


async def test_a_preview_is_said_to_be_of_the_arguments_before_an_edit(tk, serve, open_page):
    @tool(approval=True, preview=lambda ctx, args: f"Sends {args['cents']} cents")
    async def pay(cents: int) -> str:
        return "paid"

    await waiting(tk, serve, Agent("a", model=ScriptedModel(call("pay", cents=5)), tools=[pay]))
    page = await open_page("ana", "approver")
    await field(page, "cents").fill("6")
    await expect(shown(page)).to_contain_text("of the arguments before your changes")
    await button(page, "Undo").click()
    await expect(field(page, "cents")).to_have_value("5")
    await expect(shown(page)).not_to_contain_text("before your changes")


async def test_a_value_that_its_schema_does_not_describe_is_shown_and_kept(open_page):
    """A validator or an alias can leave one so, and a toolset's schema can be anything."""
    text, model = {"type": "string"}, Address.model_json_schema()
    kinds = [text, model, {}, True, {"$ref": "#/nowhere"}, {"enum": ["a", None]}]
    kinds += [{"type": each} for each in ("integer", "boolean", "array", ["number", "null"])]
    kinds += [text | {"format": each} for each in ("date", "date-time", "time", "duration")]
    kinds += [{"type": "array", "prefixItems": [text, model]}, {"allOf": [model]}]
    kinds += [{"anyOf": [{"type": "number"}, text]}, text | {"format": "password"}]
    values = [None, "", " x\n", "2030-02-30", "2030-01-02 03:04", "-PT0.5S", 0, 1.5, False]
    values += [[], [None], [[1], {"": 2}], {}, {"street": None, "other": {}}]
    page = await open_page("ana", "approver")
    changed = await page.evaluate(
        """async (json) => {
          const { schemaForm } = await import("./web/form/form.js");
          const { schemaView } = await import("./web/form/view.js");
          const { same } = await import("./web/form/values.js");
          const [kinds, values] = JSON.parse(json);
          return kinds.flatMap((kind) => [undefined, ...values].flatMap((value) => {
            const schema = { type: "object", properties: { a: kind }, required: ["a"] };
            const args = value === undefined ? {} : { a: value };
            schemaView(schema, args);
            const read = schemaForm(schema, args, { validated: true }).read();
            return same(read, args) ? [] : [JSON.stringify([kind, args, read])];
          }));
        }""",
        json.dumps([kinds, values]),
    )
    assert changed == []


async def test_a_missing_ask_is_explained_with_no_advice_on_the_api(open_page):
    page = await open_page("ana", "approver", at="/asks/none", tolerate=["404"])
    await expect(shown(page)).to_contain_text("There is no such ask")
    assert "/v1" not in await shown(page).text_content()


class TestWithoutRedis:
    @pytest.fixture
    def own(self, tmp_path):
        with RedisServer(tmp_path / "server") as server:
            yield server

    @pytest.fixture
    async def tk(self, env, own, monkeypatch):
        monkeypatch.setenv("TURNKEEP_REDIS_URL", own.url)
        async with connect() as client:
            yield client

    async def test_someone_who_is_not_signed_in_is_told_no_address(self, own, open_page, token):
        page = await open_page(tolerate=["401", "503"])
        await page.get_by_label("Access token").fill(await token("ana", "approver"))
        own.kill()
        await button(page, "Sign in").click()
        await expect(page.locator(".problem")).to_contain_text("Redis")
        assert "127.0.0.1" not in await page.locator("body").text_content()
