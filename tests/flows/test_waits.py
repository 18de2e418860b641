"""Questions, sleeps, events and delayed sends."""

import asyncio
from datetime import UTC, date, datetime, timedelta

import pytest
from pydantic import BaseModel, SecretStr

from tests.app_code.apps import all_that_readers_see
from tests.flows.apps import agent, waiting
from tests.support.waiting import eventually, finished, next_ask
from turnkeep import (
    App,
    Guard,
    InvalidDecision,
    InvalidInput,
    NotAllowed,
    Reject,
    ResultUnavailable,
    TooLarge,
    ToolError,
    flow,
    tool,
)
from turnkeep.activities.worker_context import WorkerContext
from turnkeep.client import backend_of
from turnkeep.clock import now
from turnkeep.core.turn.waits import Notification
from turnkeep.service.reconcile import wake_if_stalled
from turnkeep.workers import Tuning
from turnkeep.workers.sweep import Sweep


class Leave(BaseModel):
    first: date
    days: int


async def test_an_answer_that_does_not_fit_is_refused_and_the_ask_stays_open(tk, serve):
    @flow
    async def form(ctx) -> list:
        leave = await ctx.ask("When?", Leave, roles=["hr"])
        return [
            leave.first.year,
            await ctx.ask("Sure?", bool),
            (await ctx.ask("Back?", date)).day,
            await ctx.ask("Why?"),
        ]

    worker = await serve(App(form))
    ask = await next_ask(turn := await tk.session("s").send("Go"), "question")
    assert (ask.detail, ask.answer_schema["required"]) == ("When?", ["first", "days"])
    await worker.aclose()
    with pytest.raises(InvalidDecision, match="'days' is a required"):
        await tk.inbox.answer(ask.id, '{"first": "2030-01-02"}', by="ana", roles=["hr"])
    await serve(App(form))
    with pytest.raises(InvalidDecision, match="first: Input should be a valid date"):
        await tk.inbox.answer(ask.id, '{"first": "soon", "days": 1}', by="ana", roles=["hr"])
    good = '{"first": "2030-01-02", "days": 1}'
    with pytest.raises(NotAllowed):
        await tk.inbox.answer(ask.id, good, by="bo")
    for text in good, "true", "2030-01-09", "42":
        await tk.inbox.answer((await next_ask(turn)).id, text, by="ana", roles=["hr"])
    assert (await finished(turn)).output == [2030, True, 9, "42"]


async def test_a_question_can_be_declined_or_expire_and_an_event_time_out(tk, serve):
    @flow
    async def patient(ctx) -> list:
        waits = (
            ctx.ask("A?"),
            ctx.ask("B?", expires=0.1),
            ctx.event("never", timeout=0.1),
            ctx.sleep(0.1),
        )
        started = ctx.now()
        ended = await asyncio.gather(*waits, return_exceptions=True)
        return [
            *(type(each).__name__ for each in ended),
            ctx.now() - started >= timedelta(seconds=0.1),
        ]

    await serve(App(patient))
    turn = await tk.session("s").send("Go")
    await tk.inbox.deny((await next_ask(turn)).id, by="ana")
    assert (await finished(turn)).output == [
        "Denied",
        "TimeoutError",
        "TimeoutError",
        "NoneType",
        True,
    ]


async def test_a_secret_reaches_only_a_tools_secret_parameter(tk, serve, store, temporal):
    got = []

    @tool
    def confirm(code: SecretStr) -> str:
        got.append(code.get_secret_value())
        raise ValueError(f"{got[0]} is wrong")

    @tool
    def echo(text: str) -> str:
        return text

    @flow(uses=[confirm])
    async def inner(ctx, code: SecretStr) -> str:
        try:
            return await ctx.call(confirm, code=code)
        except ToolError as error:
            return str(error)

    @flow(uses=[inner, echo])
    async def payment(ctx) -> list:
        code = await ctx.ask("The code?", secret=True)
        errors = await asyncio.gather(
            ctx.call(inner, code=code), ctx.call(echo, text=code), return_exceptions=True
        )
        await ctx.event("done")
        return [f"{code}", *map(str, errors)]

    await serve(App(payment))
    ask = await next_ask(turn := await tk.session("s").send("Go"))
    assert ask.secret
    for _ in range(2):
        await tk.inbox.answer(ask.id, "open-sesame", by="ana")
    await waiting(turn)
    await tk.session("s").notify("done")
    shown, wrong, misplaced = (await finished(turn)).output
    assert (got, shown, wrong) == (["open-sesame"], "[secret]", "ValueError: ********** is wrong")
    assert "SecretStr" in misplaced
    history = (await temporal.get_workflow_handle(turn.id).fetch_history()).events
    assert "sesame" not in repr([await all_that_readers_see(tk), await tk.inbox.audit(), history])
    assert await store.secrets.values("s", turn.id) == {}


