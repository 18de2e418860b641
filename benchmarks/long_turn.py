"""Whether a round costs the same at the end of a long turn: `python -m benchmarks.long_turn`."""

import asyncio
import statistics
import tempfile
from itertools import pairwise
from pathlib import Path
from time import perf_counter

from turnkeep import Agent, App, Compaction, Limits, Settings, connect, tool
from turnkeep.testing import ScriptedModel, call
from turnkeep.workers import running

ROUNDS = 1000
times = []


@tool(effect="read")
async def look() -> str:
    times.append(perf_counter())
    return f"result {len(times)}".ljust(800, ".")


async def main(home):
    model = ScriptedModel.using(lambda _: call("look") if len(times) < ROUNDS else "Done.")
    compaction = Compaction(8000, ScriptedModel.using(lambda _: "The gist."))
    agent = Agent("a", model=model, tools=[look], compaction=compaction, limits=Limits(steps=None))
    async with connect(settings=Settings(home=home)) as tk, running(App(agent), tk):
        state = await (await tk.session("s").send("Work")).result()
    assert state.output == "Done.", state.error
    rounds = [1000 * (later - earlier) for earlier, later in pairwise(times)]
    for start in range(0, ROUNDS, 200):
        print(
            f"rounds {start + 1}-{start + 200}: {statistics.median(rounds[start : start + 200]):.1f} ms"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder)))
