"""Many models streaming at once on one worker. This module is also that worker's app."""

import asyncio
import json
import statistics
import time
from collections import defaultdict

from pydantic_ai.models.function import FunctionModel
from redis.asyncio import Redis

from benchmarks import tables
from benchmarks.scale.rig import in_lanes, rig
from turnkeep import Agent, App

RATE = 40
"""Chunks a second, for each model."""
_FEW = 10


class Start:
    """Holds the models of one run until all have been asked."""

    def __init__(self):
        self._asked = set()
        self._time = asyncio.get_running_loop().create_future()

    async def wait(self, n, models):
        self._asked.add(n)
        if len(self._asked) == models and not self._time.done():
            self._time.set_result(time.time() + 1)  # the last readers are subscribed by then
        return await asyncio.shield(self._time)


starts = defaultdict(Start)


async def stream(messages, _):
    """Each chunk is the time that it was due. A remote model would not wait for a slow worker."""
    run, n, models, seconds = json.loads(messages[-1].parts[-1].content)
    start = await starts[run].wait(n, models) + n / models / RATE
    for chunk in range(seconds * RATE):
        due = start + chunk / RATE
        if due > time.time():
            await asyncio.sleep(due - time.time())
        yield f"{due:.4f} "


app = App(Agent("streamer", model=FunctionModel(stream_function=stream)))


async def read(turn, began):
    """The text, and each chunk's delay."""
    text, delays = "", []
    async for event in turn.events():
        if event.type == "text.delta":
            now = time.time()
            began.set()
            text += event.data["text"]
            delays += [now - float(due) for due in event.data["text"].split()]
    return text, delays


async def counters(redis, worker):
    """The clock; CPU seconds of the worker, Redis and the readers; Redis's writes and reads."""
    info = await redis.info("all")
    return (
        time.time(),
        worker.cpu_seconds(),
        info["used_cpu_user"] + info["used_cpu_sys"],
        time.process_time(),
        *(info[f"cmdstat_{command}"]["calls"] for command in ("evalsha", "xrange")),
    )


async def measure(r, redis, worker, run, models, readers, seconds):
    turns = await in_lanes(
        16, models, lambda n: r.send("streamer", json.dumps([run, n, models, seconds]))
    )
    began, watched = asyncio.Event(), turns[:: models // readers][:readers]
    reading = asyncio.gather(*(read(turn, began) for turn in watched))
    await asyncio.wait_for(began.wait(), 120)
    before = await counters(redis, worker)
    await asyncio.sleep(seconds - 0.5)  # the turns' endings are not streaming
    after = await counters(redis, worker)
    live = dict(zip(watched, await reading, strict=True))
    for turn in turns:
        text, _ = live.get(turn) or await read(turn, began)
        state = await turn.result()
        assert state.status == "completed", state.error
        assert text.split() == state.output.split(), "a reader got other text than was stored"
        assert len(text.split()) == seconds * RATE
        await r.history(turn.id)  # the next run starts from rest
    took, *used = (late - early for early, late in zip(before, after, strict=True))
    delays = [1000 * delay for _, each in live.values() for delay in each]
    return (
        f"{statistics.median(delays):,.0f} ms",
        f"{statistics.quantiles(delays, n=20)[-1]:,.0f} ms",
        *(f"{cpu / took:.0%}" for cpu in used[:3]),
        *(f"{calls / took:,.0f}" for calls in used[3:]),
    )


async def streaming(models, seconds):
    """The readers share a process, so the row with few shows what the worker alone adds."""
    few = min(_FEW, models)
    async with rig() as r, Redis.from_url(r.env["TURNKEEP_REDIS_URL"]) as redis:
        worker = r.worker(__name__)
        await measure(r, redis, worker, "warm-up", 1, 1, 1)
        tables.heading(
            *("Models streaming", "Readers", "Median delay", "p95"),
            *("Worker's CPU", "Redis's CPU", "Readers' CPU", "Redis writes/s", "Redis reads/s"),
        )
        for run, counts in enumerate(dict.fromkeys([(few, few), (models, few), (models, models)])):
            tables.row(*counts, *await measure(r, redis, worker, run, *counts, seconds))
