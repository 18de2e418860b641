"""Renders asks: the inbox, one ask in full, and the commands that decide it."""

import re
from collections.abc import Sequence
from typing import get_args

from rich.text import Text

from turnkeep.cli.render import answers
from turnkeep.cli.render.arguments import in_full, one_line
from turnkeep.cli.render.escaping import json_text, name
from turnkeep.cli.render.fitted import FittedFields
from turnkeep.cli.render.tables import Column, Table
from turnkeep.cli.render.text import (
    ByDevice,
    command,
    counted,
    fields,
    flagged,
    gist,
    line,
    relative,
    short,
    status,
)
from turnkeep.clock import now
from turnkeep.core.asks.audit import AuditRecord
from turnkeep.core.asks.models import VERDICTS, Ask, Decision, Outcome, PreviewKind
from turnkeep.core.asks.standing import status_of
from turnkeep.core.flows.secrets import is_handle

PAST_TENSE = {
    "approve": "approved",
    "deny": "denied",
    "answer": "answered",
    "resolve": "resolved",
    "resume": "resumed",
}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan", "\\": "dim"}
_FIRST_CLAUSE = re.compile("[,:\n]")


def subject(ask: Ask) -> str:
    """The ask's arguments on one line, or a typed or secret question alone."""
    return gist(ask.detail or "", 200) if answers.wanted(ask) else one_line(ask.args)


def table(asks: Sequence[Ask]) -> Table:
    rows = Table(
        Column("ask", style="cyan"),
        Column("kind", optional=True),
        Column("session", min_width=10),
        Column("opened", optional=True, style="dim"),
        Column("tool", min_width=12, style="bold"),
        Column("arguments", min_width=16),
    )
    for ask in asks:
        about = subject(ask) or gist(ask.detail or "")
        if wants := answers.wanted(ask):
            about = f"[{_FIRST_CLAUSE.split(wants)[0]}] {about}"
        if ask.kind == "unknown_outcome":
            # A narrow terminal drops the kind column, and this ask must not look like an approval.
            late = ask.late_result
            about = f"[{f'returned late: {gist(late.shown, 40)}' if late else 'cut off'}] {about}"
        elif ask.preview_kind == "failed" or ask.preview_changed:
            about = f"[preview {'failed' if ask.preview_kind == 'failed' else 'changed'}] {about}"
        if ask.policy.quorum > 1:
            about = f"[{len(ask.votes)} of {ask.policy.quorum}] {about}"
        if ask.later_messages:
            about = f"[{counted(len(ask.later_messages), 'later message')}] {about}"
        rows.add(
            short(ask.id),
            ask.kind,
            ask.session,
            relative(ask.opened_at),
            ask.tool or "(model)",
            about,
        )
    return rows


def card(ask: Ask, *, brief: bool = False) -> ByDevice:
    """All that a person needs to decide. The arguments are never cut.

    `brief` leaves out what someone who is watching the turn knows.
    """
    return ByDevice(
        terminal=fields(*_fields(ask, brief, as_text=True)),
        pipe=fields(*_fields(ask, brief, as_text=False)),
    )


def fitted_card(ask: Ask) -> FittedFields:
    """The brief card, wrapped to the terminal's width."""
    return FittedFields(_fields(ask, brief=True, as_text=True))


def _fields(ask: Ask, brief: bool, *, as_text: bool) -> list[tuple[str, str | Text | None]]:
    is_open = ask.status == "open"
    where: list[tuple[str, str | Text | None]] = [
        ("Ask", line((ask.id, "cyan"), f"  {ask.kind}, ", status(status_of(ask, now())))),
        ("Session", name(ask.session)),
        ("Turn", name(ask.turn)),
        ("Sent by", name(ask.requested_by or "")),
        ("Opened", relative(ask.opened_at)),
    ]
    return [
        *([] if brief else where),
        *_subject(ask, as_text),
        ("Late result", ask.late_result.shown if ask.late_result else None),
        *(_policy_fields(ask) if is_open else []),
        ("Expires", relative(ask.expires_at) if is_open and ask.expires_at else None),
        *(("Sent since", line((later.text, "yellow"))) for later in ask.later_messages),
        *(
            ("Decision", decision(made, is_vote=at not in ask.unconfirmed))
            for at, made in enumerate(ask.decisions)
        ),
        *(("Pending", decision(made)) for made in ask.pending_decisions),
    ]


def _policy_fields(ask: Ask) -> list[tuple[str, str | Text | None]]:
    policy = ask.policy
    roles = [*policy.roles, *(policy.escalate_to if ask.escalated and policy.roles else ())]
    who = f"the role {' or '.join(roles)}" if roles else ""
    if not policy.allow_self and (barred := ask.requesters or [*filter(None, [ask.requested_by])]):
        who = f"{who or 'anyone'}, but not {' or '.join(barred)}"
    escalation = None
    if ask.escalates_at:
        to = f" to {' or '.join(policy.escalate_to)}" if policy.escalate_to else ""
        escalation = name(relative(ask.escalates_at) + to)
    return [
        ("May decide", name(who)),
        ("Votes", _votes(ask) if policy.quorum > 1 else None),
        ("Escalated" if ask.escalated else "Escalates", escalation),
    ]


