"""What the tests of the session pages share."""

import base64
from pathlib import Path

import pytest

from turnkeep import Agent
from turnkeep.testing import ScriptedModel

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
_AXE = Path(__file__).with_name("node_modules") / "axe-core" / "axe.min.js"


def saying(name, text, **options):
    return Agent(name, model=ScriptedModel.using(lambda _: text), **options)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def message_box(page):
    return page.get_by_label("Message", exact=True)


def words(page):
    """The messages that the session holds."""
    return page.locator(".settled .words")


async def send(page, text):
    await message_box(page).fill(text)
    await button(page, "Send").click()


async def assert_accessible(page):
    if not _AXE.exists():
        pytest.skip("Run `npm install` in tests/web.")
    await page.evaluate(_AXE.read_text())
    found = (await page.evaluate("axe.run()"))["violations"]
    serious = [each for each in found if each["impact"] in ("serious", "critical")]
    assert [(each["id"], each["nodes"][0]["html"]) for each in serious] == []
