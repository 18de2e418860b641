"""What the tests of the session pages share."""

import base64

from tests.web.support import button
from turnkeep import Agent
from turnkeep.testing import ScriptedModel

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)


def saying(name, text, **options):
    return Agent(name, model=ScriptedModel.using(lambda _: text), **options)


def message_box(page):
    return page.get_by_label("Message", exact=True)


def words(page):
    """The messages that the session holds."""
    return page.locator(".settled .words")


async def send(page, text):
    await message_box(page).fill(text)
    await button(page, "Send").click()
