"""Every route against every kind of caller."""

import json
from datetime import UTC, datetime, timedelta

import httpx2
import pytest

from tests.support.bank import Bank
from tests.support.waiting import finished, next_ask
from turnkeep.server import create_app
from turnkeep.server.app import ROUTES as MODULES

MAY = {
    "read": {"viewer", "sender", "approver", "admin"},
    "send": {"sender", "admin"},
    "decide": {"approver", "admin"},
    "delete": {"admin"},
}
OWN = {"session": "own/done"}
HELLO = [{"id": "m", "role": "user", "content": "Hi"}]
SCHEDULE = {**OWN, "name": "WHO", "cron": "@yearly", "text": "Hi"}
RUN = {"threadId": "own/ui-WHO", "runId": "r", "messages": HELLO, "tools": [], "context": []}
# The right that it needs; its status with that right, and when confined elsewhere; query or body.
# The turn has ended and its ask is decided, so no caller changes what the next one finds.
ROUTES = {
    "GET /me": ("read", 200, 200, None),
    "POST /turns": ("send", 200, 403, {"session": "own/new-WHO", "text": "Hi"}),
    "GET /turns": ("read", 200, 200, None),
    "GET /turns/{id}": ("read", 200, 404, None),
    "GET /turns/{id}/events": ("read", 200, 404, None),
    "GET /turns/{id}/steps": ("read", 200, 404, None),
    "GET /turns/{id}/entries": ("read", 200, 404, None),
    "GET /turns/{id}/history": ("read", 200, 404, None),
    "POST /turns/{id}/cancel": ("send", 200, 404, {}),
    "POST /turns/{id}/retry": ("send", 422, 404, None),
    "POST /turns/{id}/pause": ("send", 200, 404, None),
    "POST /turns/{id}/breakpoints": ("send", 200, 404, {"break_on": []}),
    "GET /asks": ("read", 200, 200, None),
    "GET /asks/search": ("read", 200, 200, None),
    "GET /asks/{id}/standing": ("read", 200, 404, None),
    "GET /asks/events": ("read", 200, 200, None),
    "GET /asks/{id}": ("read", 200, 404, None),
    "GET /asks/{id}/context": ("read", 200, 404, None),
    "POST /asks/{id}/approve": ("decide", 409, 404, {}),
    "POST /asks/{id}/deny": ("decide", 409, 404, {}),
    "POST /asks/{id}/answer": ("decide", 409, 404, {"text": "Paid."}),
    "POST /asks/{id}/resolve": ("decide", 409, 404, {"outcome": "retry"}),
    "POST /asks/{id}/resume": ("decide", 409, 404, {}),
    "GET /sessions": ("read", 200, 200, None),
    "GET /session": ("read", 200, 403, OWN),
    "DELETE /session": ("delete", 204, 403, {"session": "own/copy-admin"}),
    "GET /messages": ("read", 200, 403, OWN),
    "POST /messages": ("send", 200, 403, {"session": "own/old-WHO", "messages": HELLO}),
    "GET /entries": ("read", 200, 403, OWN),
    "GET /attachment": ("read", 404, 403, {**OWN, "checkpoint": "1-0"}),
    "GET /agents": ("read", 200, 200, None),
    "GET /checkpoints": ("read", 200, 403, OWN),
    "GET /todos": ("read", 200, 403, OWN),
    "GET /state": ("read", 200, 403, OWN),
    "POST /forks": ("send", 200, 403, {**OWN, "to": "own/copy-WHO"}),
    "POST /compactions": ("send", 200, 403, {"session": "own/empty"}),
    "POST /notifications": ("send", 204, 403, {**OWN, "name": "paid"}),
    "POST /schedules": ("send", 200, 403, SCHEDULE),
    "GET /schedules": ("read", 200, 200, None),
    "DELETE /schedules": ("send", 404, 404, {"name": "none"}),
    "GET /audit": ("read", 200, 200, None),
    "GET /usage": ("read", 200, 200, None),
    "POST /budgets": ("delete", 200, 403, {"tenant": "other", "cost": 5}),
    "GET /budgets": ("read", 200, 200, None),
    "DELETE /budgets": ("delete", 404, 403, {"tenant": "none"}),
    "GET /overview": ("read", 200, 200, None),
    "POST /ag-ui": ("send", 200, 403, RUN),
}
# Every other route is closed to end users. They answer and deny only questions, and this is an approval.
END_USER = {
    *("GET /me", "POST /turns", "POST /turns/{id}/cancel", "POST /ag-ui"),
    *("GET /turns", "GET /turns/{id}", "GET /turns/{id}/events", "GET /turns/{id}/steps"),
    *("GET /asks", "GET /asks/{id}", "GET /asks/{id}/context"),
    *("GET /asks/search", "GET /asks/{id}/standing"),
    *("GET /sessions", "GET /session", "GET /messages", "GET /entries", "GET /checkpoints"),
    *("GET /todos", "GET /attachment", "GET /state"),
}
QUESTIONS_ONLY = {"POST /asks/{id}/answer", "POST /asks/{id}/deny"}
OPEN = {
    *("GET /healthz", "GET /health", "GET /sign-in", "POST /sign-in", "POST /sign-out"),
    *("POST /sign-in/start", "POST /sign-in/finish"),
}


@pytest.fixture
async def done(tk, serve):
    """An ended turn and its ask, beside a turn that waits."""
    await serve(Bank().billing)
    turn = await tk.session("own/done").send("Pay")
    ask = await next_ask(turn)
    await tk.inbox.approve(ask.id, by="first")
    await next_ask(await tk.session("own/open").send("Pay"))
    await finished(turn)
    return ask


def routes_of(tk):
    paths = create_app(tk).openapi()["paths"]
    return {f"{verb.upper()} {path.removeprefix('/v1')}" for path in paths for verb in paths[path]}


