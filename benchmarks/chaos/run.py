"""One run: the load, the kills, the wait for quiet, and the report."""

import asyncio
import random
import resource
import sys
import time
from collections import Counter, defaultdict
from contextlib import closing, suppress
from dataclasses import dataclass

import turnkeep
from benchmarks.chaos.app import OUTAGE
from benchmarks.chaos.audit import audit, percentile, recoveries
from benchmarks.chaos.cluster import Cluster, victims
from benchmarks.chaos.full_audit import audit_reports, audit_sessions, not_archived
from benchmarks.chaos.gateway import gateway
from benchmarks.chaos.ledger import IndexedLedger
from benchmarks.chaos.orders import Mix
from benchmarks.chaos.people import People

TURNS_A_SESSION = 3
TENANTS = 4
MOST_OPEN = 100
"""In the full mix, senders wait past this many turns, so that a slow machine gets no backlog."""


@dataclass(frozen=True)
class Plan:
    turns: int = 1000
    kills: int = 100
    outages: int = 3
    """Times that the model's provider answers only 429 and 503."""
    outage_seconds: float = 20
    poison: int = 2
    """Turns whose tool kills its worker."""
    workers: int = 3
    seed: int = 1
    gap: float = 1.6
    """Mean seconds from one victim's replacement to the next kill."""
    patience: float = 120
    """After the last kill, the seconds that each turn gets to end once the one sent before it has."""
    full: bool = False
    """Adds flows, state, guards, previews and archiving, and checks the reports."""


@dataclass
class Report:
    plan: Plan
    seconds: float
    kills: Counter
    payments: int
    client_errors: int
    refusals: int
    decisions: Counter
    faults: dict
    recoveries: list
    covered: Counter
    """How much of the full mix the run had."""
    peak_megabytes: float

    @property
    def passed(self):
        return not any(self.faults.values())

    def __str__(self):
        lines = [
            f"{self.plan.turns} turns in {self.seconds:.0f} s, seed {self.plan.seed}",
            f"kills: {_tally(self.kills)}",
            f"payments: {self.payments}, of which {self.client_errors} met a client's error",
            f"provider outages: {self.plan.outages}, refusing {self.refusals} requests",
            f"decisions: {_tally(self.decisions)}",
        ]
        if self.plan.full:
            lines.append(f"covered: {_tally(self.covered)}")
        lines.append(f"peak memory of the senders and the audit: {self.peak_megabytes:.0f} MB")
        for kind, cases in self.faults.items():
            lines += [f"{kind}: {len(cases)}", *(f"  {case}" for case in cases[:10])]
        lines.append("from a worker's kill to the next step")
        for label, times in (
            ("all", [seconds for seconds, _ in self.recoveries]),
            ("with both servers up", [seconds for seconds, calm in self.recoveries if calm]),
        ):
            if times:
                p50, p95 = percentile(times, 0.5), percentile(times, 0.95)
                figures = f"p50 {p50:.1f} s, p95 {p95:.1f} s, max {max(times):.1f} s"
                lines.append(f"  {label}: {figures} ({len(times)} steps cut off)")
        return "\n".join(lines)


def _tally(counts):
    return ", ".join(f"{count} {name}" for name, count in counts.most_common())


