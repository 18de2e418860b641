"""What a person waits for, on an idle system."""

import asyncio
import subprocess
import sys
import time
from subprocess import DEVNULL

from benchmarks.scale.rig import in_lanes, rig, spread


async def first_token(samples=30):
    async with rig() as r:
        r.worker()
        before, after = [], []
        for _ in range(3 + samples):
            await asyncio.sleep(0.1)
            sent = time.time()
            turn = await r.send("talker")
            async for event in turn.events():
                if event.type == "text.delta" and len(after) == len(before):
                    spoken = float(event.data["text"].split()[0])
                    after.append(time.time() - spoken)
            before.append(spoken - sent)
    whole = [sum(pair) for pair in zip(before, after, strict=True)]
    print(
        f"First token: {spread(whole[3:])} added; from send to the model {spread(before[3:])}, "
        f"from the model to a reader {spread(after[3:])}"
    )


async def command_line(samples=12):
    """With 10 asks in the inbox."""
    async with rig() as r:
        r.worker()
        for turn in await in_lanes(1, 10, lambda _: r.send("payer")):
            await turn.wait()
        for argument in "--help", "inbox":
            times = []
            for _ in range(1 + samples):
                start = time.perf_counter()
                command = [sys.executable, "-m", "turnkeep", argument]
                await asyncio.to_thread(subprocess.check_output, command, env=r.env, stderr=DEVNULL)
                times.append(time.perf_counter() - start)
            print(f"turnkeep {argument}: {spread(times[1:])}")
