"""Renders turns: the list, one turn in full, and its steps."""

from collections.abc import Sequence

from rich.text import Text

from turnkeep.cli.render import flows
from turnkeep.cli.render.escaping import json_text, name
from turnkeep.cli.render.tables import Column, Table
from turnkeep.cli.render.text import counted, fields, gist, line, relative, short, status, took
from turnkeep.core.messages import ToolResult, Usage
from turnkeep.core.session.chain import Checkpoint, Step
from turnkeep.core.turn.state import RunningStep, Stopping, TurnState

_STOPPING = {"cancel": "cancelling", "pause": "pausing"}
_BLOCKED = {
    "no_worker": "a worker",
    "retrying": "a retry",
    "store_behind": "Redis's lost data",
    "paused": "Temporal (paused)",
}


def table(turns: Sequence[TurnState]) -> Table:
    awaited = [_awaited(turn) for turn in turns]
    extra = [Column("waits for", min_width=18, style="yellow")] if any(awaited) else []
    rows = Table(
        Column("turn", style="cyan"),
        Column("status"),
        Column("session", min_width=10),
        Column("sent", optional=True, style="dim"),
        Column("agent", min_width=10, optional=True),
        Column("steps", optional=True),
        *extra,
        Column("message", min_width=14),
    )
    for turn, what in zip(turns, awaited, strict=True):
        rows.add(
            short(turn.id),
            _status(turn),
            turn.session,
            relative(turn.created_at),
            turn.agent or "",
            str(turn.steps),
            *([what] if extra else []),
            gist(_message(turn)),
        )
    return rows


def _status(turn: TurnState) -> Text:
    if turn.stopping:
        return line((_STOPPING[turn.stopping.action], "yellow"))
    return status(turn.status)


def _awaited(turn: TurnState) -> str:
    if turn.stopping:
        return turn.stopping.waits_for
    blocked = turn.blocked
    if blocked and not blocked.code_changed and (what := _BLOCKED.get(blocked.reason)):
        return f"{what} (sub-agent)" if blocked.subagent else what
    return flows.awaited(turn)


def stopping(stop: Stopping) -> str:
    who = f" by {name(stop.by)}" if stop.by else ""
    when = f" {relative(stop.at)}" if stop.at else ""
    why = f" ({gist(stop.reason)})" if stop.reason else ""
    return f"A {stop.action} was asked for{who}{when}{why}. It waits for {stop.waits_for}."


def _running(step: RunningStep) -> str:
    return name(step.tool) if step.tool else f"{name(step.agent)} ({step.kind})"


def _message(turn: TurnState) -> str:
    """A turn has no text if it was sent none, or until the app's guards have passed it."""
    if turn.text or turn.retry_of or turn.kind != "message" or turn.steps:
        return turn.text or ""
    if turn.error_code == "rejected":
        return "(rejected by a guard)"
    return "" if turn.ended else "(nothing to show yet)"


def card(turn: TurnState, merged: Sequence[TurnState] = ()) -> Text:
    """One turn in full. `merged` are the turns whose messages steered it."""
    sender = f" by {name(turn.by)}" if turn.by else ""
    due = flows.due(turn)
    return fields(
        ("Turn", line((name(turn.id), "cyan"), "  ", _status(turn))),
        ("Pending", line((stopping(turn.stopping), "yellow")) if turn.stopping else None),
        ("Blocked", line((turn.blocked.detail, "yellow")) if turn.blocked else None),
        ("Stuck turn", name(turn.blocked.subagent or "") if turn.blocked else None),
        ("Running", ", ".join(dict.fromkeys(map(_running, turn.running)))),
        *(("Now", line((flows.wait(wait), "yellow"))) for wait in turn.waits),
        ("Due", line((flows.moment(due), "yellow")) if due else None),
        ("Session", name(turn.session)),
        ("Parent", name(turn.parent or "")),
        ("Agent", name(turn.agent or "")),
        ("Labels", json_text(turn.labels) if turn.labels else None),
        ("Sent", relative(turn.created_at) + sender),
        ("Took", took(turn.started_at, turn.ended_at)),
        ("Usage", usage(turn.usage)),
        ("Message", _message(turn)),
        *(("Steered", other.text) for other in merged),
        ("Merged into", name(turn.merged_into or "")),
        ("Output", output(turn.output)),
        ("Finish", turn.finish),
        ("Limit hit", turn.limit),
        ("Error", turn.error and line((turn.error, "red"))),
    )


