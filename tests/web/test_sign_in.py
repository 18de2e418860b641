"""Who a tab shows, who it acts as, and what it says when a sign-in ends."""

import asyncio
import time
from datetime import UTC, datetime, timedelta

import httpx2
from fastapi import FastAPI
from playwright.async_api import expect

from tests.server.conftest import NO_CERTIFICATES
from tests.server.test_jwts import PUBLIC, signed
from tests.support.bank import Bank
from tests.support.waiting import next_ask
from tests.web.support import button
from turnkeep.server import JwtSettings, create_app, credentials
from turnkeep.server.hosting import hosting

PAGE = {"X-Turnkeep": "1"}
WRITE = """async () => {
  const { post } = await import("./web/api.js");
  const messages = [{ role: "user", content: "Hi" }];
  return post("/messages", { session: "eu/s", messages }).then(() => "done", (error) => error.message);
}"""


def http_client(url):
    options = {"trust_env": False, "verify": NO_CERTIFICATES, "timeout": 60}
    return httpx2.AsyncClient(base_url=f"{url}/v1", headers=PAGE, **options)


async def test_a_tab_notices_when_another_signs_in_as_someone_else_or_out(open_page, url, token):
    first = await open_page("ana", "admin", at="/turns", tolerate=["401"])
    second = await first.context.new_page()
    await second.goto(f"{url}/#token={await token('Bø & 李', 'admin')}")
    await expect(first.get_by_role("alert")).to_contain_text("signed this browser in as Bø & 李")
    await button(first, "Continue as Bø & 李").click()
    await expect(first.locator(".who")).to_contain_text("Bø & 李")
    assert (first.url, await first.evaluate(WRITE)) == (f"{url}/#/turns", "done")
    await button(second, "Sign out").click()
    await expect(first.get_by_label("Access token")).to_be_visible()


async def test_a_write_under_a_name_or_prefix_that_the_tab_does_not_show_is_refused(
    tk, open_page, url, token
):
    page = await open_page("ana", "admin", tolerate=["401"])
    for name, prefix in ("bob", ""), ("bob", "eu/"):
        # The cookie changes, and no tab tells this one.
        body = {"token": await token(name, "admin", prefix=prefix)}
        await page.request.post(f"{url}/v1/sign-in", data=body, headers=PAGE)
        assert "Nothing was done" in await page.evaluate(WRITE)
        await button(page, "Continue as bob").click()
        await button(page, "Sign out").wait_for()
    assert await tk.sessions.list() == []


async def test_a_dead_link_says_who_is_still_signed_in(open_page, url):
    page = await open_page("ana", "viewer", tolerate=["401"])
    for tab in page, await page.context.new_page():
        await tab.goto(f"{url}/#/turns?token=tk_dead")
        await expect(tab.get_by_role("alert")).to_contain_text("still signed in as ana")
        await expect(tab).to_have_title("Turns · turnkeep")
        assert tab.url == f"{url}/#/turns"


async def test_whoever_returns_is_told_why_their_sign_in_ended(
    tk, open_page, url, token, monkeypatch
):
    ends = datetime(2099, 1, 2, 3, 4, tzinfo=UTC)
    page = await open_page(
        at=f"/inbox?token={await token('ana', 'viewer', expires_at=ends)}", tolerate=["401"]
    )
    await button(page, "Sign out").wait_for()
    await tk.tokens.revoke("ana")
    await page.evaluate("location.hash = '#/turns'")
    await expect(page.locator(".problem")).to_contain_text("Your token was revoked")
    monkeypatch.setattr(credentials, "now", lambda: ends)
    await page.reload()
    await expect(page.locator(".problem")).to_contain_text("expired on 2 January 2099 at 03:04 UTC")
    await page.get_by_label("Access token").fill(await token("bob", "viewer", expires_at=ends))
    await button(page, "Sign in").click()
    await expect(page.locator(".problem")).to_contain_text("The token expired on")


