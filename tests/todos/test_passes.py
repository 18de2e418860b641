import asyncio
import base64
import os

import pytest

from tests.operations.support import connect, contents, serving
from tests.support.processes import Ledger, WorkerProcess
from tests.support.waiting import events_of, eventually, finished, first_event, next_ask
from tests.todos.watching import Watched, idle, is_final, look, looks, text_of, write
from turnkeep import Agent, App, Settings, Todos, ask_user, tool
from turnkeep.core.todos.items import Todo
from turnkeep.core.todos.passes import PassRequest
from turnkeep.testing import ScriptedModel, call
from turnkeep.workers import Tuning


def silent(_):
    return "No change"


def lister(messages):
    return (
        write("completed", "completed") if is_final(messages) else write("in_progress", "pending")
    )


@pytest.fixture
def watch(tk, serve):
    async def start(respond, tuning=None, **options):
        watched = Watched(tk, respond, **options)
        watched.worker = await serve(watched.agent, **(tuning or {}))
        return watched

    return start


async def test_the_first_pass_needs_three_calls_in_one_turn(watch):
    w = await watch(silent)
    await w.turn(looks(2))
    await w.turn(looks(1))
    assert w.counts == (0, 0)
    await w.turn(looks(2), looks(1))
    assert w.counts == (1, 0)
    assert "a private result" not in w.passes[0]


async def test_empty_passes_double_the_threshold_up_to_48_until_the_next_turn(tk, watch):
    w = await watch(silent, tools=[ask_user])
    steps = [(3, 1), (5, 1), (1, 2), (11, 2), (1, 3), (24, 4), (48, 5), (47, 5), (1, 6)]
    pause = call("ask_user", question="More?")
    turn = await w.send(*(reply for calls, _ in steps for reply in (looks(calls), pause)))
    for _, passes in steps:
        ask = await next_ask(turn)
        await idle(tk)
        assert w.counts == (passes, 0)
        await tk.inbox.answer(ask.id, "Yes", by="ana")
    await finished(turn)
    await w.turn(looks(3))
    assert w.counts == (7, 0)


async def test_with_a_list_a_pass_needs_seven_calls_and_a_greeting_costs_nothing(watch):
    w = await watch(lister)
    await w.turn(looks(3, "old"), looks(2, "old"))
    assert w.counts == (1, 1)
    before = await w.session.todos()
    assert [(t.id, t.title, t.status) for t in before] == [
        ("1", "Part 1", "completed"),
        ("2", "Part 2", "completed"),
    ]
    await w.turn(text="hi")
    assert (w.counts, await w.session.todos()) == ((1, 1), before)
    await w.turn(looks(6, "new"))
    assert w.counts == (1, 2)
    assert "look new5" in w.reviews[1]
    assert "look old" not in w.reviews[1]
    await w.turn(looks(7))
    assert w.counts == (2, 3)


async def test_handoffs_and_tools_that_say_so_are_not_substantive(watch):
    @tool(effect="read", substantive=False)
    async def clock() -> str:
        return "noon"

    w = await watch(silent, tools=[clock], handoffs=[Agent("b", model=ScriptedModel("Bye"))])
    await w.turn([*looks(2), call("clock")], call("handoff_to_b"))
    assert w.counts == (0, 0)


async def test_a_waiting_turn_gets_its_pass_and_only_an_open_turn_gets_events(tk, store, watch):
    @tool(approval=True)
    async def pay() -> str:
        return "paid"

    w = await watch(lister, tools=[pay])
    turn = await w.send([call("pay"), *looks(3)])
    event = await first_event(turn, "todos.updated")
    assert event.data["todos"][0] == {"id": "1", "title": "Part 1", "status": "in-progress"}
    await tk.inbox.approve((await next_ask(turn)).id, by="ana")
    await finished(turn)
    await eventually(lambda: w.reviews)
    await idle(tk)
    assert (w.counts, await w.statuses()) == ((1, 1), ["completed"] * 2)
    stored = await store.events.read("s", turn.id, None)
    assert stored[-1].type == "turn.ended"
    assert len(await events_of(turn, "todos.updated")) == 1
    assert (await store.todos.read("s")).usage.requests == 2


