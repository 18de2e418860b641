"""The command. It exits with 1 on any fault, and then keeps the ledger, data and logs."""

import argparse
import asyncio
import shutil
import signal
import sys
import tempfile
from dataclasses import fields

from benchmarks.chaos.run import Plan, run


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos")
    for field in fields(Plan):
        kind = {"action": "store_true"} if field.type is bool else {"type": field.type}
        parser.add_argument(
            f"--{field.name}", **kind, default=field.default, help="default: %(default)s"
        )
    plan = Plan(**vars(parser.parse_args()))
    if plan.kills < 3 or min(plan.turns, plan.workers) < 1:
        parser.error("give at least 3 kills, 1 turn and 1 worker")
    folder = tempfile.mkdtemp(prefix="turnkeep-chaos-")
    print(f"Running {plan.turns} turns under {plan.kills} kills in {folder}", flush=True)
    # The servers would outlive a plain SIGTERM. A script's background job starts with SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    report = asyncio.run(run(plan, folder))
    print(report)
    if not report.passed:
        sys.exit(f"Failed. The ledger, data and logs are in {folder}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