async def test_a_jwt_over_4_kb_signs_in_until_it_expires(tk, open_page, url, monkeypatch):
    keys = FastAPI()
    keys.get("/")(lambda: {"keys": [PUBLIC]})
    async with hosting(keys) as idp:
        app = create_app(tk, jwt=JwtSettings(jwks_url=idp, issuer="idp", audience="tk"))
        async with hosting(app) as base:
            page = await open_page(base=base, tolerate=["401"])
            for secret in signed(exp=time.time() - 60), signed(groups="g" * 70_000):
                await page.get_by_label("Access token").fill(secret)
                await button(page, "Sign in").click()
                if len(secret) < 4096:
                    await expect(page.locator(".problem")).to_contain_text("has expired")
            await button(page, "Sign out").wait_for()
            await page.reload()
            await expect(page.locator(".who")).to_contain_text("ana")
            # That server has the same cookie, and does not trust the issuer.
            assert (await page.request.get(f"{url}/v1/me")).status == 401
            monkeypatch.setattr(credentials, "now", lambda: datetime.now(UTC) + timedelta(hours=1))
            await page.reload()
            await expect(page.locator(".problem")).to_contain_text("Your sign-in expired on")
            await page.close()


async def test_servers_share_a_sign_in_and_signing_out_ends_every_copy(tk, store, url, token):
    secret = await token("ana", "viewer")
    async with hosting(create_app(tk)) as second, http_client(url) as a, http_client(second) as b:

        async def status(value):
            return (await b.get("/me", headers={"Cookie": f"{name}={value}"})).status_code

        await a.post("/sign-in", json={"token": secret})
        ((name, replaced),) = a.cookies.items()
        await a.post("/sign-in", json={"token": secret})
        value = a.cookies[name]
        assert (await status(value), await status(replaced)) == (200, 401)
        assert (await b.get("/me", headers={"Authorization": f"Bearer {value}"})).status_code == 401
        (key,) = {key async for key in store._db.scan() if "sign-in" in key}
        stored = key + repr(await store._db.read("HGETALL", key))
        assert (secret[-20:] in stored, value[-20:] in stored) == (False, False)
        assert await store._db.read("TTL", key) > 0
        await a.post("/sign-out")
        assert await status(value) == 401
        # Release 0.1.0's cookie is the token itself.
        assert await status(secret) == 200


async def test_every_tab_fits_a_phone_and_shows_the_prefix_and_its_title(open_page, token):
    secret = await token("a-long-name-of-a-person@example.com", "viewer", prefix="acme/")
    page = await open_page(at=f"/inbox?token={secret}", viewport={"width": 320, "height": 640})
    await button(page, "Sign out").wait_for()
    for link in reversed(await page.get_by_role("navigation", name="Main").locator("a").all()):
        await expect(link).to_be_in_viewport(ratio=1)
        await link.click()
        await expect(page).to_have_title(f"{await link.inner_text()} · turnkeep")
        await expect(page.locator("main:focus-within")).to_have_count(1)
        await expect(page.get_by_text("only sessions starting acme/")).to_be_in_viewport(ratio=1)


async def test_the_first_tab_stop_skips_the_header_and_the_title_counts_asks(tk, serve, open_page):
    await serve(Bank().billing)
    await next_ask(await tk.session("s").send("Pay"))
    page = await open_page("vi", "viewer", at="/sessions/s")
    await expect(page).to_have_title("(1) Session s · turnkeep")
    await page.keyboard.press("Tab")
    await expect(page.get_by_role("link", name="Skip to the content")).to_be_focused()
    await page.keyboard.press("Enter")
    await expect(page.locator("main")).to_be_focused()
    assert page.url.endswith("#/sessions/s")


async def test_a_link_outlasts_a_late_answer_that_nobody_is_signed_in(url, token, open_page):
    page = await open_page(tolerate=["401"])
    await page.get_by_label("Access token").wait_for()  # the request to hold is the reload's
    held = asyncio.Queue()
    await page.route("**/v1/me", held.put, times=1)
    await page.reload()
    late = await held.get()
    refusal = await late.fetch()

    await page.goto(f"{url}/#/audit?token={await token('ana', 'viewer')}")
    await expect(button(page, "Sign out")).to_be_visible()
    async with page.expect_response("**/v1/me"):
        await late.fulfill(response=refusal)

    await page.get_by_role("link", name="Schedules").click()
    await expect(page.get_by_text("No schedules yet")).to_be_visible()
