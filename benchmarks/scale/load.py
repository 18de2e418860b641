"""Many turns at once."""

import asyncio
import signal
import statistics
import time

from temporalio.api.enums.v1 import TimeoutType

from benchmarks.peers import workload
from benchmarks.scale.rig import in_lanes, rig, spread

# The other kind only moves a task from one worker's own queue to the shared one.
_LOST = TimeoutType.TIMEOUT_TYPE_START_TO_CLOSE


async def slow_models(count=1000, seconds=5):
    """All are sent before the worker starts, so that it gets them as fast as it can take them."""
    async with rig() as r:
        turns = await in_lanes(32, count, lambda _: r.send("slow", str(seconds)))
        worker, start = r.worker(), time.time()
        states, memory = await worker.peak_during(asyncio.gather(*(t.result() for t in turns)))
        took = time.time() - start
        histories = await in_lanes(8, count, lambda n: r.history(turns[n].id))
    events = [event for history in histories for event in history]
    retried = sum(event.activity_task_started_event_attributes.attempt > 1 for event in events)
    late = sum(
        event.workflow_task_timed_out_event_attributes.timeout_type == _LOST for event in events
    )
    asked = [float(state.output) for state in states if state.status == "completed"]
    most = max(sum(at - seconds < other <= at for other in asked) for at in asked)
    print(
        f"{count} turns on a {seconds} s model: {len(asked)} completed in {took:.0f} s, "
        f"up to {most} at once, the last asked after {max(asked) - start:.0f} s; "
        f"{retried} activities and {late} workflow tasks timed out; worker {memory:.0f} MB"
    )


async def slower_models():
    """Long enough that all are in a model call at once."""
    await slow_models(seconds=60)


async def waiting_turns(count=10_000, samples=40):
    async with rig() as r:
        worker = r.worker()

        async def park(_=None):
            turn = await r.send("payer")
            return turn, (await turn.wait()).asks[0].id

        async def approve(turn, ask):
            await asyncio.sleep(0.1)  # the turn before has closed, and this one is at rest
            start = time.time()
            await r.tk.inbox.approve(ask, by="bench")
            return float((await turn.result()).output) - start

        parked, few = await in_lanes(1, 10, park), []
        for _ in range(samples):
            few.append(await approve(*parked.pop(0)))
            parked.append(await park())
        print(f"10 waiting: approval to tool {spread(few)}, worker {worker.megabytes():.0f} MB")
        parked += await in_lanes(16, count - len(parked), park)
        await asyncio.sleep(10)  # Temporal catches up with its own chores
        many = [await approve(*each) for each in parked[:: count // samples]]
        print(
            f"{count} waiting: approval to tool {spread(many)}, worker {worker.megabytes():.0f} MB; "
            f"{statistics.median(many) / statistics.median(few):.2f}x"
        )


async def second_worker(count=300):
    """The workload from 32 sessions at once, with the client in a process of its own."""
    async with rig() as r:
        r.worker()
        rates = {1: [], 2: []}

        async def rate(turns):
            start = time.time()
            await in_lanes(32, turns, lambda _: r.run("reader", workload.REQUEST))
            return turns / (time.time() - start)

        for _ in range(3):
            await rate(64)
            rates[1].append(await rate(count))
            second = r.worker()
            await rate(64)
            rates[2].append(await rate(count))
            await asyncio.to_thread(second.stop, signal.SIGTERM)
    for workers, found in rates.items():
        print(f"{workers} workers: {', '.join(f'{each:.1f}' for each in found)} turns a second")
