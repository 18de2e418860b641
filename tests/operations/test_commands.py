"""`resolve`, `delete`, `doctor` and `reseal`, and trouble as the other commands show it."""

import asyncio
import os
import pty
import threading

import pytest

from tests.cli.driving import Command, process
from tests.operations.support import approved
from tests.releases.scenarios import KEYS
from tests.support.bank import Bank
from tests.support.waiting import eventually, finished, next_ask, results_of
from turnkeep import Agent, tool
from turnkeep.embedded.ports import free_port
from turnkeep.store import FORMAT
from turnkeep.testing import ScriptedModel, call


async def cut_off(tk, serve):
    runs = []

    @tool
    async def pay() -> str:
        runs.append(1)
        if len(runs) == 1:
            raise TimeoutError
        return "paid again"

    await serve(Agent("a", model=ScriptedModel(call("pay"), "Done."), tools=[pay]))
    turn = await tk.session("s").send("Pay")
    return turn, await next_ask(turn, "unknown_outcome")


@pytest.mark.parametrize(
    ("words", "read"),
    [
        (["happened", "--result", '{"receipt": 7}'], '{"receipt":7}'),
        (["--result", "1.10", "happened"], "1.10"),
        (["--outcome", "did_not_happen"], "did not happen"),
        (["retry"], "paid again"),
    ],
)
async def test_resolve_settles_an_unknown_outcome(tk, serve, words, read):
    turn, ask = await cut_off(tk, serve)
    assert (await Command("resolve", ask.id[:8], *words)).status == 0
    await finished(turn)
    assert read in (await results_of(tk.session("s")))[0]


async def test_resolve_refuses_an_unclear_outcome_and_leaves_the_ask_open(tk, serve):
    _, ask = await cut_off(tk, serve)
    for words in [], ["retry", "--outcome", "happened"], ["retry", "--result", "x"]:
        assert (await Command("resolve", ask.id, *words)).status == 2
    assert (await tk.inbox.get(ask.id)).status == "open"


@pytest.mark.parametrize(
    ("typed", "read"), [("h receipt 7", "receipt 7"), ("d", "did not happen"), ("r", "paid again")]
)
async def test_chat_puts_an_unknown_outcome_to_the_person(tk, serve, typed, read):
    await cut_off(tk, serve)
    assert (await Command("chat", "s", stdin=typed + "\n")).status == 0
    assert read in (await results_of(tk.session("s")))[0]


async def test_inbox_show_and_chat_show_a_late_result(tk, serve):
    release = threading.Event()

    @tool(timeout=0.1)
    def pay() -> str:
        release.wait(60)
        return "receipt 7"

    await serve(Agent("a", model=ScriptedModel(call("pay"), "Done."), tools=[pay]))
    turn = await tk.session("s").send("Pay")
    ask = await next_ask(turn)
    release.set()

    async def late():
        return (await tk.inbox.get(ask.id)).late_result

    await eventually(late)
    for words in ["inbox"], ["chat", "s"], ["show", turn.id]:
        shown = await Command(*words)
        assert "receipt 7" in shown.out + shown.err
    assert f"turnkeep resolve {ask.id[:10]} did_not_happen" in shown.out


async def test_show_says_why_a_turn_is_not_moving(tk):
    first, second = await tk.session("s").send("1"), await tk.session("s").send("2")
    assert "No worker is polling" in (await Command("show", first.id)).out
    assert f"Queued behind turn {first.id}" in (await Command("show", second.id)).out


async def test_delete_asks_nothing_in_a_script_and_refuses_a_busy_or_unknown_session(tk, serve):
    await serve(Bank().app)
    await approved(tk, "idle")
    await next_ask(await tk.session("busy").send("Pay"))
    assert (await Command("delete", "idle", "--json")).json["turns"] == 1
    for session, says in ("busy", "open turn"), ("idle", "no session"):
        refused = await Command("delete", session)
        assert (refused.status, says in refused.err) == (1, True)
    assert [info.id for info in await tk.sessions.list()] == ["busy"]


@pytest.mark.parametrize(("typed", "status", "left"), [(b"\r", 1, 1), (b"y\r", 0, 0)])
async def test_delete_asks_first_at_a_terminal(tk, serve, typed, status, left):
    await serve(Bank().app)
    await approved(tk, "s")
    ours, theirs = pty.openpty()
    async with process("delete", "s", stdin=theirs, stdout=theirs, stderr=theirs) as child:
        os.close(theirs)
        shown = b""
        while b"[y/N]" not in shown:
            shown += await asyncio.to_thread(os.read, ours, 4096)
        os.write(ours, typed)
        assert await child.wait() == status
    os.close(ours)
    assert len(await tk.sessions.list()) == left


async def test_reseal_needs_a_key_and_says_how_much_it_changed(tk, serve, monkeypatch):
    await serve(Bank().app)
    await approved(tk, "s")
    assert "TURNKEEP_ENCRYPTION_KEYS" in (await Command("reseal")).err
    monkeypatch.setenv("TURNKEEP_ENCRYPTION_KEYS", KEYS[0])
    assert (await Command("reseal", "--json")).json["resealed"] > 0


async def troubles():
    doctor = await Command("doctor", "--json")
    return doctor.status, {f["check"]: f["detail"] for f in doctor.json if f["status"] != "ok"}


async def test_doctor_fails_without_a_worker_names_the_stuck_turn_and_then_passes(tk, serve):
    turn = await tk.session("s").send("Pay")
    status, found = await troubles()
    assert (status, set(found)) == (1, {"workers", "turns"})
    assert "turnkeep worker APP" in found["workers"]
    assert turn.id in found["turns"]
    await serve(Bank().app)
    await next_ask(turn)
    assert await troubles() == (0, {})
    assert "1 up" in (await Command("doctor")).out


async def test_doctor_reports_both_servers_when_both_are_down(env, monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", f"127.0.0.1:{free_port()}")
    monkeypatch.setenv("TURNKEEP_REDIS_URL", f"redis://:hunter2@127.0.0.1:{free_port()}")
    status, found = await troubles()
    assert (status, set(found)) == (1, {"temporal", "redis"})
    assert "hunter2" not in str(found)


async def test_doctor_fails_a_newer_format_and_workers_on_another_temporal(serve, store):
    await serve(Bank().app)
    await store.set_metadata("temporal", "another")
    assert "TEMPORAL_NAMESPACE" in (await troubles())[1]["workers"]
    await store.set_metadata("format", str(FORMAT + 2))
    status, found = await troubles()
    assert (status, "Upgrade turnkeep" in found["format"]) == (1, True)
