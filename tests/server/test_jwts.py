"""JWTs, against an identity provider on loopback."""

import time
from contextlib import asynccontextmanager

import httpx2
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from fastapi import FastAPI, Request, Response

from turnkeep import InvalidInput
from turnkeep.server import JwtSettings, create_app
from turnkeep.server.hosting import hosting

KEY, OTHER_KEY = (rsa.generate_private_key(65537, 2048) for _ in range(2))
PUBLIC = {**jwt.algorithms.RSAAlgorithm.to_jwk(KEY.public_key(), as_dict=True), "kid": "k"}


def signed(key=KEY, algorithm="RS256", kid="k", **changes):
    claims = {"iss": "idp", "aud": "tk", "sub": "ana", "exp": time.time() + 600, "roles": ["admin"]}
    claims = {name: value for name, value in (claims | changes).items() if value is not None}
    return jwt.encode(claims, key, algorithm, {"kid": kid})


@asynccontextmanager
async def server(tk, path="/keys", **settings):
    provider = FastAPI()
    provider.get("/keys")(lambda: {"keys": [PUBLIC]})
    provider.get("/forbidden")(lambda: Response(status_code=403))
    provider.get("/page")(lambda: Response("<html>"))

    @provider.get("/guarded")
    def guarded(request: Request):
        refused = "urllib" in request.headers["user-agent"]
        return Response(status_code=403) if refused else {"keys": [PUBLIC]}

    async with hosting(provider) as idp:
        jwt_settings = JwtSettings(jwks_url=idp + path, issuer="idp", audience="tk", **settings)
        async with (
            hosting(create_app(tk, jwt=jwt_settings)) as url,
            httpx2.AsyncClient(trust_env=False) as http,
        ):
            yield lambda secret: http.get(
                f"{url}/v1/me", headers={"Authorization": f"Bearer {secret}"}
            )


async def test_only_a_live_jwt_from_the_issuer_for_this_audience_is_taken(tk, token):
    refused = {
        "issuer": signed(iss="other"),
        "no issuer": signed(iss=None),
        "audience": signed(aud="other"),
        "no audience": signed(aud=None),
        "expired": signed(exp=time.time() - 60),
        "no expiry": signed(exp=None),
        "not yet": signed(nbf=time.time() + 300),
        "wrong key": signed(OTHER_KEY),
        "unknown key": signed(OTHER_KEY, kid="other"),
        "unsigned": signed(None, "none"),
        "shared secret": signed(PUBLIC["n"], "HS256"),
        "no name": signed(sub=None),
        "prefix that is not text": signed(session_prefix=["a"]),
        "no JWT": "a.b.c",
    }
    async with server(tk) as me:
        assert (await me(signed())).json()["name"] == "ana"
        assert (await me(await token("bob", "viewer"))).json()["name"] == "bob"
        statuses = {why: (await me(secret)).status_code for why, secret in refused.items()}
    assert statuses == dict.fromkeys(refused, 401)


async def test_the_name_roles_and_prefix_come_from_the_configured_claims(tk):
    async with server(tk, roles_claim="realm.roles", name_claim="email") as me:
        for roles in ["approver", "finance"], "approver finance":
            secret = signed(realm={"roles": roles}, email="a@b.example", session_prefix="eu/")
            assert (await me(secret)).json() == {
                "name": "a@b.example",
                "roles": ["approver", "finance"],
                "prefix": "eu/",
                "app": tk.app,
            }
        assert (await me(signed(email="a@b.example"))).status_code == 403


async def test_a_jwt_gives_an_end_user_a_prefix_and_agents(tk):
    async with server(tk) as me:
        for prefix in None, "":
            assert (await me(signed(roles=["end_user"], session_prefix=prefix))).status_code == 403
        for claim, agents in (["a", "b"], ["a", "b"]), ("a b", ["a", "b"]), ([], []), (7, []):
            secret = signed(roles=["end_user"], session_prefix="u/", agents=claim)
            assert (await me(secret)).json()["agents"] == agents


async def test_keys_that_cannot_be_fetched_are_an_outage(tk):
    async with server(tk, "/gone") as me:
        assert (await me(signed())).status_code == 503


def test_half_of_the_settings_is_an_error(monkeypatch):
    assert JwtSettings.from_env() is None
    monkeypatch.setenv("TURNKEEP_JWT_ISSUER", "idp")
    with pytest.raises(InvalidInput, match="TURNKEEP_JWT_JWKS_URL and TURNKEEP_JWT_AUDIENCE"):
        JwtSettings.from_env()


@pytest.mark.parametrize(("path", "cause"), [("/forbidden", "403"), ("/page", "not a key set")])
async def test_why_the_keys_cannot_be_fetched_is_answered_and_logged(tk, caplog, path, cause):
    async with server(tk, path) as me:
        response = await me(signed())
    assert (response.status_code, cause in response.text) == (503, True)
    assert [r for r in caplog.records if r.name == "turnkeep" and cause in r.getMessage()]


async def test_keys_are_fetched_from_a_host_that_refuses_urllib(tk):
    async with server(tk, "/guarded") as me:
        assert (await me(signed())).status_code == 200
