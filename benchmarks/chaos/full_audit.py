"""The full mix's checks: state, guards, the archive and the reports, each against the ledger."""

import asyncio
from collections import Counter
from contextlib import suppress
from datetime import date

from benchmarks.chaos.app import POISON
from benchmarks.chaos.orders import BRANCHES, FULL, preview
from benchmarks.chaos.people import patiently

_PAGE = 500
_EVER = date(2000, 1, 1)  # A period makes a list come from the database.


async def audit_reports(tk, sessions, people, ledger, patience):
    """Call this before any session is read, so that only the database can answer."""
    left = await not_archived(tk, patience)
    usage = []
    for group in "agent", "tenant":
        rows = await tk.reports.usage(group_by=group)
        usage += usage_faults(group, rows, sessions, ledger)
    turns = [(t.id, t.parent, t.status) async for t in _pages(tk.turns.list) if t.agent != POISON]
    sent = {order: turn.id for order, turn in people.turns.items()}
    records = [(r.ask, r.by, r.verdict, r.outcome, r.preview) async for r in _pages(tk.inbox.audit)]
    return {
        "sessions not archived or not restored": archive_faults(left, ledger),
        "errors in the usage report": usage,
        "errors in the list of turns": turn_faults(turns, sent),
        "errors in the audit record": record_faults(records, people.decisions, ledger),
    }


async def audit_sessions(tk, by_session, people, ledger):
    happened = {each["ask"] for each in people.decisions if each.get("outcome") == "happened"}
    states, guards = [], []
    for session, orders in by_session.items():
        stories = {order: ledger.story(order) for order in orders}
        if any(order in people.turns for order in orders):
            state = await tk.session(session).state()
            states += state_faults(session, state.get("refunded", []), stories, happened)
        for order, story in stories.items():
            guards += guard_faults(order, story)
    return {"states that differ from their effects": states, "steps run past a guard": guards}


def state_faults(session, stored, stories, happened):
    """The state lists the payments in order, but for those whose result a person had to give.

    Each payment and each preview must have seen the list as it stood then.
    """
    entries = sorted((e for story in stories.values() for e in story), key=lambda e: e["at"])
    unrecorded = {e["order"] for e in entries if e["point"] == "asked" and e["ask"] in happened}
    implied, found = [], []
    for entry in entries:
        order = entry["order"]
        if entry.get("kind") == "approval" and entry["preview"] != preview(order, implied):
            found.append(f"order {order} had the preview {entry['preview']!r} after {implied}")
        if entry["point"] == "paid":
            if entry["saw"] != implied:
                found.append(f"order {order} saw {entry['saw']}, not {implied}")
            if order not in unrecorded:
                implied.append(order)
    if stored != implied:
        found.append(f"{session} has {stored}, not {implied}")
    return found


def guard_faults(order, story):
    if FULL.refuses_message(order):
        ran = story
    elif FULL.refuses_call(order):
        ran = [e for e in story if e.get("step") == "refund" or e.get("kind") == "approval"]
    else:
        return []
    return [f"order {order} got to {', '.join(sorted({e['point'] for e in ran}))}"] if ran else []


def archive_faults(left, ledger):
    found = [f"{session} is idle and still in Redis" for session in left]
    if not ledger.count("restored"):
        found.append("no message brought a session back from the archive")
    return found


def usage_faults(group, rows, sessions, ledger):
    """A request that was made again counts once: its first reply was lost with its worker."""
    fields = "requests", "input_tokens", "output_tokens"
    billed = Counter()
    for order, session in enumerate(sessions):
        for bill in {e["request"]: e for e in ledger.story(order, "billed")}.values():
            key = bill["agent"] if group == "agent" else session.partition("/")[0]
            billed.update({(key, field): bill.get(field, 1) for field in fields})
    rows = [row for row in rows if row.key not in (POISON, "")]  # A poison turn has no tenant.
    reported = Counter({(r.key, f): getattr(r.usage, f) for r in rows for f in fields})
    return _differences(reported, billed)


def turn_faults(listed, sent):
    """`listed` has each turn's id, parent and status. A sub-agent's is known by its parent."""
    expected = Counter()
    for order, turn in sent.items():
        refused = FULL.refuses_message(order)
        expected[turn, "failed" if refused else "completed"] += 1
        if FULL.is_flow(order) and not refused:
            expected[f"under {turn}", "completed"] += BRANCHES
    found = Counter(
        (f"under {parent}" if parent else id_, status) for id_, parent, status in listed
    )
    return _differences(found, expected)


def record_faults(records, decisions, ledger):
    shown = {entry["ask"]: entry["preview"] for entry in ledger.entries("asked")}
    made = ((d["ask"], d["by"], d["verdict"], d.get("outcome"), shown[d["ask"]]) for d in decisions)
    return _differences(Counter(records), Counter(made))


def _differences(reported, counted):
    keys = (key for key in {**reported, **counted} if reported[key] != counted[key])
    return [f"{key}: {reported[key]} reported, {counted[key]} counted" for key in keys]


async def _pages(read):
    after = None
    while page := await read(limit=_PAGE, after=after, since=_EVER):
        for item in page:
            yield item
        after = page[-1].id


async def not_archived(tk, patience):
    """The sessions still in Redis, once there are none or `patience` has passed with no move."""
    left = None
    with suppress(TimeoutError):
        async with asyncio.timeout(None) as limit:
            while True:
                before, left = (
                    left,
                    [s.id for s in await patiently(tk.sessions.list) if not s.archived],
                )
                if not left:
                    break
                if left != before:
                    limit.reschedule(asyncio.get_running_loop().time() + patience)
                await asyncio.sleep(1)
    return left
