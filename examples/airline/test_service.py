"""The service as its callers see it, on real Postgres, Temporal and Redis. Models are scripted."""

import json
from pathlib import Path

import psycopg
import pytest
from fastapi.testclient import TestClient

from turnkeep.testing import ScriptedModel, call

from .postgres import throwaway_postgres
from .service import create_api

pytestmark = pytest.mark.seam

ROWS = """
insert into airlines values
    ('acme', sha256('acme-key'), 'acme-model', null),
    ('zen', sha256('zen-key'), 'zen-model', 'zen-loyalty');
insert into seats values ('acme', '1A', 'bo'), ('acme', '2A', null), ('zen', '1A', null);
"""


@pytest.fixture(scope="module")
def database_url():
    with throwaway_postgres() as url:
        yield url


@pytest.fixture
def db(database_url):
    with psycopg.connect(database_url, autocommit=True) as connection:
        connection.execute("drop schema public cascade; create schema public")
        connection.execute(Path(__file__).with_name("schema.sql").read_text() + ROWS)
        yield connection


def answer(reply, seat=None):
    return json.dumps({"reply": reply, "seat": seat})


def repeat_the_result(messages):
    return answer(str(messages[-1].parts[0].content))


@pytest.fixture
def start(turnkeep_settings, database_url, db):
    """`start(acme=[replies])` gives a client of the service, with that airline's model scripted."""

    def start(**scripts):
        models = {
            f"{airline}-model": ScriptedModel(*replies) for airline, replies in scripts.items()
        }
        return TestClient(create_api(database_url, models.__getitem__))

    return start


def bearer(api, path, airline, **body):
    made = api.post(path, json=body, headers={"X-Api-Key": f"{airline}-key"})
    return {"Authorization": f"Bearer {made.json()['token']}"}


def send(api, who, session, text):
    turn = api.post("/agents/v1/turns", json={"session": session, "text": text}, headers=who).json()
    return wait(api, who, turn)


def wait(api, who, turn):
    return api.get(f"/agents/v1/turns/{turn['id']}?wait=60", headers=who).json()


def test_a_customer_changes_seat_and_is_told_only_what_is_true(start, db):
    script = [
        call("move", seat="1A"),
        answer("Done.", "1A"),
        call("move", seat="2A"),
        answer("Done.", "2A"),
    ]
    with start(acme=script) as api:
        ana = {**bearer(api, "/customers/ana/token", "acme"), "Origin": "http://localhost:5173"}
        turn = send(api, ana, "acme/ana/seat", "1A please, on 4111 1111 1111 1111")
        assert (turn["text"], turn["output"]["seat"]) == ("1A please, on [card]", "2A")
        events = api.get(f"/agents/v1/turns/{turn['id']}/events", headers=ana)
        assert "Checking 2A" in events.text
        assert events.headers["Access-Control-Allow-Origin"] == ana["Origin"]
        assert api.get("/agents/v1/state?session=acme/ana/seat", headers=ana).json()["seat"] == "2A"
        other = bearer(api, "/customers/ana/token", "zen")
        assert api.get("/agents/v1/state?session=acme/ana/seat", headers=other).status_code == 403
    assert db.execute("select seat from seats where customer = 'ana'").fetchall() == [("2A",)]


def test_a_customer_answers_a_question_and_only_finance_approves_a_large_refund(start, db):
    script = [
        call("ask_user", question="How much?"),
        call("refund", cents=30_000),
        call("refund", cents=80_000),
    ]
    with start(acme=[*script, repeat_the_result]) as api:
        ana = bearer(api, "/customers/ana/token", "acme")
        turn = send(api, ana, "acme/ana/refund", "A refund, please")
        api.post(
            f"/agents/v1/asks/{turn['asks'][0]['id']}/answer", json={"text": "All"}, headers=ana
        )
        approve = f"/agents/v1/asks/{wait(api, ana, turn)['asks'][0]['id']}/approve"
        callers = [
            ana,
            bearer(api, "/approvers", "acme", name="cy"),
            bearer(api, "/approvers", "zen", name="di", finance=True),
            bearer(api, "/approvers", "acme", name="ed", finance=True),
        ]
        assert [api.post(approve, headers=who).status_code for who in callers] == [
            403,
            403,
            404,
            200,
        ]
        assert "by post" in wait(api, ana, turn)["output"]["reply"]
    assert db.execute("select customer, cents from refunds").fetchall() == [("ana", 30_000)]


def test_staff_get_more_tools_and_each_airline_its_own_loyalty_server(start):
    scripts = {
        "acme": [call("passengers"), repeat_the_result],
        "zen": [call("miles"), repeat_the_result],
    }
    with start(**scripts) as api:

        def phone(key):
            return api.post(
                "/customers/ana/messages", json={"text": "Hello"}, headers={"X-Api-Key": key}
            )

        assert "bo" in phone("acme-key").json()["reply"]
        assert "key zen-" in phone("zen-key").json()["reply"]
        assert phone("wrong").status_code == 401
        turn = send(
            api, bearer(api, "/customers/ana/token", "acme"), "acme/ana/web", "Who is on board?"
        )
        assert "no tool 'passengers'" in turn["output"]["reply"]