def _votes(ask: Ask) -> str:
    voters = f" ({', '.join(name(vote.by) for vote in ask.votes)})" if ask.votes else ""
    return f"{len(ask.votes)} of {ask.policy.quorum}{voters}"


def vote_counted(ask: Ask) -> Text:
    more = ask.policy.quorum - len(ask.votes)
    return line(
        ("Counted", "bold yellow"),
        " ",
        (short(ask.id), "cyan"),
        f": {_votes(ask)}. The ask stays open until {more} more agree{'s' * (more == 1)}.",
    )


def audit(records: Sequence[AuditRecord]) -> Table:
    rows = Table(
        Column("id", style="cyan", optional=True),
        Column("when", style="dim"),
        Column("by", min_width=8, style="bold"),
        Column("verdict"),
        Column("session", min_width=10),
        Column("tool", min_width=12),
        Column("arguments", min_width=16),
    )
    for each in records:
        edited = "[edited] " if each.args != each.asked_args else ""
        when = relative(each.at) if each.at else ""
        call = each.tool or "(model)", edited + one_line(each.args)
        rows.add(each.id, when, each.by or "", each.verdict, each.session, *call)
    return rows


def _subject(ask: Ask, as_text: bool) -> list[tuple[str, str | Text | None]]:
    if ask.kind == "question":
        return [
            ("Question", ask.args.get("question") or ask.detail),
            ("From", name(ask.agent)),
            ("Answer with", answers.wanted(ask) if ask.status == "open" else None),
        ]
    stop = ask.kind == "breakpoint"
    call = line((name(ask.tool or "model call"), "bold"), (f"  for {name(ask.agent)}", "dim"))
    before = ask.original_args
    if as_text:
        diff = ask.preview if ask.preview_kind == "diff" else None
        # The preview comes last, so that a long argument does not push it off the screen.
        effect: list[tuple[str, str | Text | None]] = [
            ("Before edit", None if before is None else in_full(before)),
            ("Arguments", ask.tool and in_full(ask.args, diff)),
            *_previews(ask),
        ]
    else:
        effect = [
            *_previews(ask),
            ("Arguments", ask.tool and json_text(ask.args, 2)),
            ("Before edit", None if before is None else json_text(before, 2)),
        ]
    return [
        ("Next step" if stop else "Tool", call),
        ("About", line((gist(ask.description, 200), "dim")) if ask.description else None),
        *effect,
        ("Edited by", name(ask.edited_by or "")),
        ("Input" if stop and not ask.tool else "Detail", ask.detail),
    ]


def _previews(ask: Ask) -> list[tuple[str, str | Text | None]]:
    if not ask.preview_changed:
        return [("Preview", _preview(ask.preview, ask.preview_kind))]
    return [
        ("Preview now", _preview(ask.preview, ask.preview_kind) or "(none)"),
        ("Preview was", _preview(ask.approved_preview, ask.approved_preview_kind) or "(none)"),
    ]


def _preview(text: str | None, kind: PreviewKind | None) -> Text | None:
    if text is None:
        return None
    if kind != "diff":
        return line((text, "red" if kind == "failed" else "bold"))
    # Only the first two lines name the file. A later "--- x" is a removed line.
    return Text("\n").join(
        flagged(each, "bold" if at < 2 else _DIFF_STYLES.get(each[:1], ""))
        for at, each in enumerate(text.removesuffix("\n").split("\n"))
    )


def decision(made: Decision, *, is_vote: bool = True) -> str:
    if not is_vote:
        return f"edited by {name(made.by)}, which is not a vote"
    text = "(secret)" if is_handle(made.text) else made.text
    words = made.note or made.reason or text or made.outcome
    edit = "" if made.args is None else " with an edit"
    return f"{PAST_TENSE[made.verdict]} by {name(made.by)}{edit}" + (f": {words}" if words else "")


def decision_commands(ask: Ask, app: str | None) -> Text:
    text = [] if ask.secret else ["TEXT"]  # Without it, the command prompts.
    ways = [
        command(app, verb, short(ask.id), *(text if verb == "answer" else []))
        for verb in VERDICTS[ask.kind]
    ]
    if ask.kind == "breakpoint":
        ways.append(command(app, "resume", short(ask.id), "--step"))
    if ask.kind == "unknown_outcome":
        ways = [command(app, "resolve", short(ask.id), outcome) for outcome in get_args(Outcome)]
    return line(("Waiting for a person:", "yellow"), *(line("\n  ", way) for way in ways))


def waiting(ask: Ask, app: str | None) -> ByDevice:
    shown, ways = card(ask, brief=True), decision_commands(ask, app)
    return ByDevice(line(shown.terminal, "\n", ways), line(shown.pipe, "\n", ways))


def pending(app: str | None) -> Text:
    return line(
        ("No worker answered. ", "yellow"),
        "The decision is pending: it is safe in Temporal, and the first valid one wins. "
        "Start a worker: ",
        command(app, "worker", "APP"),
    )
