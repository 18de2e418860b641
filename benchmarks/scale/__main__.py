"""Runs each measure on fresh servers. Times are medians, with quartiles."""

import argparse
import asyncio

from benchmarks.scale import delays, load, sessions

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
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale")
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES))
    for name in parser.parse_args().only:
        asyncio.run(MEASURES[name]())
