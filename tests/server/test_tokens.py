"""Tokens from Python and from the command line."""

import hashlib
from datetime import UTC, datetime, timedelta

import pytest

from tests.cli.driving import Command
from turnkeep import InvalidInput, NotFound


async def test_a_token_has_its_terms_until_it_is_revoked(tk, caller):
    http = await caller("other", "viewer")
    terms = {"roles": ["end_user"], "prefix": "u/", "agents": ["desk"]}
    secret = await tk.tokens.create("ana", **terms, expires=3600)
    http.headers["Authorization"] = f"Bearer {secret}"
    assert (await http.get("/me")).json() == {"name": "ana", "app": tk.app, **terms}
    _, listed = await tk.tokens.list()
    assert listed.expires_at - listed.created_at == timedelta(hours=1)
    assert await tk.tokens.revoke(secret) == [listed]
    assert (await http.get("/me")).status_code == 401
    with pytest.raises(NotFound):
        await tk.tokens.revoke(secret)


async def test_bad_terms_are_refused_with_the_way_out(tk):
    for terms, way_out in [
        ({"roles": "admin"}, r"roles=\['admin'\]"),
        ({"agents": "desk"}, r"agents=\['desk'\]"),
        ({"roles": ["end-user"], "prefix": "u/"}, "end_user"),
        ({"roles": ["end_user"]}, "without a prefix"),
        ({"prefix": None}, "prefix"),
        *(({"expires": bad}, "above zero") for bad in (0, -1, "30d", float("nan"), 1e30)),
    ]:
        with pytest.raises(InvalidInput, match=way_out):
            await tk.tokens.create("ana", **terms)
    assert await tk.tokens.list() == []


async def test_the_command_takes_agents_and_warns_of_an_end_users_open_ended_prefix(env, caplog):
    flags = "--role", "end_user", "--agent", "a", "--agent", "b", "--json", "--prefix"
    assert (await Command("token", "create", "ana", *flags, "acme/1/")).json["agents"] == ["a", "b"]
    assert "also reaches" not in caplog.text
    await Command("token", "create", "bob", *flags, "acme/1")
    assert "'acme/12'" in caplog.text
    assert "a,b" in (await Command("token", "list")).out


async def test_a_server_that_would_ignore_agents_cannot_find_the_token(tk, store):
    for agents, found in (None, True), ([], False), (["desk"], False):
        secret = await tk.tokens.create("ana", roles=["sender"], agents=agents)
        # How release 0.1.0 looks a token up.
        hashed = hashlib.sha256(secret.encode()).hexdigest()
        assert bool(await store._db.read("HGET", store.tokens._key, hashed)) == found


async def test_tokens_that_expired_long_ago_go_as_others_are_made(tk, token):
    for name, days in ("lately", 1), ("long ago", 8):
        await token(name, "viewer", expires_at=datetime.now(UTC) - timedelta(days=days))
    await tk.tokens.create("new")
    assert [each.name for each in await tk.tokens.list()] == ["lately", "new"]
