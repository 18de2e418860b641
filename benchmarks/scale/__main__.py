"""Runs each measure on fresh servers. Times are medians, with quartiles."""

import argparse
import asyncio

from benchmarks.scale import delays, load, memory, sessions, streaming

MEASURES = {
    measure.__name__: measure
    for measure in (
        sessions.long_sessions,
        sessions.redis_memory,
        sessions.temporal_actions,
        delays.first_token,
        delays.command_line,
        load.second_worker,
        load.slow_models,
        load.slower_models,
        load.waiting_turns,
        streaming.streaming,
        memory.worker_memory,
    )
}


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("give 1 or more")
    return int(text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale")
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES))
    group = parser.add_argument_group("streaming")
    group.add_argument("--models", type=positive, default=200, help="that stream at once")
    group.add_argument("--seconds", type=positive, default=10, help="that each streams for")
    group = parser.add_argument_group("worker_memory")
    group.add_argument("--turns", type=positive, default=20_000)
    group.add_argument("--tuning", action="append", default=[], help="of the worker: NAME=VALUE")
    args = parser.parse_args()
    options = {"streaming": (args.models, args.seconds), "worker_memory": (args.turns, args.tuning)}
    for name in args.only:
        asyncio.run(MEASURES[name](*options.get(name, ())))
