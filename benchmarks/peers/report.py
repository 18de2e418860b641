"""The results as Markdown. They are lists of samples, by engine and row."""

import os
import statistics

from benchmarks import tables
from benchmarks.peers import plan


def medians_of(results):
    """In ms, or None where the engine cannot run the row."""
    return {
        cell: None if None in seconds else 1000 * statistics.median(seconds)
        for cell, seconds in results.items()
        if cell[1] != plan.EVENTS
    }


def show(results):
    medians = medians_of(results)
    _times(medians)
    _counts(results, medians)
    _ratios(results)
    print(f"\n{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")


def _times(medians):
    shown = {cell: f"{ms:.0f}" if ms else "too large" for cell, ms in medians.items()}
    if rows := [row for row in plan.TIMED if any(row == ran for _, ran in shown)]:
        tables.heading("Median ms", *(f"{r} messages" if r in plan.SIZES else r for r in rows))
    for name in plan.ENGINES:
        if any(cells := [shown.get((name, row), "") for row in rows]):
            tables.row(name, *cells)


def _counts(results, medians):
    found = []
    for name, row in results:
        if row == plan.BUSY:
            rate = plan.BUSY_SESSIONS * plan.BUSY_TURNS * 1000 / medians[name, row]
            found.append((f"Turns a second, {plan.BUSY_SESSIONS} at once", name, f"{rate:.1f}"))
        elif row == plan.EVENTS:
            counts = ", ".join(map(str, results[name, row]))
            found.append(("History events for one approved call, in each run", name, counts))
    if found:
        tables.heading("Measure", "Engine", "Result")
    for cells in found:
        tables.row(*cells)


def _ratios(results):
    pairs = {about: pair for about, pair in plan.RATIOS.items() if set(pair) <= results.keys()}
    if pairs:
        tables.heading("Ratio, round by round", "Median (quartiles)")
    for about, (above, below) in pairs.items():
        ratios = [a / b for a, b in zip(results[above], results[below], strict=True)]
        low, middle, high = statistics.quantiles(ratios, method="inclusive")
        tables.row(about, f"{middle:.2f} ({low:.2f}-{high:.2f})")
