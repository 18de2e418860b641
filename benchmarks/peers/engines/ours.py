"""turnkeep, through its public API and with its default durability."""

import asyncio
import secrets
from collections import deque
from contextlib import asynccontextmanager

import turnkeep
from benchmarks.peers import workload
from turnkeep import Agent, App, Compaction, FlowContext, Settings, flow, tool
from turnkeep.client import backend_of
from turnkeep.testing import ScriptedModel, call
from turnkeep.workers import running

WARMING = {}
"""The last message of a history, by the one before it."""


def reply(messages):
    if warming := WARMING.pop(messages[-1].parts[-1].content, None):
        return warming
    made = workload.calls_made(getattr(m.parts[-1], "content", None) for m in reversed(messages))
    return call("look", n=made) if made < workload.TOOL_CALLS else workload.ANSWER


def model(respond, **options):
    scripted = ScriptedModel.using(respond, **options)
    scripted.requests = deque(maxlen=0)  # it would keep every prompt alive
    return scripted


@tool(approval=True)
async def pay(cents: int) -> str:
    return workload.pay(cents)


def paying(messages):
    paid = messages[-1].parts[-1].part_kind == "tool-return"
    return workload.PAID if paid else call("pay", cents=workload.CENTS)


def answering(messages):
    return workload.answer(messages[-1].parts[-1].content)


payer = Agent("payer", model=model(paying), tools=[pay])
expert = Agent("expert", model=model(answering))


@flow(uses=[expert])
async def survey(ctx: FlowContext, request: str) -> str:
    answers = await asyncio.gather(*(ctx.run(expert, question) for question in workload.QUESTIONS))
    return workload.join(answers)


def app_with(effect):
    @tool(effect=effect)
    async def look(n: int) -> str:
        return workload.look(n)

    compaction = Compaction(window=10**8)
    looker = Agent("bench", model=model(reply), tools=[look], compaction=compaction)
    return App(looker, payer, survey)


def settings_for(servers, app):
    return Settings(app=app, redis_url=servers["redis"], temporal_address=servers["temporal"])


class Ours:
    def __init__(self, tk, temporal, warm, to_close):
        self._tk = tk
        self._temporal = temporal
        self._warm = warm
        self._to_close = to_close
        self._workflows = {}

    async def seed(self, session, size):
        history = workload.history(size)
        loaded = history[:-2] if self._warm else history
        if loaded:
            await self._tk.session(session).load([{"role": r, "content": t} for r, t in loaded])
        if len(loaded) < len(history):
            # The worker gets to know the session by playing its last two messages as a turn.
            (_, request), (_, WARMING[request]) = history[-2:]
            await (await self._tk.session(session).send(request)).result()

    async def turn(self, session):
        await self._finish(session, await self._tk.session(session).send(workload.REQUEST))

    async def approval(self, session):
        turn = await self._tk.session(session).send(workload.PAY, "payer")
        (ask,) = (await turn.wait()).asks
        workload.approve(ask.args["cents"])
        await self._tk.inbox.approve(ask.id, by="bench")
        await self._finish(session, turn)

    async def fan_out(self, session):
        await self._finish(session, await self._tk.session(session).send(workload.SURVEY, "survey"))

    async def _finish(self, session, turn):
        workflow = self._workflows[session] = self._temporal.get_workflow_handle(turn.id)
        await (workflow if self._to_close else turn).result()

    async def events(self, session):
        return len((await self._workflows[session].fetch_history()).events)

    async def stored(self, session):
        await self._workflows[session].result()  # or its close would be in the next engine's time
        return [message["content"] for message in await self._tk.session(session).export("openai")]


@asynccontextmanager
async def engine(servers, effect="read", warm=False, to_close=False, apart=False):
    """`to_close`: wait for the workflow, not the result. `apart`: no eager start, no early load."""
    settings = settings_for(servers, f"bench-{secrets.token_hex(4)}")
    async with (
        turnkeep.connect(settings=settings) as tk,
        turnkeep.connect(settings=settings) as other,
        running(app_with(effect), other if apart else tk),
    ):
        yield Ours(tk, await backend_of(tk).temporal.client(), warm, to_close)
