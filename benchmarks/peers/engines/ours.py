"""turnkeep, through its public API and with its default durability."""

import secrets
from collections import deque
from contextlib import asynccontextmanager

import turnkeep
from benchmarks.peers import workload
from turnkeep import Agent, App, Compaction, Settings, tool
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


def app_with(effect):
    @tool(effect=effect)
    async def look(n: int) -> str:
        return workload.result(n)

    compaction = Compaction(window=10**8)
    return App(Agent("bench", model=model(reply), tools=[look], compaction=compaction))


def settings_for(servers, app):
    return Settings(app=app, redis_url=servers["redis"], temporal_address=servers["temporal"])


class Ours:
    def __init__(self, tk, warm, temporal):
        self._tk = tk
        self._temporal = temporal
        self._warm = warm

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
        turn = await self._tk.session(session).send(workload.REQUEST)
        await (self._temporal.get_workflow_handle(turn.id) if self._temporal else turn).result()

    async def stored(self, session):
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
        yield Ours(tk, warm, await backend_of(tk).temporal.client() if to_close else None)
