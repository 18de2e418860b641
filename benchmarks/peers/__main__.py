"""Runs the engines in turn, one turn each, so that all meet the same noise, and prints ratios."""

import argparse
import json
import random
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.peers import chart, plan, report
from benchmarks.servers import durable_pair, postgres

_WARM_UPS = 3
# The most rounds for the rows that are slow, or that hardly vary.
_ROUNDS = {plan.BUSY: 3, plan.EVENTS: 3}


@contextmanager
def runner(name, servers, peers_python):
    module, options, _ = plan.ENGINES[name]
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


def collect(engines, cells, rounds):
    results, shuffle = {cell: [] for cell in cells}, random.Random(1).shuffle
    for name, work in dict.fromkeys((n, plan.ROWS[row].get("work", "turn")) for n, row in cells):
        for _ in range(_WARM_UPS):
            engines[name](work=work)
    # The bursts come last, since Temporal has chores for a while after one.
    for part in [c for c in cells if c[1] != plan.BUSY], [c for c in cells if c[1] == plan.BUSY]:
        for done in range(rounds):
            shuffle(part)
            for name, row in part:
                if done < _ROUNDS.get(row, rounds):
                    results[name, row].append(engines[name](**plan.ROWS[row]))
    return results


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers")
    parser.add_argument("peers_python", help="the interpreter that has the peers installed")
    parser.add_argument("--rounds", type=int, default=24)
    parser.add_argument("--only", nargs="+", choices=plan.ENGINES, default=list(plan.ENGINES))
    parser.add_argument("--rows", nargs="+", choices=plan.ROWS, default=list(plan.ROWS))
    parser.add_argument("--chart", type=Path, help="write the medians to this SVG file")
    args = parser.parse_args()
    cells = [
        (name, row)
        for name, (_, _, rows) in plan.ENGINES.items()
        for row in rows
        if name in args.only and row in args.rows
    ]
    if not cells:
        parser.error("None of those engines runs those rows. Widen --only or --rows.")
    if args.rounds < 2:
        parser.error("Give at least 2 rounds.")
    if args.chart and not set(plan.SIZES) <= set(args.rows):
        parser.error(f"--chart needs the rows {', '.join(plan.SIZES)}.")
    names = dict.fromkeys(name for name, _ in cells)
    with ExitStack() as stack:
        servers = stack.enter_context(durable_pair())
        if {"LangGraph", "DBOS"} & names.keys():
            servers["postgres"] = stack.enter_context(postgres())
        engines = {n: stack.enter_context(runner(n, servers, args.peers_python)) for n in names}
        results = collect(engines, cells, args.rounds)
        report.show(results)
    if args.chart:
        args.chart.write_text(chart.draw(report.medians_of(results), plan.SIZES))


if __name__ == "__main__":
    main()