def subagents(parent: str, turns: Sequence[TurnState], depth: int = 1) -> Text:
    """The descendants of `parent` among `turns`, as a tree."""
    bars, lines = ("│ " * depth, "dim"), []
    for turn in turns:
        if turn.parent == parent:
            who = line((name(turn.agent or ""), "bold"), " ", (name(short(turn.id)), "cyan"))
            what = _awaited(turn)
            how = line(_status(turn), (what and f", waits for {what}", "yellow"))
            lines.append(line(bars, who, " ", how, f": {gist(turn.text or '')}"))
            if below := subagents(turn.id, turns, depth + 1):
                lines.append(below)
            if ending := turn.error or output(turn.output):
                lines.append(line(bars, (f"  {gist(ending)}", "dim")))
    return Text("\n").join(lines)


def checkpoints(found: Sequence[Checkpoint]) -> Table:
    rows = Table(
        Column("checkpoint", style="cyan"),
        Column("turn", optional=True),
        Column("agent", min_width=10),
        Column("after", min_width=12),
        Column("status"),
    )
    for point, call in zip(found, _calls([point.step for point in found]), strict=True):
        step = point.step
        rows.add(point.id, short(point.turn or ""), step.agent or "", call, status(step.status))
    return rows


def _calls(taken: Sequence[Step]) -> list[str]:
    """What each step did."""
    flow_names = {step.agent for step in taken if step.is_flow}

    def call(step: Step) -> str:
        if step.tool:
            return flows.past(step.tool) if step.agent in flow_names else step.tool
        return "(flow code)" if step.is_flow else f"({step.kind})"

    return [call(step) for step in taken]


def result(returned: ToolResult) -> Text:
    """A tool's whole result. Its lines are not wrapped, so they can be searched and copied."""
    title = line((f"Result of {name(returned.tool)}", "bold"), "  ", status(returned.status))
    files = [f"attached: {name(f.name or f.media_type)}" for f in returned.attachments or ()]
    lines = [*returned.shown.replace("\r\n", "\n").removesuffix("\n").split("\n"), *files]
    # Indented, so that no result can pass for the next one's title.
    return line(title, *(f"\n  {each}" for each in lines))


def output(value: object) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json_text(value, 2)


def usage(used: Usage) -> str:
    if not used.requests:
        return ""
    summary = (
        f"{counted(used.requests, 'request')}, "
        f"{used.input_tokens:,} tokens in, {used.output_tokens:,} out"
    )
    if used.unpriced_requests == used.requests:
        return summary
    return f"{summary}, {'over ' if used.unpriced_requests else ''}${used.cost:.4f}"


def steps(taken: Sequence[Step]) -> Table:
    rows = Table(
        Column("step", style="dim"),
        Column("agent", min_width=10),
        Column("call", min_width=12),
        Column("status"),
        Column("took", optional=True),
        Column("tokens", optional=True),
        Column("checkpoint", optional=True, style="dim"),
    )
    for step, call in zip(taken, _calls(taken), strict=True):
        retried = f", retried {len(step.retries)}x" if step.retries else ""
        rows.add(
            str(step.index),
            step.agent or "",
            call,
            line(status(step.status), retried),
            took(step.started_at, step.ended_at),
            f"{step.usage.total_tokens:,}" if step.usage.total_tokens else "",
            step.checkpoint,
        )
    return rows