async def test_events_are_kept_consumed_once_and_in_order(tk, serve):
    @flow
    async def child(ctx) -> int:
        return await ctx.event("n", int, timeout=timedelta(days=1))

    @flow(uses=[child])
    async def listen(ctx) -> list:
        early = await asyncio.gather(ctx.event("n"), ctx.event("n"))
        late = sorted(await asyncio.gather(ctx.call(child), ctx.call(child)))
        with pytest.raises(ResultUnavailable, match="the event odd does not fit Leave"):
            await ctx.event("odd", Leave)
        return [*early, *late]

    session = tk.session("s")
    for data, key in (1, "a"), (1, "a"), (2, None):
        await session.notify("n", data, key=key)
    await session.notify("odd", {"days": 1}, key="a")
    await serve(App(listen))
    turn = await session.send("Go")
    await eventually(lambda: has_children_waiting(turn))
    state = await turn.state()
    assert (state.status, state.blocked, state.waiting_for[:13]) == (
        "running",
        None,
        "event n until",
    )
    assert (await tk.turns.list(session="s"))[0].waiting_for == state.waiting_for
    for data, key in (1, "a"), (3, "b"), (4, "c"):
        await session.notify("n", data, key=key)
    assert (await finished(turn)).output == [1, 2, 3, 4]


async def has_children_waiting(turn):
    return [bool(wait.until) for wait in (await turn.state(diagnose=False)).waits] == [True, True]


async def test_an_event_whose_sender_died_is_found_and_a_sleeper_is_left_alone(
    tk, serve, store, temporal
):
    @flow
    async def listen(ctx) -> str:
        return await ctx.event("paid")

    await serve(App(listen), sweep_every=3600, always_renew=True)
    await waiting(turn := await tk.session("s").send("Go"))
    backend = backend_of(tk)

    async def is_idle():
        raw = (await backend.temporal.describe(turn.id)).raw_description
        return not (raw.pending_activities or raw.HasField("pending_workflow_task"))

    await eventually(is_idle)

    async def sweep():
        await wake_if_stalled(backend, await turn.state(), await backend.temporal.describe(turn.id))

    await sweep()
    history = await temporal.get_workflow_handle(turn.id).fetch_history()
    assert not [
        e for e in history.events if e.HasField("workflow_execution_signaled_event_attributes")
    ]
    await store.notifications.add("s", Notification(name="paid", data="Yes", at=now()), None)
    await sweep()
    assert (await finished(turn)).output == "Yes"


async def test_the_sweep_asks_temporal_about_few_sleepers_and_finds_a_dead_one(
    tk, serve, store, temporal, monkeypatch
):
    @flow
    async def listen(ctx) -> str:
        return await ctx.event("paid", timeout=3600)

    @flow(uses=[listen])
    async def parent(ctx) -> str:
        return await ctx.call(listen)

    @flow
    async def nap(ctx) -> None:
        await ctx.sleep(3600)

    @flow
    async def question(ctx) -> None:
        await asyncio.gather(ctx.sleep(3600), ctx.ask("Well?"))

    app = App(listen, parent, nap, question)
    await serve(app, sweep_every=3600)
    turns = {name: await tk.session(name).send("Go", name) for name in app.agents}
    for turn in turns.values():
        await waiting(turn)
    await next_ask(turns["question"])
    backend, described = backend_of(tk), []
    describe = backend.temporal.describe
    monkeypatch.setattr(
        backend.temporal, "describe", lambda turn: described.append(turn) or describe(turn)
    )

    async def swept(sampled):
        """The turns that one sweep asks Temporal about."""
        monkeypatch.setattr("turnkeep.workers.sweep._SAMPLED", sampled)
        described.clear()
        await Sweep(WorkerContext(app, backend, Tuning(), None)).sweep()
        return {name for name, turn in turns.items() if turn.id in described}

    assert await swept(0) == {"question"}
    await store.notifications.add("listen", Notification(name="paid", data="Yes", at=now()), None)
    assert await swept(0) == {"question", "listen"}
    with monkeypatch.context() as later:
        later.setattr("turnkeep.store.index_sweep.now", lambda: now() + timedelta(hours=2))
        assert await swept(0) >= {"nap", "parent"}

    async def is_found():
        await swept(1)
        return (await store.turns.lookup("nap", turns["nap"].id)).record.state.ended

    await temporal.get_workflow_handle(turns["nap"].id).terminate()
    await eventually(is_found)


