"""A worker's memory over many turns. This module is also that worker's app."""

import os
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks import tables
from benchmarks.peers import workload
from benchmarks.peers.engines.ours import model
from benchmarks.scale.rig import in_lanes, rig
from turnkeep import Agent, App, tool
from turnkeep.testing import call

_LANES = 32
_SAMPLES = 10
_LEDGER = "BENCH_LEDGER"


@tool(effect="read")
async def look(n: int) -> str:
    return workload.result(n)


@tool
def record(n: int) -> str:
    with Path(os.environ[_LEDGER]).open("a") as ledger:
        print(n, file=ledger)
    return workload.result(n)


def tools_of(n):
    return "look", "look", "look", ("look", "record")[n % 2]


def respond(messages):
    n, made = int(messages[0].parts[-1].content), len(messages) // 2
    return call(tools_of(n)[made], n=n) if made < len(tools_of(n)) else workload.ANSWER


app = App(Agent("worker", model=model(respond), tools=[look, record]))


async def play(r, n):
    state = await (await r.send("worker", str(n), f"s{n}")).wait()
    assert state.status == "completed", state.error or state.asks
    texts = [message["content"] for message in await r.tk.session(f"s{n}").export("openai")]
    assert texts[2::2] == [workload.result(n)] * len(tools_of(n)), texts
    assert texts[-1] == workload.ANSWER


async def worker_memory(turns, tuning):
    """Each turn has a new session and four tool calls. In every other turn, the last is `once`."""
    every, sizes, ended = max(1, turns // _SAMPLES), {}, 0
    with tempfile.NamedTemporaryFile("r") as ledger:
        async with rig(**{_LEDGER: ledger.name}) as r:
            worker, start = r.worker(__name__, tuning), time.time()
            tables.heading("Turns", "Worker's resident memory", "Seconds")
            tables.row(0, f"{worker.megabytes():.1f} MB", 0)

            async def one(n):
                nonlocal ended
                await play(r, n)
                ended += 1
                if ended % every == 0:
                    sizes[ended] = worker.megabytes()
                    tables.row(f"{ended:,}", f"{sizes[ended]:.1f} MB", f"{time.time() - start:.0f}")

            await in_lanes(_LANES, turns, one)
        recorded = sorted(map(int, ledger))
    assert recorded == list(range(1, turns, 2)), "a `once` call was repeated or lost"
    late = {count: size for count, size in sizes.items() if count >= turns / 2}
    if len(late) > 1:
        slope = statistics.linear_regression(list(late), list(late.values())).slope
        tables.row("Slope over the second half", f"{1000 * slope:+.2f} MB per 1,000 turns", "")
