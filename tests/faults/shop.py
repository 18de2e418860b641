"""The app under fault, and what must be true of it afterwards.

A turn passes three points, each of which a test may hold: `planning` and `answering` are its model
calls, and `paid` is inside its `once` tool, after the money has moved.
"""

from contextlib import suppress

from tests.support.processes import Ledger, WorkerProcess
from tests.support.waiting import events_of, eventually, finished, next_ask, results_of
from turnkeep import Agent, App, Context, Unavailable, tool
from turnkeep.testing import ScriptedModel, call
from turnkeep.workers import Tuning


def build(ledger):
    @tool(approval=True)
    async def refund(ctx: Context, cents: int) -> str:
        await ledger.passing("paid", key=ctx.idempotency_key)
        ledger.note("returned")
        return f"refunded {cents}"

    async def plan(messages):
        if messages[-1].parts[-1].content == "Hello":
            return "Hi."
        await ledger.passing("planning")
        ledger.note("planned")
        return call("refund", cents=500)

    async def answer(_):
        await ledger.passing("answering")
        return "Done."

    return App(Agent("shop", model=ScriptedModel(plan, answer, per_turn=True), tools=[refund]))


async def patiently(action):
    """The result of `action`, tried again while a server is down."""

    async def attempt():
        with suppress(Unavailable):
            return [await action()]

    return (await eventually(attempt))[0]


class Shop:
    def __init__(self, tk, settings, folder):
        self.tk = tk
        self.session = tk.session("s")
        self.ledger = Ledger(folder)
        self.workers = []
        self._settings = settings

    @property
    def log(self):
        return (self.ledger.folder / "workers.log").read_text()

    async def worker(self, build=build, **tuning):
        tuning = Tuning(**{"heartbeat_timeout": 2, **tuning})
        worker = WorkerProcess(build, self.ledger, self._settings, tuning)
        self.workers.append(worker)
        await eventually(lambda: worker.passed("serving") or worker.exit_code)
        assert worker.exit_code is None
        return worker

    async def reached(self, point):
        await eventually(lambda: self.ledger.count(point))

    async def waiting(self):
        turn = await self.session.send("Refund me")
        return turn, await next_ask(turn, "approval")

    async def held_at(self, point):
        self.ledger.hold(point)
        turn = await self.session.send("Refund me")
        if point != "planning":
            await self.approve(turn)
        await self.reached(point)
        return turn

    async def approve(self, turn):
        ask = await next_ask(turn, "approval")
        await patiently(lambda: self.tk.inbox.approve(ask.id, by="ana"))

    async def assert_refunded_once(self, turn):
        assert (await finished(turn)).output == "Done."
        assert self.ledger.count("paid") == 1
        (result,) = await results_of(self.session)
        assert "refunded 500" in result
        types = [event.type for event in await events_of(turn)]
        assert types.count("tool.started") == types.count("tool.completed") == 1
        await self.assert_tidy(turn)

    async def assert_tidy(self, turn):
        """The stream is closed, the inbox is empty, and the session is valid and free."""
        types = [event.type for event in await events_of(turn)]
        assert types[-1] == "turn.ended"
        assert types.count("ask.opened") == types.count("ask.closed")
        assert await self.tk.inbox.list(verify=False) == []
        messages = await self.session.export("openai")
        calls = [each["id"] for message in messages for each in message.get("tool_calls") or ()]
        assert calls == [m["tool_call_id"] for m in messages if m["role"] == "tool"]
        following = await self.session.send("Hello", if_busy="reject")
        assert (await finished(following)).output == "Hi."