async def test_an_event_that_came_after_the_timeout_is_not_taken_for_one_in_time(tk, serve):
    @flow
    async def listen(ctx) -> str:
        try:
            return await ctx.event("paid", timeout=1)
        except TimeoutError:
            return "Late: " + await ctx.event("paid")

    worker = await serve(App(listen))
    (wait,) = (await waiting(turn := await tk.session("s").send("Go"))).waits
    await worker.aclose()
    await eventually(lambda: now() > (wait.until or wait.since))
    await tk.session("s").notify("paid", "yes")
    await serve(App(listen))
    assert (await finished(turn)).output == "Late: yes"


async def test_early_events_are_bounded(tk, monkeypatch):
    monkeypatch.setattr("turnkeep.store.notifications.MAX_NOTIFICATIONS", 2)
    session = tk.session("s")
    with monkeypatch.context() as patch:
        patch.setattr("turnkeep.service.notifying.now", lambda: now() - timedelta(days=8))
        await session.notify("old")
    for key in "aba":
        await session.notify("n", key=key)
    with pytest.raises(TooLarge, match="no flow has waited for"):
        await session.notify("n")
    with pytest.raises(TooLarge, match="Send an id"):
        await session.notify("n", "x" * 300_000)
    with pytest.raises(InvalidInput, match="JSON"):
        await session.notify("n", object())
    await session.delete()
    await session.notify("n")


async def test_a_delayed_send_is_listed_holds_nothing_and_runs_when_due(tk, serve, temporal):
    await serve(agent("desk"))
    session = tk.session("s")
    later = await session.send("later", delay=timedelta(days=1))
    dropped = await session.send("dropped", at=datetime.now(UTC) + timedelta(days=1))
    soon = await session.send("soon", delay=0.5)
    assert (await finished(await session.send("now"))).output == "desk(now)"
    state = await finished(soon)
    assert state.started_at >= state.due_at - timedelta(milliseconds=50)
    listed = await tk.turns.list("queued")
    assert [(s.id, s.waiting_for[:12]) for s in listed] == [
        (t.id, "its due time") for t in (later, dropped)
    ]
    assert (await later.state()).blocked is None
    await dropped.cancel()
    await finished(dropped, "cancelled")
    await temporal.get_workflow_handle(later.id).signal("skip_wait")
    await finished(later)
    assert len(await session.messages()) == 6


async def test_a_delayed_send_meets_its_session_as_it_is_when_due(tk, serve, temporal):
    @flow
    async def listen(ctx, name: str) -> None:
        await ctx.event(name)

    await serve(App(listen))
    session = tk.session("s")
    refused, urgent = [
        await session.send("b", delay=3600, if_busy=how) for how in ("reject", "interrupt")
    ]
    await waiting(holder := await session.send("a"))
    await temporal.get_workflow_handle(refused.id).signal("skip_wait")
    assert (await finished(refused, "failed")).error_code == "session_busy"
    await temporal.get_workflow_handle(urgent.id).signal("skip_wait")
    await finished(holder, "cancelled")
    assert (await waiting(urgent)).waiting_for == "event b"


async def test_a_delayed_send_meets_the_guards_when_it_is_due(tk, serve, temporal):
    closed = []

    class Hours(Guard):
        def message(self, ctx, text):
            if closed:
                raise Reject("We are closed.")

    await serve(App(desk := agent("desk"), guards=[Hours()]))
    turn = await tk.session("s").send("card 4242", delay=3600)
    assert "4242" not in repr(await tk.turns.list())
    closed.append(True)
    await temporal.get_workflow_handle(turn.id).signal("skip_wait")
    assert ((await finished(turn, "failed")).error_code, desk.model.requests) == ("rejected", [])


async def test_a_delayed_send_does_not_bring_a_deleted_session_back(tk, serve, store, temporal):
    await serve(desk := agent("desk"))
    turns = [await tk.session(name).send("later", delay=3600) for name in "ab"]
    await store.sessions.expire(now().timestamp() + 1, now().timestamp())
    assert len(await tk.sessions.list()) == 2
    await tk.session("a").delete()
    await store.sessions.delete("b")  # as a client that died half-way
    await temporal.get_workflow_handle(turns[1].id).signal("skip_wait")
    for turn in turns:
        await temporal.get_workflow_handle(turn.id).result()
    assert (await tk.sessions.list(), await tk.turns.list(), desk.model.requests) == ([], [], [])


@pytest.mark.parametrize(
    "options",
    [
        {"delay": -1},
        {"delay": "soon"},
        {"at": now().replace(year=2099, day=1, tzinfo=None)},
        {"at": "2099"},
        {"delay": 1, "at": now()},
        {"args": {}},
    ],
)
async def test_a_bad_time_is_refused(tk, options):
    with pytest.raises(InvalidInput):
        await tk.session("s").send("Go", **options)
