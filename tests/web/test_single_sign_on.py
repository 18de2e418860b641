"""Single sign-on in Chromium, against npm's `oidc-provider` on loopback."""

import asyncio
import json
import shutil
import ssl
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import httpx2
import pytest
from fastapi import FastAPI
from playwright.async_api import expect

import turnkeep
from tests.cli.driving import line_with
from tests.operations.support import certificate
from tests.server.conftest import NO_CERTIFICATES
from tests.support.bank import Bank
from tests.support.waiting import finished, next_ask
from tests.web.support import button
from turnkeep.server import JwtSettings, create_app, credentials
from turnkeep.server.hosting import hosting

HERE = Path(__file__).parent
CONTINUE = "Continue with single sign-on"


def http_client(**options):
    return httpx2.AsyncClient(trust_env=False, verify=NO_CERTIFICATES, timeout=60, **options)


@pytest.fixture(scope="module")
async def issuers():
    if not (shutil.which("node") and (HERE / "node_modules/oidc-provider").exists()):
        pytest.skip("Run: npm install --prefix tests/web")
    node = await asyncio.create_subprocess_exec("node", HERE / "provider.js", stdin=-1, stdout=-1)
    try:
        yield json.loads((await line_with(node.stdout, "ready ")).removeprefix("ready "))
    finally:
        node.kill()
        await node.wait()


@pytest.fixture
async def site(env, issuers, monkeypatch):
    """`await site()` gives the address of a server that the provider knows as a client."""
    async with AsyncExitStack() as stack:

        async def start(claims_in="userinfo", mount="", proxy=None, **settings):
            host = FastAPI()
            base = await stack.enter_async_context(hosting(host))
            base = (await stack.enter_async_context(proxy(base)) if proxy else base) + mount
            issuer = issuers[claims_in]
            async with http_client() as http:
                made = await http.post(f"{issuer}/reg", json={"redirect_uris": [f"{base}/"]})
            client = {name: made.json()[name] for name in ("client_id", "client_secret")}
            for name, value in {"issuer": issuer, **client, **settings}.items():
                monkeypatch.setenv(f"TURNKEEP_OIDC_{name.upper()}", value)
            monkeypatch.setenv("TURNKEEP_JWT_NAME_CLAIM", "email")
            monkeypatch.setenv("TURNKEEP_JWT_ROLES_CLAIM", "staff.roles")
            tk = await stack.enter_async_context(turnkeep.connect())
            host.mount(mount, create_app(tk, jwt=JwtSettings.from_env()))
            return base

        yield start


