"""Holds what the engine says against the ledger, and against what callers were told."""

import math
from collections import defaultdict
from itertools import pairwise

from benchmarks.chaos.orders import is_gated, receipt
from turnkeep import NotFound

FAULTS = (
    "effects repeated",
    "effects without approval",
    "messages lost or doubled",
    "decisions lost",
    "turns stuck",
    "turns with a wrong ending",
    "workers that died unprovoked",
    "poison turns not stopped by the fifth death",
)


async def audit(tk, by_session, people, ledger, cluster, mix):
    """The cases of each kind of fault. `by_session` gives each session's orders."""
    repeated, unapproved, messages, decisions, stuck, wrong, died, poison = ([] for _ in FAULTS)
    for session, orders in by_session.items():
        said = [(m["role"], m["content"] or "") for m in await tk.session(session).export("openai")]
        for order in orders:
            paid, due = [e["at"] for e in ledger.story(order, "paid")], int(mix.is_due(order))
            asked = [e["at"] for e in ledger.story(order, "asked") if e["kind"] == "approval"]
            if len(paid) > 1:
                repeated.append(f"order {order} was paid {len(paid)} times")
            if paid and is_gated(order) and (not due or paid[0] < max(asked, default=math.inf)):
                unapproved.append(f"order {order}")
            if order not in people.turns:
                stuck.append(f"order {order} was never accepted")
                continue
            try:
                state = await people.turns[order].state()
            except NotFound:
                messages.append(f"order {order} has no turn")
                continue
            about = f"order {order}: {state.id}"
            if not state.ended:
                stuck.append(f"{about} is {state.status}, blocked: {state.blocked}")
                continue
            refused = mix.refuses_message(order)
            if (copies := said.count(("user", str(order)))) != int(not refused):
                messages.append(f"order {order} is in its session {copies} times")
            receipts = sum(receipt(order) in text for _, text in said)
            ending = (None, "rejected") if refused else (f"Done with {order}.", None)
            if (state.output, state.error_code, len(paid), receipts) != (*ending, due, due):
                wrong.append(
                    f"{about} {state.status} ({state.error or state.output}), "
                    f"{len(paid)} payments, {receipts} receipts"
                )

    for fields in people.decisions:
        try:
            kept = (await tk.inbox.get(fields["ask"])).decisions
        except NotFound:
            kept = []
        if [each.model_dump(include=set(fields)) for each in kept] != [fields]:
            decisions.append(str(fields))
    died += [
        f"process {w.pid}"
        for w in cluster.workers
        if w.exit_code is not None and not w.passed("poisoned")
    ]
    for turn in people.poison:
        deaths = [entry["at"] for entry in ledger.entries("poisoned") if entry["turn"] == turn.id]
        # A death can go uncounted if a server fails before it is recorded.
        counted = 1 + sum(_servers_up(cluster.kills, *pair) for pair in pairwise(deaths))
        if (state := await turn.state()).error_code != "crashed" or counted > 5:
            poison.append(f"{turn.id} is {state.status}, after {len(deaths)} deaths")
    found = repeated, unapproved, messages, decisions, stuck, wrong, died, poison
    return dict(zip(FAULTS, found, strict=True))


def _servers_up(kills, start, end):
    outages = [kill for kill in kills if kill.victim not in ("worker", "poison")]
    return not any(outage.at < end and start < outage.back_at for outage in outages)


def recoveries(stories, kills):
    """For each model call or tool that a worker's kill cut off: the seconds to the turn's next
    step (a model call, a tool, or an ask in the inbox), and whether the servers stayed up meanwhile.
    """
    workers = {kill.pid: kill for kill in kills if kill.victim == "worker"}
    found = []
    for story in stories:
        for last, following in _successions(story):
            kill = workers.get(last["pid"])
            cut = last["point"] in ("began", "paid") and following["pid"] != last["pid"]
            if kill and cut and kill.at <= following["at"]:
                calm = _servers_up(kills, kill.at, following["at"])
                found.append((following["at"] - kill.at, calm))
    return found


def _successions(story):
    """Each entry with the next of its branch, since a flow's branches run side by side."""
    branches = defaultdict(list)
    for entry in story:
        branches[entry.get("branch", "")].append(entry)
    return [pair for branch in branches.values() for pair in pairwise(branch)]


def percentile(values, share):
    return sorted(values)[math.ceil(share * len(values)) - 1]
