"""One engine in a process of its own. It takes orders on stdin and answers on stdout, as JSON lines."""

import asyncio
import json
import os
import secrets
import sys
from collections import Counter
from importlib import import_module
from time import perf_counter

from benchmarks.peers import workload


async def measure(engine, work="turn", size=0, sessions=1, turns=1, events=False):
    """Seconds for `sessions` at once, each running `turns` turns on fresh sessions.

    With `events`, the length of the first one's history in Temporal.
    """
    lanes = [[secrets.token_hex(8) for _ in range(turns)] for _ in range(sessions)]
    names = [name for lane in lanes for name in lane]
    for name in names:
        await engine.seed(name, size)

    async def run(lane):
        for name in lane:
            await getattr(engine, work)(name)

    # The engine before this one may still be closing its workflow.
    await asyncio.sleep(0.05)
    workload.ran.clear()
    start = perf_counter()
    await asyncio.gather(*map(run, lanes))
    took = perf_counter() - start
    if engine.stored:
        check, expected = workload.CHECKS[work]
        for name in names:
            check(await engine.stored(name), size)
        assert workload.ran == Counter(expected * len(names)), workload.ran
    return await engine.events(names[0]) if events else took


async def main(module, servers, options):
    # Libraries print, so the answers get the real stdout to themselves.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    start = import_module(f"benchmarks.peers.engines.{module}").engine
    async with start(json.loads(servers), **json.loads(options)) as engine:
        while order := await asyncio.to_thread(sys.stdin.readline):
            try:
                answer = await measure(engine, **json.loads(order))
            except OverflowError:
                answer = None
            print(json.dumps(answer), file=answers)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
