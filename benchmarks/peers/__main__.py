"""Runs the engines in turn, one turn each, so that all meet the same noise, and prints ratios."""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.peers import chart
from benchmarks.servers import durable_pair, postgres

SIZES = (0, 200, 2000)
CLOSED = "turnkeep, to the workflow's close"
# Name: module, options, the sizes that it runs.
ENGINES = {
    "turnkeep": ("ours", {}, SIZES),
    "turnkeep, session cached": ("ours", {"warm": True}, (2000,)),
    "turnkeep, once tools": ("ours", {"effect": "once"}, (0,)),
    CLOSED: ("ours", {"to_close": True}, (0,)),
    "turnkeep, worker apart": ("ours", {"apart": True}, SIZES),
    "Pydantic AI": ("pydantic_ai_temporal", {}, SIZES),
    "LangGraph": ("langgraph_postgres", {}, SIZES),
    "DBOS": ("dbos_postgres", {}, SIZES),
    "empty workflow": ("floor", {}, (0,)),
    "skeleton": ("skeleton", {}, SIZES),
}
BUSY, BUSY_SESSIONS, BUSY_TURNS = "32 at once", 32, 2
# Whose time, over whose.
RATIOS = [
    (("Pydantic AI", 0), ("turnkeep", 0)),
    (("turnkeep", 0), ("empty workflow", 0)),
    (("Pydantic AI", 0), ("turnkeep, once tools", 0)),
    (("Pydantic AI", 200), ("turnkeep", 200)),
    (("LangGraph", 200), ("turnkeep", 200)),
    (("LangGraph", 2000), ("turnkeep", 2000)),
    (("DBOS", 2000), ("turnkeep", 2000)),
    (("turnkeep, session cached", 2000), ("turnkeep", 0)),
    (("Pydantic AI", BUSY), (CLOSED, BUSY)),
    (("Pydantic AI", 0), (CLOSED, 0)),
    ((CLOSED, 0), ("empty workflow", 0)),
    (("LangGraph", 0), ("turnkeep", 0)),
    (("DBOS", 0), ("turnkeep", 0)),
    (("DBOS", 200), ("turnkeep", 200)),
    (("LangGraph", 200), ("skeleton", 200)),
    (("LangGraph", 2000), ("skeleton", 2000)),
]


@contextmanager
def runner(name, servers, peers_python):
    module, options, _ = ENGINES[name]
    python = sys.executable if module == "ours" else peers_python
    command = [
        python,
        "-m",
        "benchmarks.peers.runner",
        module,
        *map(json.dumps, (servers, options)),
    ]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:

        def measure(**order):
            print(json.dumps(order), file=process.stdin, flush=True)
            if not (answer := process.stdout.readline()):
                sys.exit(f"{name} failed; its error is above.")
            return json.loads(answer)

        yield measure


def collect(engines, rounds):
    cells = [(name, size) for name in engines for size in ENGINES[name][2]]
    times, shuffle = {cell: [] for cell in cells}, random.Random(1).shuffle
    for name in engines:
        for _ in range(3):
            engines[name](size=0)
    for _ in range(rounds):
        shuffle(cells)
        for name, size in cells:
            times[name, size].append(engines[name](size=size))
    for _ in range(3):
        for name in engines.keys() & {CLOSED, "Pydantic AI"}:
            took = engines[name](size=0, sessions=BUSY_SESSIONS, turns=BUSY_TURNS)
            times.setdefault((name, BUSY), []).append(took)
    return times


def report(times):
    medians = {
        cell: None if None in ts else 1000 * statistics.median(ts) for cell, ts in times.items()
    }
    for (name, size), median in medians.items():
        if size == BUSY:
            print(
                f"{name}, {size}: {BUSY_SESSIONS * BUSY_TURNS * 1000 / median:.1f} turns a second"
            )
        else:
            took = f"{median:.0f} ms" if median else "not run: over the payload limit"
            print(f"{name}, {size} messages: {took}")
    print("\nRatios of times, round by round: median (quartiles)")
    for above, below in RATIOS:
        if above in times and below in times:
            ratios = [a / b for a, b in zip(times[above], times[below], strict=True)]
            low, middle, high = statistics.quantiles(ratios, method="inclusive")
            names = " / ".join(f"{name} ({size})" for name, size in (above, below))
            print(f"{names}: {middle:.2f} ({low:.2f}-{high:.2f})")
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    return medians


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers")
    parser.add_argument("peers_python", help="the interpreter that has the peers installed")
    parser.add_argument("--rounds", type=int, default=24)
    parser.add_argument("--only", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--chart", type=Path, help="write the medians to this SVG file")
    args = parser.parse_args()
    with ExitStack() as stack:
        servers = stack.enter_context(durable_pair())
        if {"LangGraph", "DBOS"} & set(args.only):
            servers["postgres"] = stack.enter_context(postgres())
        engines = {n: stack.enter_context(runner(n, servers, args.peers_python)) for n in args.only}
        medians = report(collect(engines, args.rounds))
    if args.chart:
        args.chart.write_text(chart.draw(medians, SIZES))


if __name__ == "__main__":
    main()
