"""The API under another app's path, and called from another origin."""

import re
from contextlib import asynccontextmanager

import httpx2
import pytest
from fastapi import FastAPI, Request

import turnkeep
from tests.cli.driving import Command
from tests.server.conftest import NO_CERTIFICATES
from tests.server.test_agui import run
from turnkeep import Agent, InvalidInput
from turnkeep.client import Session
from turnkeep.server import create_app
from turnkeep.server.hosting import hosting
from turnkeep.testing import ScriptedModel

FRONT = "https://app.example.com"
LOAD = {"session": "old", "messages": [{"role": "user", "content": "Hi"}]}


@asynccontextmanager
async def client_of(app, path, **headers):
    options = {"trust_env": False, "verify": NO_CERTIFICATES, "timeout": 60, "headers": headers}
    async with hosting(app) as url, httpx2.AsyncClient(base_url=url + path, **options) as http:
        yield http


async def test_the_api_works_where_a_host_apps_lifespan_mounts_it(serve, token):
    @asynccontextmanager
    async def lifespan(api):
        async with turnkeep.connect() as tk:
            api.mount("/agents", create_app(tk))
            yield

    api = FastAPI(lifespan=lifespan)

    @api.get("/cookies")
    def cookies(request: Request):
        return request.cookies

    await serve(Agent("a", model=ScriptedModel("Hello")))
    page = {"X-Turnkeep": "1"}
    async with api.router.lifespan_context(api), client_of(api, "/agents/v1", **page) as http:
        assert (await http.get("/turns")).status_code == 401
        await http.post("/sign-in", json={"token": await token("ana", "sender")})
        turn = (await http.post("/turns", json={"session": "a/b", "text": "Hi"})).json()
        assert "turn.ended" in (await http.get(f"/turns/{turn['id']}/events")).text
        assert (await run(http))[-1]["result"] == "Hello"
        assert (await http.get(http.base_url.join("/cookies"))).json() == {}
        await http.post("/sign-out")
        assert (await http.get("/me")).status_code == 401


async def test_only_a_named_origin_reads_answers_and_errors_and_never_with_the_cookie(
    env, token, monkeypatch
):
    monkeypatch.setenv("TURNKEEP_ORIGINS", f"http://localhost:5173, {FRONT}")
    monkeypatch.setattr(Session, "todos", lambda _: 1 / 0)
    secret = await token("ana", "admin")
    bearer = {"Authorization": f"Bearer {secret}"}
    asking = {"Access-Control-Request-Method": "POST"}
    async with (
        turnkeep.connect() as tk,
        client_of(create_app(tk), "/v1", Connection="close") as http,
    ):
        for origin, allowed in (FRONT, FRONT), (f"{FRONT}.test", None), ("null", None):
            for status, verb, path, headers in [
                (200 if allowed else 400, "OPTIONS", "/turns", asking),
                (200, "GET", "/me", bearer),
                (401, "GET", "/me", {}),
                (404, "GET", "/nothing", bearer),
                (500, "GET", "/todos?session=s", bearer),
            ]:
                got = await http.request(verb, path, headers={**headers, "Origin": origin})
                assert got.status_code == status
                assert got.headers.get("access-control-allow-origin") == allowed
                assert "access-control-allow-credentials" not in got.headers
        page = {"X-Turnkeep": "1"}
        await http.post("/sign-in", json={"token": secret}, headers=page)
        for headers, status in ({**page, "Origin": FRONT}, 403), (page, 200):
            assert (await http.post("/messages", json=LOAD, headers=headers)).status_code == status


async def test_what_no_browser_would_send_as_an_origin_is_refused_with_the_way_out(tk):
    for origins, way_out in [
        (FRONT, "is a list"),
        *(([bad], "wildcard") for bad in ("*", "https://*.example.com")),
        *(
            ([bad], "Name each")
            for bad in ("null", "", "localhost:5173", "http://a@b", "http://a:99999")
        ),
        *(
            ([bad], f"as {FRONT}")
            for bad in (f"{FRONT}/", f"{FRONT}/chat", f"{FRONT}:443", FRONT.upper())
        ),
    ]:
        with pytest.raises(InvalidInput, match=re.escape(way_out)):
            create_app(tk, origins=origins)
    create_app(tk, origins=["http://[::1]:3000", "capacitor://localhost"])
    refused = await Command("serve", "--port", "0", "--origin", "*")
    assert (refused.status, "wildcard" in refused.err) == (2, True)