async def run(plan, folder):
    mix, rng = Mix(plan.full), random.Random(plan.seed)
    numbers = [rng.randrange(plan.turns // TURNS_A_SESSION + 1) for _ in range(plan.turns)]
    sessions = [f"t{n % TENANTS}/s{n}" if plan.full else f"s{n}" for n in numbers]
    with closing(IndexedLedger(folder)) as ledger, Cluster(ledger, mix) as cluster:
        await cluster.start(plan.workers)
        began = time.monotonic()
        async with turnkeep.connect(settings=cluster.settings) as tk, gateway(ledger.folder):
            people = People(tk, ledger, cluster, mix)
            async with asyncio.TaskGroup() as group:
                approving = group.create_task(people.approve())
                supervising = group.create_task(cluster.supervise())
                sends = await _storm(plan, rng, sessions, cluster, people, ledger, group, tk)
                with suppress(TimeoutError):
                    async with asyncio.timeout(plan.patience) as limit:
                        await asyncio.gather(*sends)
                        await _quiet(people, ledger, limit, plan.patience)
                for task in approving, supervising, *sends:
                    task.cancel()
            faults = await _faults(plan, tk, sessions, people, ledger, cluster)
        return Report(
            plan=plan,
            seconds=time.monotonic() - began,
            kills=Counter(kill.victim for kill in cluster.kills),
            payments=ledger.count("paid"),
            client_errors=ledger.count("client error"),
            refusals=ledger.count("refused"),
            decisions=Counter(each.get("outcome", each["verdict"]) for each in people.decisions),
            faults=faults,
            recoveries=recoveries(map(ledger.story, range(plan.turns)), cluster.kills),
            covered=_covered(mix, people.turns, ledger),
            peak_megabytes=_peak_megabytes(),
        )


async def _faults(plan, tk, sessions, people, ledger, cluster):
    by_session, more = defaultdict(list), {}
    for order, session in enumerate(sessions):
        by_session[session].append(order)
    if plan.full:
        more = await audit_reports(tk, sessions, people, ledger, plan.patience)
        more |= await audit_sessions(tk, by_session, people, ledger)
    return await audit(tk, by_session, people, ledger, cluster, Mix(plan.full)) | more


def _covered(mix, orders, ledger):
    taken = [order for order in orders if not mix.refuses_message(order)]
    return Counter(
        {
            "flows": sum(map(mix.is_flow, taken)),
            "refused messages": len(orders) - len(taken),
            "refused calls": sum(map(mix.refuses_call, taken)),
            "previews": sum(bool(entry["preview"]) for entry in ledger.entries("asked")),
            "restores by a message": ledger.count("restored"),
            "model replies": ledger.count("billed"),
        }
    )


def _peak_megabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


async def _storm(plan, rng, sessions, cluster, people, ledger, group, tk):
    """Each kill follows its share of the sends, so that none lands on an idle system."""

    async def send(order, delay):
        await asyncio.sleep(delay)
        await people.send(order, sessions[order])

    async def outage():
        if not ledger.is_held(OUTAGE):
            ledger.hold(OUTAGE)
            await asyncio.sleep(plan.outage_seconds)
            ledger.release(OUTAGE)

    def spread(count):
        return [1 + plan.kills * (2 * n + 1) // (2 * count + 2) for n in range(count)]

    sends, sent = [], 0
    for done, victim in enumerate(victims(plan.kills, rng), 1):
        if done in spread(plan.outages):
            group.create_task(outage())
        if done in spread(plan.poison):
            await people.send_poison(done)
        while plan.full and len(people.unread) > MOST_OPEN:
            with suppress(TimeoutError):  # The audit reports it if it stays stuck.
                await asyncio.wait_for(people.wait_for_oldest(), plan.patience)
        if plan.full and done == plan.kills:
            # So that even a short run sends to archived sessions.
            await not_archived(tk, plan.patience)
        gap = plan.gap * rng.uniform(0.5, 1.5)
        # Some come after the kill, and meet a server that is down.
        sends = [task for task in sends if not task.done()]
        first, sent = sent, plan.turns * done // plan.kills
        for order in range(first, sent):
            sends.append(group.create_task(send(order, rng.uniform(0, 1.2 * gap))))
        await asyncio.sleep(gap)
        await cluster.kill(victim, rng)
    return sends


async def _quiet(people, ledger, limit, patience):
    while people.unread:
        await people.wait_for_oldest()
        limit.reschedule(asyncio.get_running_loop().time() + patience)
    while len(people.decisions) < ledger.count("asked"):  # noqa: ASYNC110 - the ledger is a file
        await asyncio.sleep(0.1)
