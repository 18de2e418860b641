"""A model's call is shown before it is validated, so its secret may be in the wrong place."""

import json
from typing import Any

import pytest
from pydantic import BaseModel, SecretStr

from tests.agents.playing import start
from tests.support.waiting import finished
from turnkeep import tool
from turnkeep.core.arguments import MASK, masked_text
from turnkeep.testing import call


class Login(BaseModel):
    user: str
    key: SecretStr


@tool
def connect(
    host: str, password: SecretStr, login: Login | None = None, extra: dict[str, Any] | None = None
) -> str:
    return "connected"


@tool
def connect_anyhow(password: SecretStr, **options: str) -> str:
    return "connected"


@tool
def ping(host: str) -> str:
    return "up"


def shown(called, args):
    return json.loads(masked_text(json.dumps(args), called.spec.schema))


@pytest.mark.parametrize(
    ("called", "args", "expected"),
    [
        (connect, {"host": "db", "Password": "hunter2"}, {"host": "db", "Password": MASK}),
        (connect, {"passwd": "hunter2"}, {"passwd": MASK}),
        (connect, {"args": {"password": "hunter2"}}, {"args": MASK}),
        (
            connect,
            {"login": {"user": "u", "KEY": "hunter2"}},
            {"login": {"user": "u", "KEY": MASK}},
        ),
        (connect, {"login": '{"key": "hunter2"}'}, {"login": MASK}),
        (connect, {"login": [{"key": "hunter2"}]}, {"login": MASK}),
        (connect_anyhow, {"Password": "hunter2", "tls": "on"}, {"Password": MASK, "tls": "on"}),
    ],
)
def test_a_secret_is_masked_where_the_schema_does_not_expect_it(called, args, expected):
    assert shown(called, args) == expected


def test_what_cannot_be_a_misplaced_secret_is_shown():
    args = {"host": "db", "login": None, "extra": {"any": {"name": ["x"]}}}
    assert shown(connect, args) == args
    assert shown(ping, {"Host": "db"}) == {"Host": "db"}


async def test_no_event_shows_a_secret_under_a_miscased_key(tk, serve):
    turn, _ = await start(tk, serve, [connect], [call("connect", host="db", Password="hunter2")])
    await finished(turn)
    events = [event async for event in turn.events()]
    (started,) = (event for event in events if event.type == "tool.started")
    assert started.data["args"] == {"host": "db", "Password": MASK}
    assert "hunter2" not in str(events)