@pytest.fixture
def tls_proxy(tmp_path):
    """It sends no `X-Forwarded-Proto`, and takes its own `prefix` off each request's path."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*certificate(tmp_path))

    async def pipe(reader, writer, prefix=""):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data.replace(f"T {prefix}/".encode(), b"T /", 1))
        writer.close()

    @asynccontextmanager
    async def proxy(base, prefix):
        async def connected(reader, writer):
            theirs = await asyncio.open_connection("127.0.0.1", urlsplit(base).port)
            await asyncio.gather(pipe(reader, theirs[1], prefix), pipe(theirs[0], writer))

        server = await asyncio.start_server(connected, "127.0.0.1", 0, ssl=context)
        yield f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}{prefix}"
        server.close()

    return proxy


async def sign_on(page, login, press="Enter"):
    await button(page, CONTINUE).click()
    await page.get_by_label("Login").fill(login)
    await button(page, press).click()


@pytest.mark.parametrize(
    ("claims_in", "mount", "prefix"), [("userinfo", "", "/outer"), ("id_token", "/agents", "")]
)
async def test_a_deep_link_leads_through_the_provider_to_an_audited_decision(
    tk, serve, site, open_page, tls_proxy, caller, claims_in, mount, prefix
):
    await serve((bank := Bank()).billing)
    await next_ask(await tk.session("first").send("Another request"))
    ask = await next_ask(turn := await tk.session("second").send("The linked request"))
    base = await site(claims_in, mount, partial(tls_proxy, prefix=prefix))
    page = await open_page(
        at=f"/asks/{ask.id}", base=base, tolerate=["401"], ignore_https_errors=True
    )
    async with page.expect_request("**/auth?*") as departure:
        await sign_on(page, "ana")
    asked = parse_qs(urlsplit((await departure.value).url).query)
    assert {"state", "nonce", "code_challenge"} <= asked.keys()
    assert asked["code_challenge_method"] == ["S256"]

    await expect(page.locator("main")).to_contain_text("The linked request")
    assert page.url == f"{base}/#/asks/{ask.id}"
    await page.get_by_role("button", name="Approve").click()
    await finished(turn)
    assert len(bank.transfers) == 1
    (record,) = (await (await caller("vi", "viewer")).get("/audit")).json()
    assert record["by"] == "ana@example.com"

    # Her claims are over 6 KB.
    (cookie,) = await page.context.cookies(f"{base}/")
    assert (len(cookie["value"]) < 100, cookie["httpOnly"]) == (True, True)
    assert (cookie["path"], cookie["secure"]) == (mount or "/", True)
    await page.goto("about:blank")


async def test_each_refusal_says_why_and_the_next_person_is_asked_who_they_are(
    site, open_page, monkeypatch
):
    page = await open_page(at="/turns", base=await site(), tolerate=["401", "403"])
    problem = page.locator(".problem")
    await sign_on(page, "", "Refuse")
    await expect(problem).to_contain_text("cancelled, or the identity provider refused it")
    await sign_on(page, "guest")
    await expect(problem).to_contain_text("guest@example.com, who has no role here")
    await sign_on(page, "eve")
    await expect(page.get_by_role("banner")).to_contain_text("only sessions starting eu/")
    assert page.url.endswith("/#/turns")

    monkeypatch.setattr(credentials, "now", lambda: datetime.now(UTC) + timedelta(hours=8))
    await page.reload()
    await expect(problem).to_contain_text("Your sign-in expired on")
    monkeypatch.setattr(credentials, "now", lambda: datetime.now(UTC))
    await page.reload()
    await button(page, "Sign out").click()
    await sign_on(page, "ana")
    await expect(page.locator(".who")).to_contain_text("ana@example.com")
    await page.goto("about:blank")


async def depart(http, base):
    return await http.post(f"{base}/v1/sign-in/start", json={"page": f"{base}/"})


async def answer_for(http, base, login, **changes):
    """Goes through the provider as a browser would, and returns what the page would send."""
    url = httpx2.URL((await depart(http, base)).json()["url"]).copy_merge_params(changes)
    while not str(url).startswith(base):
        response = await http.get(url)
        url = url.join(response.headers.get("location") or f"?login={login}")
    return {"page": f"{base}/", "state": url.params["state"], "code": url.params["code"]}


async def test_an_answer_counts_once_and_only_in_the_browser_that_asked(site):
    base, page = await site(), {"X-Turnkeep": "1"}
    finish = f"{base}/v1/sign-in/finish"
    async with http_client(headers=page) as ours, http_client(headers=page) as other:
        first, second = await answer_for(ours, base, "ana"), await answer_for(ours, base, "ana")
        theirs = await answer_for(other, base, "eve")
        for answer in theirs, {**first, "code": theirs["code"]}, {**first, "state": ""}:
            assert (await ours.post(finish, json=answer)).status_code == 401
        replayed = await answer_for(ours, base, "ana", nonce="of another sign-in")
        assert (await ours.post(finish, json=replayed)).status_code == 401
        assert (await ours.post(finish, json=first, headers={"X-Turnkeep": ""})).status_code == 403
        for answer, status in (second, 200), (first, 200), (first, 401):
            assert (await ours.post(finish, json=answer)).status_code == status
        for elsewhere in f"{base}.test/", f"{base}/?next=x", "javascript:1":
            body, origin = {"page": elsewhere}, {"Origin": base}
            refused = await ours.post(f"{base}/v1/sign-in/start", json=body, headers=origin)
            assert refused.status_code == 422


@pytest.mark.parametrize(
    ("login", "settings", "says"),
    [
        (
            "ana",
            {"client_secret": "wrong"},
            "check TURNKEEP_OIDC_CLIENT_ID and TURNKEEP_OIDC_CLIENT_S",
        ),
        ("unverified", {}, "ana@example.com is not verified"),
        ("nameless", {}, "no name as text in the claim 'email'"),
    ],
)
async def test_a_sign_in_that_cannot_be_finished_names_the_cause(site, login, settings, says):
    base = await site(**settings)
    async with http_client(headers={"X-Turnkeep": "1"}) as http:
        answer = await answer_for(http, base, login)
        refused = await http.post(f"{base}/v1/sign-in/finish", json=answer)
        assert says in refused.json()["error"]["message"]
        assert (await http.get(f"{base}/v1/me")).status_code == 401


async def test_a_provider_that_is_down_or_misnamed_is_told_before_the_person_leaves(
    site, issuers, open_page
):
    async with http_client(headers={"X-Turnkeep": "1"}) as http:
        for issuer, says in [
            (issuers["userinfo"] + "/wrong", "error 404. An administrator must check"),
            (issuers["userinfo"].replace("localhost", "127.0.0.1"), "by another address"),
        ]:
            assert says in (await depart(http, await site(issuer=issuer))).text
    async with hosting(FastAPI()) as stopped:
        base = await site(issuer=stopped)
    page = await open_page(base=base, tolerate=["401", "503"])
    await button(page, CONTINUE).click()
    await expect(page.locator(".problem")).to_contain_text("identity provider is not answering")
    await expect(page.locator("#outage")).to_be_hidden()
    await page.goto("about:blank")


async def test_settings_that_cannot_work_stop_the_server_with_the_way_out(env, monkeypatch):
    whole = {"ISSUER": "https://login.example.com", "CLIENT_ID": "a", "CLIENT_SECRET": "b"}
    for changes, says in [
        *(({name: ""}, f"also needs TURNKEEP_OIDC_{name}") for name in whole),
        ({"ISSUER": "login.example.com"}, "https://"),
        ({"ISSUER": "http://login.example.com"}, "https://"),
        ({"ISSUER": "https://login.example.com/.well-known/openid-configuration"}, "without"),
    ]:
        for name, value in (whole | changes).items():
            monkeypatch.setenv(f"TURNKEEP_OIDC_{name}", value)
        async with turnkeep.connect() as tk:
            with pytest.raises(turnkeep.InvalidInput, match=says):
                create_app(tk)