@pytest.mark.parametrize("fault", ["raises", "hangs", "garbles"])
async def test_a_failed_pass_leaves_its_rounds_for_the_next_which_needs_a_new_call(
    tk, watch, fault
):
    async def respond(_):
        if len(w.passes) > 1:
            return "No change"
        if fault == "hangs":
            await asyncio.Event().wait()
        return RuntimeError("down") if fault == "raises" else call("write_todos", todos=[7])

    w = await watch(respond, {"todo_timeout": 1}, tools=[ask_user])
    pause = call("ask_user", question="More?")
    turn = await w.send(looks(3), pause, pause, looks(1))
    await eventually(lambda: w.passes)
    for _ in range(2):
        ask = await next_ask(turn)
        await idle(tk)
        assert w.counts == (1, 0)
        await tk.inbox.answer(ask.id, "Yes", by="ana")
    await finished(turn)
    await eventually(lambda: len(w.passes) > 1)
    await idle(tk)
    assert w.counts == (2, 0)
    assert w.passes[1].partition("<new-rounds>")[2].count("call (ok): look") == 4


async def test_turns_end_while_a_pass_hangs_and_their_requests_become_one_more(tk, watch):
    gate = asyncio.Event()

    async def respond(messages):
        await gate.wait()
        return lister(messages)

    w = await watch(respond)
    await finished(await w.send(looks(3, "first")))
    await eventually(lambda: w.passes)
    await finished(await w.send(*(looks(7, "second") for _ in range(3))))
    await finished(await w.send(text="hi"))
    assert w.counts == (1, 0)
    gate.set()
    await eventually(lambda: len(w.reviews) == 2)
    await idle(tk)
    assert w.counts == (2, 2)
    assert w.passes[1].count("look second") == 21
    assert "second" not in w.reviews[0]
    assert "first" not in w.reviews[1]


async def test_a_stale_write_is_dropped_and_a_late_one_revives_no_deleted_session(store, watch):
    w = await watch(lister)
    turn = await w.turn(looks(3))
    before, extra = await w.session.todos(), [Todo(id="9", title="Late", status="not-started")]
    nudge = PassRequest(session="s", turn=turn.id, agent="a", first=1, rev=5, substantive_calls=3)
    await store.todos.write(nudge, extra, None, "")
    assert await w.session.todos() == before
    await store.todos.write(nudge.replace(rev=99), extra, None, "")
    assert await w.session.todos() == before + extra
    await w.session.delete()
    await store.todos.write(nudge.replace(rev=100), extra, None, "")
    assert not await store._db.read("EXISTS", store._db.keys.session("s").meta)


async def test_a_pass_gives_way_at_shutdown_and_the_next_worker_takes_it(tk, serve, watch):
    async def respond(messages):
        if len(w.small.requests) == 1:
            await asyncio.Event().wait()
        return lister(messages)

    w = await watch(respond, {"drain": 3600, "todo_timeout": 3600})
    await finished(await w.send(looks(3)))
    await eventually(lambda: w.passes)
    async with asyncio.timeout(60):
        await w.worker.aclose()
    await serve(w.agent)
    await idle(tk)
    assert (w.counts, await w.statuses()) == ((2, 1), ["completed"] * 2)


async def test_the_list_is_sealed_and_resealed(env):
    old, new = (base64.b64encode(os.urandom(32)).decode() for _ in range(2))
    todos = Todos(ScriptedModel.using(lister))
    agent = Agent("a", model=ScriptedModel(looks(3), "Done"), tools=[look], todos=todos)
    async with serving(App(agent), encryption_keys=(old,)) as tk:
        await finished(await tk.session("s").send("Work"))
        await eventually(tk.session("s").todos)
        assert "Part 1" not in repr(await contents(tk))
    async with connect(encryption_keys=(new, old)) as tk:
        await tk.sessions.reseal()
    async with connect(encryption_keys=(new,)) as tk:
        assert (await tk.session("s").todos())[0].title == "Part 1"


def build(ledger):
    async def respond(messages):
        await ledger.passing("review" if is_final(messages) else "pass", text=text_of(messages))
        return lister(messages)

    todos = Todos(ScriptedModel.using(respond))
    return App(Agent("a", model=ScriptedModel(looks(3), "Done"), tools=[look], todos=todos))


async def test_a_pass_and_its_final_review_outlive_a_killed_worker(tk, tmp_path):
    ledger, workers = Ledger(tmp_path), []

    def start():
        tuning = Tuning(heartbeat_timeout=2)
        workers.append(WorkerProcess(build, ledger, Settings.from_env(), tuning))

    ledger.hold("pass")
    try:
        start()
        await finished(await tk.session("s").send("Work"))
        await eventually(lambda: ledger.count("pass"))
        workers[0].kill()
        ledger.release("pass")
        start()
        await eventually(lambda: ledger.count("review"))
        await idle(tk)
    finally:
        for worker in workers:
            worker.kill()
    assert (ledger.count("pass"), ledger.count("review")) == (2, 1)
    assert [item.status for item in await tk.session("s").todos()] == ["completed"] * 2
