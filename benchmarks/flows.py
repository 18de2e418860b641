"""A long flow, its replay on a cold worker, and a worker's CPU with many sleeping flows.

The workers are real processes, and serve this module's `app`.
"""

import argparse
import asyncio
import statistics
import time
from datetime import timedelta
from itertools import pairwise

from benchmarks.scale.rig import in_lanes, rig
from turnkeep import App, FlowContext, flow, tool
from turnkeep.core.flows.record import rounds_in
from turnkeep.store.index import PAGE
from turnkeep.workers import Tuning

APP = "benchmarks.flows"
TENTHS = 10


@tool(effect="read")
async def clocks(n: int) -> tuple[float, float]:
    return time.time(), time.process_time()


@flow(uses=[clocks])
async def long(ctx: FlowContext, calls: int) -> dict:
    # These clocks reach no call, so they do not upset the replay that they time.
    began = time.time()
    times = [await ctx.call(clocks, n=n) for n in range(calls)]
    replayed = time.time()
    await ctx.event("wake")
    return {"times": times, "began": began, "replayed": replayed}


@flow
async def sleeper(ctx: FlowContext, _: str) -> None:
    await ctx.sleep(timedelta(days=1))


app = App(long, sleeper)


async def until_asleep(turn):
    while not (state := await turn.state(diagnose=False)).waits:
        assert not state.ended, state.error
        await asyncio.sleep(0.5)


async def until_idle(r, turn):
    """A turn lists its wait a moment before its step returns to Temporal."""
    await until_asleep(turn)
    while True:
        raw = (await r.backend.temporal.describe(turn.id)).raw_description
        if not (raw.pending_activities or raw.HasField("pending_workflow_task")):
            return
        await asyncio.sleep(0.1)


def by_tenth(times):
    """Means, so that the pauses between activities count."""
    edges = [tenth * (len(times) - 1) // TENTHS for tenth in range(TENTHS + 1)]
    return [1000 * (times[end] - times[start]) / (end - start) for start, end in pairwise(edges)]


async def long_flow(r, calls):
    session, worker = r.tk.session("long"), r.worker(APP)
    turn = await session.send(agent="long", args={"calls": calls})
    await until_idle(r, turn)
    worker.stop()
    worker = r.worker(APP)
    cpu, woken = worker.cpu_seconds(), time.time()
    await session.notify("wake")
    state = await turn.result()
    whole, cpu = time.time() - woken, worker.cpu_seconds() - cpu
    worker.stop()
    assert state.status == "completed", state.error
    began, replayed = state.output["began"], state.output["replayed"]
    assert began > woken, "The function did not run again."

    chains, start = r.backend.store.chains, time.time()
    rounds = rounds_in(await chains.visible("long", await chains.head("long")))
    read = time.time() - start
    assert len(rounds) == calls + 1

    for name, times in zip(
        ("Time", "Worker's CPU"), zip(*state.output["times"], strict=True), strict=True
    ):
        means = by_tenth(times)
        row(
            f"{name} for each of {calls:,} calls, by tenth of the run",
            ", ".join(f"{each:.1f}" for each in means) + " ms",
        )
        growth = statistics.median(means[-3:]) / statistics.median(means[:3])
        row("The last three tenths over the first three", f"{growth:.2f}")
    replay = replayed - began
    row(
        "Its replay on a cold worker",
        f"{1000 * (read + replay):.0f} ms: {1000 * read:.0f} to read the record, "
        f"{1000 * replay:.0f} to run the function",
    )
    row("From its wake-up to its end", f"{whole:.2f} s, with {cpu:.2f} s of the worker's CPU")


async def sleeping_flows(r, count, seconds):
    worker = r.worker(APP)

    async def share_of_core(seconds):
        cpu, start = worker.cpu_seconds(), time.time()
        await asyncio.sleep(seconds)
        share = (worker.cpu_seconds() - cpu) / (time.time() - start)
        return f"{share:.2%} of a core over {seconds:g} s, in {worker.megabytes():.0f} MB"

    await asyncio.sleep(Tuning().sweep_every)  # its start-up, and its first sweep, are over
    row("A worker with no flows", await share_of_core(min(seconds, 2 * Tuning().sweep_every)))
    turns = await in_lanes(8, count, lambda _: r.send("sleeper"))
    await in_lanes(8, count, lambda n: until_idle(r, turns[n]))
    row(f"The same worker with {count:,} sleeping flows", await share_of_core(seconds))


def row(measure, result):
    print(f"| {measure} | {result} |", flush=True)


async def main(calls, sleepers, seconds):
    print("| Measure | Result |\n|---|---|")
    async with rig() as r:
        if calls:
            await long_flow(r, calls)
        if sleepers:
            # A sweep reads one page of open turns.
            period = (sleepers // PAGE + 1) * Tuning().sweep_every
            await sleeping_flows(r, sleepers, seconds or period)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.flows", description=__doc__)
    parser.add_argument("--calls", type=int, default=2000, help="0 leaves the long flow out")
    parser.add_argument("--sleepers", type=int, default=1000, help="0 leaves them out")
    parser.add_argument("--seconds", type=float, help="default: until the sweep has passed all")
    options = parser.parse_args()
    if (
        0 < options.calls <= TENTHS
        or min(options.calls, options.sleepers, options.seconds or 0) < 0
    ):
        parser.error(f"Give no negative number, and over {TENTHS} calls or none.")
    asyncio.run(main(**vars(options)))
