"""How long one tenant's turn takes behind another tenant's burst.

The burst is sent 64 at a time. One single turn is sent when half of those sends have returned,
one when all have, and one when half of the burst has ended.

It all runs again on fresh servers with no fairness: with session ids that name no tenant, turns
have no priority and a worker starts steps as they come.
"""

import argparse
import asyncio
import secrets
import statistics
import time
from contextlib import AsyncExitStack
from unittest.mock import patch

from benchmarks import tables
from benchmarks.peers.engines.ours import model
from benchmarks.scale.rig import in_lanes, rig
from turnkeep import Agent, App, tool
from turnkeep.embedded import processes
from turnkeep.testing import call
from turnkeep.workers import running

APP = "benchmarks.fairness"
LANES = 64
MOMENTS = ("half sent", "all sent", "half ended")


def compute():
    until = time.thread_time() + 0.02
    while time.thread_time() < until:
        sum(range(1000))
    return "Computed."


@tool(effect="read")
async def on_the_loop() -> str:
    return compute()


@tool(effect="read")
def in_a_thread() -> str:
    return compute()


@tool(effect="once")
def act() -> str:
    return compute()


def calling(name, used):
    def respond(messages):
        return "Done." if messages[-1].parts[-1].part_kind == "tool-return" else call(used.name)

    return Agent(name, model=model(respond), tools=[used])


async def slowly(_):
    await asyncio.sleep(0.5)
    return "Done."


app = App(
    Agent("instant", model=model(lambda _: "Done.")),
    Agent("slow", model=model(slowly)),
    calling("async-read", on_the_loop),
    calling("sync-read", in_a_thread),
    calling("sync-once", act),
)


async def waits_in_temporal(r, turn):
    """Seconds between a turn's events, summed by what it was waiting for."""
    names = {
        "workflow_task_started": "workflow queue",
        "workflow_task_completed": "workflow tasks",
        "activity_task_started": "activity queue",
        "activity_task_completed": "activities",
    }
    events = (await r.history(turn.id))[:-4]  # the rest follow the answer
    waits, before = dict.fromkeys(names.values(), 0.0), events[0].event_time.ToNanoseconds()
    for event in events:
        at = max(before, event.event_time.ToNanoseconds())
        if name := names.get(event.WhichOneof("attributes").removesuffix("_event_attributes")):
            waits[name] += (at - before) / 1e9
        before = at
    return ", ".join(f"{name} {seconds:.2f}" for name, seconds in waits.items())


async def measure(r, agent, fair, count, newcomer, explain):
    """Prints a row, and returns the burst's seconds."""

    def send(tenant):
        return r.send(agent, session=f"{tenant}{'/' if fair else '-'}{secrets.token_hex(8)}")

    async def single(tenant="small"):
        start = time.time()
        turn = await send(tenant)
        state = await turn.wait()
        assert state.status == "completed", state.error or state.asks
        return time.time() - start, turn

    sent, ended, singles, results, stopped = 0, 0, {}, [], []

    async def finish(turn):
        nonlocal ended
        # An overloaded worker misses heartbeats, and a `once` call then waits for a person.
        if (await turn.wait()).status != "completed":
            stopped.append(turn)
        ended += 1
        if ended == count // 2 and not newcomer:
            singles["half ended"] = asyncio.create_task(single())

    async def send_one(_):
        nonlocal sent
        turn = await send("big")
        results.append(asyncio.create_task(finish(turn)))
        sent += 1
        if sent == count // 2 and not newcomer:
            singles["half sent"] = asyncio.create_task(single())
        return turn

    alone = min([(await single("big" if newcomer else "small"))[0] for _ in range(3)])
    start = time.time()
    turns = await in_lanes(LANES, count, send_one)
    sending = time.time() - start
    singles["all sent"] = asyncio.create_task(single())
    await asyncio.gather(*results)
    burst = time.time() - start
    found = {when: await singles[when] for when in MOMENTS if when in singles}
    shown = {when: f"{took:.2f} s ({took / burst:.0%})" for when, (took, _) in found.items()}
    cells = [shown.get(when, "") for when in MOMENTS]
    about = agent if fair else f"{agent}, no fairness"
    tables.row(about, f"{alone:.2f} s", f"{burst:.1f} s ({sending:.1f})", *cells)
    if stopped:
        print(f"  {len(stopped)} turns of the burst did not complete.")
        await asyncio.gather(*(turn.cancel() for turn in stopped))
    if explain:
        for when, (_, turn) in found.items():
            print(f"  {when}: {await waits_in_temporal(r, turn)}")
    await in_lanes(8, count, lambda n: r.history(turns[n].id))  # the next burst starts from rest
    return burst


async def on_fresh_servers(fair, agents, turns, in_process, stock, setting, newcomer, explain):
    settings = dict(each.split("=") for each in setting)
    settings["frontend.enableServerVersionCheck"] = "false"
    async with AsyncExitStack() as stack:
        stack.enter_context(patch.dict(processes._TEMPORAL_SETTINGS, settings, clear=stock))
        r = await stack.enter_async_context(rig())
        if in_process:
            await stack.enter_async_context(running(app, r.tk))
        else:
            r.worker(APP)
        return {agent: await measure(r, agent, fair, turns, newcomer, explain) for agent in agents}


async def main(agents, rounds, **options):
    agents, bursts = agents or list(app.agents), {True: [], False: []}
    tables.heading("Turn", "Alone", "Burst (sending)", "Half sent", "All sent", "Half ended")
    for n in range(rounds):
        for fair in (False, True) if n % 2 else (True, False):
            bursts[fair].append(await on_fresh_servers(fair, agents, **options))
    tables.heading("Burst: median (range)", "With fairness", "Without", "With, over without")
    for agent in agents:
        fair, unfair = ([each[agent] for each in bursts[kind]] for kind in (True, False))
        ratios = [a / b for a, b in zip(fair, unfair, strict=True)]
        tables.row(agent, summary(fair, " s"), summary(unfair, " s"), summary(ratios))


def summary(values, unit=""):
    return f"{statistics.median(values):.2f}{unit} ({min(values):.2f}-{max(values):.2f})"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fairness", description=__doc__)
    parser.add_argument("agents", nargs="*", help=f"of {', '.join(app.agents)}; default: all")
    parser.add_argument("--turns", type=int, default=500, help="in the burst")
    parser.add_argument("--rounds", type=int, default=1, help="each with fairness and without")
    parser.add_argument("--in-process", action="store_true", help="a worker in the sender")
    parser.add_argument("--stock", action="store_true", help="Temporal's default settings")
    parser.add_argument("--setting", action="append", default=[], help="of Temporal: KEY=VALUE")
    parser.add_argument("--newcomer", action="store_true", help="no earlier turn of that tenant")
    parser.add_argument("--explain", action="store_true", help="where each single turn waited")
    options = parser.parse_args()
    if options.turns < 2 or options.rounds < 1 or set(options.agents) - set(app.agents):
        parser.error(
            f"Give at least 2 turns and 1 round, and agents from: {', '.join(app.agents)}."
        )
    asyncio.run(main(**vars(options)))