def test_the_table_has_every_route(tk):
    assert routes_of(tk) - OPEN - ROUTES.keys() == set()
    # A route that is left out of the OpenAPI document would escape the table.
    assert all(route.include_in_schema for module in MODULES for route in module.router.routes)


async def test_every_route_answers_every_caller_as_the_table_says(tk, store, url, token, done):
    secrets = {role: await token(role, role) for role in (*MAY["read"], "finance")}
    secrets["confined"] = await token("confined", "admin", prefix="other/")
    secrets["inside"] = await token("inside", "admin", prefix="own/")
    secrets["customer"] = await token("customer", "end_user", prefix="own/")
    secrets["stranger"] = await token("stranger", "end_user", prefix="other/")
    secrets["unbounded"] = await token("unbounded", "end_user")
    secrets["both"] = await token("both", "end_user", "admin")
    past = datetime.now(UTC) - timedelta(seconds=1)
    refused = {
        "nobody": None,
        "unknown": "tk_" + "0" * 64,
        "revoked": await token("revoked", "admin"),
        "expired": await token("expired", "admin", expires_at=past),
    }
    await store.tokens.revoke("revoked")
    got, wanted = {}, {}
    async with httpx2.AsyncClient(base_url=f"{url}/v1", trust_env=False, timeout=60) as http:
        for route in sorted(routes_of(tk) - OPEN):
            right, allowed, confined, fields = ROUTES[route]
            verb, path = route.split()
            path = path.replace("{id}", done.id if path.startswith("/asks") else done.turn)
            path = path.replace("{session}", OWN["session"])
            for who, secret in (secrets | refused).items():
                own = json.loads(json.dumps(fields).replace("WHO", who))
                headers = {"Authorization": f"Bearer {secret}"} if secret else {}
                given = {"json" if verb == "POST" else "params": own}
                async with http.stream(verb, path, headers=headers, **given) as response:
                    got[route, who] = response.status_code
                    if response.is_error:
                        await response.aread()
                        assert response.json()["error"].keys() == {"code", "message"}
                wanted[route, who] = allowed if who in (*MAY[right], "inside", "both") else 403
            wanted |= {(route, who): 401 for who in refused} | {(route, "confined"): confined}
            if route in ("POST /budgets", "DELETE /budgets"):
                wanted[route, "inside"] = 403
            if route in END_USER:
                wanted[route, "customer"] = allowed
            if route in END_USER | QUESTIONS_ONLY:
                wanted[route, "stranger"] = confined
    assert got == wanted


async def test_a_prefix_hides_other_sessions_from_lists_cursors_and_forks(caller, done):
    inside = await caller("in", "admin", prefix="own/")
    outside = await caller("out", "admin", prefix="other/")
    for path, after in ("/turns", done.turn), ("/asks", done.id), ("/audit", f"{done.id}.0"):
        assert (await inside.get(path)).json()
        assert (await outside.get(path)).json() == []
        assert (await outside.get(path, params=OWN)).status_code == 403
        assert (await outside.get(path, params={"after": after})).status_code == 404
    for http, seen in (inside, [2, 2, 1, 1]), (outside, [0, 0, 0, 0]):
        overview = (await http.get("/overview")).json()
        assert seen == [
            len((await http.get("/sessions")).json()),
            sum(overview["turns_by_status"].values()),
            overview["open_asks"],
            sum(bar["count"] for bar in overview["waits"]["histogram"]),
        ]
        assert (await http.post("/forks", json={**OWN, "to": "other/x"})).status_code == 403


async def test_a_cookie_changes_nothing_unless_the_servers_own_page_sends_it(tk, url, token):
    secret, page = await token("sam", "sender"), {"X-Turnkeep": "1", "Origin": url}
    foreign = [
        {},
        {"Origin": url},
        {**page, "Origin": "http://127.0.0.1:1"},
        {**page, "Origin": "null"},
        {**page, "Sec-Fetch-Site": "same-site"},
        {**page, "Sec-Fetch-Site": "cross-site"},
    ]
    load = {"session": "s", "messages": HELLO}
    async with httpx2.AsyncClient(base_url=f"{url}/v1", trust_env=False) as http:
        signed = await http.post("/sign-in", json={"token": secret}, headers=page)
        assert {"httponly", "samesite=strict"} <= {
            *signed.headers["set-cookie"].lower().split("; ")
        }
        assert (await http.get("/me")).json()["name"] == "sam"
        for headers in foreign:
            for path, body in (
                ("/messages", load),
                ("/sign-in", {"token": secret}),
                ("/sign-out", {}),
            ):
                assert (await http.post(path, json=body, headers=headers)).status_code == 403
        asking = {"Origin": "http://127.0.0.1:1", "Access-Control-Request-Method": "POST"}
        preflight = await http.options("/messages", headers=asking)
        assert "access-control-allow-origin" not in preflight.headers
        assert await tk.sessions.list() == []
        assert (await http.post("/messages", json=load, headers=page)).status_code == 200
        await http.post("/sign-out", headers=page)
        assert (await http.get("/me")).status_code == 401


async def test_redis_holds_only_a_tokens_hash(store, token, caller):
    secret = await token("ana", "admin")
    (key,) = {key async for key in store._db.scan() if key.endswith("tokens")}
    stored = repr(await store._db.read("HGETALL", key))
    assert ("ana" in stored, secret[3:19] in stored) == (True, False)
    (hashed,) = await store._db.read("HKEYS", key)
    http = await caller("bob", "viewer")
    for given, status in (secret, 200), (hashed.decode(), 401), (f"tk_{hashed.decode()}", 401):
        response = await http.get("/me", headers={"Authorization": f"Bearer {given}"})
        assert response.status_code == status
