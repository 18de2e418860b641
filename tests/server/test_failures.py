"""Bad bodies, and servers that are down."""

import asyncio

import httpx2
import pytest

import turnkeep
from tests.support.bank import Bank
from tests.support.servers import WithOwnServer
from tests.support.waiting import next_ask
from turnkeep.embedded.processes import RedisServer, TemporalServer
from turnkeep.server import create_app
from turnkeep.server.hosting import hosting

JSON = {"Content-Type": "application/json"}


def problem(response):
    (error,) = response.json().values()
    assert error.keys() - {"fields"} == {"code", "message"}
    return response.status_code, error["code"]


async def test_a_bad_request_gets_422_and_starts_nothing(tk, caller):
    http = await caller("sam", "admin")
    bodies = [
        b"",
        b"{",
        b"[]",
        b"\xff\xfe\xfd",
        b"[" * 100_000,
        b'{"text": "Hi"}',
        b'{"session": "", "text": "Hi"}',
        b'{"session": "\\ud800", "text": "Hi"}',
        b'{"session": "s", "txet": "Hi"}',
        b'{"session": "s", "text": 1}',
        b'{"session": "s", "text": "Hi", "if_busy": "wait"}',
    ]
    for body in bodies:
        response = await http.post("/turns", content=body, headers=JSON)
        assert problem(response) == (422, "invalid_input"), body[:50]
    for path in (
        "/turns?limit=0",
        "/asks?label=x",
        "/turns?status=x",
        "/messages?session=s&format=x",
    ):
        assert problem(await http.get(path)) == (422, "invalid_input"), path
    assert problem(await http.get("/nothing")) == (404, "not_found")
    assert problem(await http.put("/turns"))[0] == 405
    assert await tk.turns.list() == []


async def test_no_odd_json_value_in_any_field_fails_the_server(tk, serve, caller):
    await serve(Bank(approval=turnkeep.Approval(quorum=2)).billing)
    ask, http = await next_ask(await tk.session("s").send("Pay")), await caller("sam", "admin")
    values = [
        '"\\ud800"',
        '"\\u0000"',
        '{"\\ud800": "\\ud800"}',
        "NaN",
        "9" * 400,
        *("[" * n + "]" * n for n in (60, 300)),
    ]
    bodies = [
        ("/turns", '{"session": "s", "text": @}'),
        *(
            ("/turns", f'{{"session": "s", "text": "Hi", "{name}": @}}')
            for name in ("agent", "key", "labels")
        ),
        ("/turns", '{"session": "s", "text": "Hi", "context": {"a": @}}'),
        ("/turns", '{"session": "s", "text": "Hi", "break_on": [@]}'),
        ("/messages", '{"session": "m", "messages": [{"role": "user", "content": @}]}'),
        ("/forks", '{"session": "s", "to": "f", "at": @}'),
        ("/compactions", '{"session": "s", "focus": @}'),
        (f"/asks/{ask.id}/approve", '{"args": {"to": @, "cents": 1}}'),
        (f"/asks/{ask.id}/approve", '{"note": @}'),
        (f"/asks/{ask.id}/approve", '{"digest": @}'),
        (f"/asks/{ask.id}/answer", '{"text": @}'),
        (f"/asks/{ask.id}/resolve", '{"outcome": "happened", "result": @}'),
        (f"/turns/{ask.turn}/breakpoints", '{"break_on": [@]}'),
        (f"/turns/{ask.turn}/cancel", '{"reason": @}'),
        ("/sign-in", '{"token": @}'),
    ]
    # A connection on which the server fails is closed, so none is used twice.
    headers, failed = {**JSON, "X-Turnkeep": "1", "Connection": "close"}, []
    for path, body in bodies:
        for value in values:
            response = await http.post(path, content=body.replace("@", value), headers=headers)
            failed += [(path, body, value[:20])] * response.is_server_error
    for path in "/turns", "/asks", "/audit?format=csv", "/sessions", f"/turns/{ask.turn}/history":
        failed += [path] * (await http.get(path, headers=headers)).is_error
    assert failed == []


async def test_an_oversized_body_gets_413_whether_or_not_it_declares_its_length(caller):
    http, body = await caller("sam", "admin"), b'{"session": "s"}'.ljust(2**20)

    async def chunked(content):
        for start in range(0, len(content), 65536):
            yield content[start : start + 65536]

    for form in bytes, chunked:
        fits = await http.post("/forks", content=form(body), headers=JSON)
        over = await http.post("/forks", content=form(body + b" "), headers=JSON)
        assert (problem(fits)[0], problem(over)) == (422, (413, "too_large"))


class TestOutages(WithOwnServer):
    @pytest.mark.parametrize("own", [RedisServer, TemporalServer], indirect=True)
    async def test_a_server_that_is_down_gives_503_before_the_caller_gives_up(self, tk, own, token):
        headers = {"Authorization": f"Bearer {await token('sam', 'admin')}"}
        async with (
            hosting(create_app(tk)) as url,
            httpx2.AsyncClient(base_url=url, headers=headers, timeout=20, trust_env=False) as http,
        ):
            assert (await http.get("/healthz")).json() == {"status": "ok"}
            own.kill()
            *failed, inbox = await asyncio.gather(
                http.get("/healthz"),
                http.post("/v1/turns", json={"session": "s", "text": "Hi"}),
                http.get("/v1/turns/t1/events"),
                http.get("/v1/asks"),
            )
        assert [problem(response) for response in failed] == [(503, "unavailable")] * 3
        assert inbox.status_code == (503 if isinstance(own, RedisServer) else 200)
