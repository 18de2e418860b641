"""Real Chromium, on a real server. Any error in a page's console fails its test."""

import shutil

import pytest
from playwright.async_api import async_playwright, expect

from tests.server.conftest import caller, token, url  # noqa: F401

TIMEOUT_MS = 30_000


@pytest.fixture(scope="session")
async def browser():
    # The headless shell opens a page in half the time.
    if not (program := shutil.which("chromium-headless-shell") or shutil.which("chromium")):
        pytest.skip("There is no `chromium` on PATH.")
    expect.set_options(timeout=TIMEOUT_MS)
    async with async_playwright() as playwright:
        chromium = await playwright.chromium.launch(executable_path=program)
        yield chromium
        await chromium.close()


@pytest.fixture
async def open_page(browser, url, token):  # noqa: F811
    """`await open_page("ana", "approver", at="/turns")` gives a signed-in page of its own.

    With no name, it is signed out. `tolerate` lists console errors that the test provokes, such as
    "409". `base` is another server's address. Other options go to Playwright's `new_context`.
    """
    contexts, errors = [], []

    async def open_(name=None, *roles, at="/inbox", tolerate=(), base=url, **options):
        options.setdefault("viewport", {"width": 1360, "height": 900})
        contexts.append(context := await browser.new_context(**options))
        context.set_default_timeout(TIMEOUT_MS)

        def logged(message):
            if message.type == "error" and not any(each in message.text for each in tolerate):
                errors.append(f"{message.text} ({message.location['url']})")

        context.on("console", logged)
        context.on("weberror", lambda web: errors.append(web.error.stack or web.error.message))
        page = await context.new_page()
        if name is None:
            await page.goto(f"{base}/#{at}")
        else:
            joint = "&" if "?" in at else "?"
            await page.goto(f"{base}/#{at}{joint}token={await token(name, *roles)}")
            await page.get_by_role("button", name="Sign out").wait_for()
        return page

    yield open_
    seen = list(errors)
    for context in contexts:
        for page in context.pages:
            # The error of a route's handler that closing cuts off would fail the next test.
            await page.unroute_all(behavior="ignoreErrors")
        await context.close()
    assert not seen
