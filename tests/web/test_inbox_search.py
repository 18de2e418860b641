"""Finding one ask among many, and coming back to the same place."""

import re

import pytest
from playwright.async_api import expect

from tests.support.asks import add_open_asks
from tests.web.test_inbox import rows, shown


@pytest.fixture
async def many(store):
    return await add_open_asks(store, 120)


async def test_search_and_filters_reach_past_the_page_and_stay_in_the_address(many, open_page):
    page = await open_page("ana", "approver")
    await expect(page.get_by_text("120 to decide")).to_be_visible()
    await expect(page).to_have_title(re.compile(r"^\(120\)"))
    await expect(rows(page)).to_have_count(50)
    await expect(rows(page).first).to_contain_text("INV-0118")
    await page.keyboard.press("/")
    await page.keyboard.type("inv-0117")
    await expect(rows(page)).to_have_count(1)
    await expect(shown(page)).to_contain_text("tenant1/s117")
    await page.get_by_label("Search asks").fill("no such thing")
    await expect(page.get_by_text("No ask matches")).to_be_visible()
    await expect(shown(page)).to_have_count(0)
    await page.get_by_role("button", name="Clear filters").click()

    await page.get_by_label("Label", exact=True).select_option("region=north")
    await page.get_by_label("Tool", exact=True).select_option("refund")
    await page.get_by_label("Mine to decide").check()
    await expect(page.get_by_text("16 of 120 match")).to_be_visible()
    await page.reload()
    await expect(rows(page).filter(has_text="Yours to decide")).to_have_count(16)
    await expect(rows(page).filter(has_text="region: north")).to_have_count(16)
    await expect(page.get_by_label("Tool", exact=True)).to_have_value("refund")
    await page.goto(page.url.partition("#")[0] + "#/inbox?kind=nonsense&label=nonsense")
    await expect(page.get_by_text("120 to decide")).to_be_visible()


@pytest.mark.parametrize("width", [1360, 390])
async def test_back_and_a_reload_keep_the_place(many, open_page, width):
    page = await open_page("ana", "approver", viewport={"width": width, "height": 800})
    await page.get_by_role("button", name="Show more").click()
    row = rows(page).nth(80)
    await row.click()
    await expect(shown(page)).to_contain_text("Who decides")
    if width == 390:
        await page.go_back()
        await expect(row).to_be_in_viewport()
        await row.click()
        await page.get_by_role("link", name="All asks").click()
    await expect(row).to_be_in_viewport()
    await page.reload()
    await expect(row).to_be_in_viewport()
    await page.evaluate("location.hash = '#/sessions'")
    await expect(rows(page)).to_have_count(0)
    await page.go_back()
    await expect(row).to_be_in_viewport()
