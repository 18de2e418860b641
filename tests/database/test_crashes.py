"""Archiving and restoring stop before and after each write, while something else takes its turn."""

import asyncio
import contextvars
import itertools
import time
from contextlib import suppress

import pytest

from tests.database.support import archive, archived, requests, tables
from tests.operations.support import contents
from tests.support.waiting import eventually, finished
from turnkeep import Agent, NotFound
from turnkeep.client import backend_of
from turnkeep.core.ids import session_hash
from turnkeep.service import archiving
from turnkeep.store import archiving as stubs
from turnkeep.testing import ScriptedModel, call

_at_write = contextvars.ContextVar("at_write", default=None)


class Crash(BaseException):
    pass


@pytest.fixture
async def interrupted(tk, monkeypatch, rival):
    """`await interrupted(work, n, then)` calls `then` at the nth edge of a write. False if none."""
    backend = backend_of(tk)
    monkeypatch.setattr(stubs, "_PART_VALUES", 12)

    def around(owner, name, is_write):
        real = getattr(owner, name)

        async def write(first, **options):
            if not (edge := _at_write.get()) or not is_write(first):
                return await real(first, **options)
            # Inside a transaction the lock is held, so only a crash can come between two writes.
            token = _at_write.set(edge if rival == "crash" else None)
            try:
                await edge()
                result = await real(first, **options)
                await edge()
                return result
            finally:
                _at_write.reset(token)

        monkeypatch.setattr(owner, name, write)

    around(backend.store._db, "run", lambda script: script.writes)
    around((await backend.database.sql()).connection, "write", bool)

    async def run(work, n, then):
        edges = itertools.count()

        async def edge():
            if next(edges) == n:
                await then()

        async def task():
            _at_write.set(edge)
            with suppress(Crash):
                await work()

        await asyncio.create_task(task())
        return next(edges) > n

    return run


def app():
    helper = Agent("helper", model=ScriptedModel("Helped.", per_turn=True))
    model = ScriptedModel(call("delegate_to_helper", task="Help"), "Done.", per_turn=True)
    return Agent("boss", model=model, subagents=[helper])


async def said(session):
    return [m["content"] for m in await session.export() if m["role"] == "user"]


@pytest.mark.parametrize(
    ("database", "crashes"),
    [
        ("sqlite", False),
        pytest.param("sqlite", True, marks=pytest.mark.thorough),
        pytest.param("postgres", False, marks=pytest.mark.thorough),
    ],
)
@pytest.mark.parametrize(
    "rival",
    [
        "crash",
        "send",
        "delete",
        pytest.param("fork", marks=pytest.mark.thorough),
        pytest.param("archive again", marks=pytest.mark.thorough),
    ],
)
@pytest.mark.parametrize("moving", ["out", "back"])
async def test_no_session_is_lost_doubled_or_started_anew(
    tk, serve, interrupted, moving, rival, crashes
):
    await serve(app())
    backend, turns = backend_of(tk), 0

    async def send(session, text):
        nonlocal turns
        turn = await session.send(text)
        await finished(turn)
        turns += 1

        ids = [turn.id, *(each.turn.id for each in (await turn.history()).subagents)]

        async def has_closed():
            return not await backend.temporal.open_among(ids)

        await eventually(has_closed)

    for n in itertools.count():
        session, expected = tk.session(f"t/{n}"), ["One"]
        root = session_hash(session.id)
        await send(session, "One")

        async def meanwhile(session=session, expected=expected):
            if rival == "send":
                await send(session, "Two")
                expected.append("Two")
            elif rival == "fork":
                assert await said(await session.fork(to=f"{session.id}-fork")) == expected
            elif rival == "delete":
                await session.delete()
                expected.clear()
            elif rival == "archive again":
                await session.messages()
                await archive(tk, session.id)
            if rival == "crash" or crashes:
                raise Crash

        def out(root=root):
            return archiving.archive(backend, root, time.time())

        if moving == "back":
            await archive(tk, session.id)
        reached = await interrupted(out if moving == "out" else session.messages, n, meanwhile)

        assert await said(session) == expected
        listed = await tk.turns.list(session_prefix=session.id)
        assert [turn.text for turn in listed if turn.session == session.id] == expected
        if expected:
            await archive(tk, session.id)
            assert session.id in await archived(tk)
            assert await said(session) == expected
            assert (await tk.turn(listed[1].id).history()).turn.output == "Helped."
        else:
            with pytest.raises(NotFound):
                await session.info()
            await tk.reports.usage()
            assert not [key for key in await contents(tk) if root in key]
            assert root not in str((await tables(tk)).get("archives"))
        if not reached:
            break
    assert n >= 8
    assert await requests(tk) == {"t": 3 * turns}
