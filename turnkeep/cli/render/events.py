"""One line for each event that is not the agent's own text. A type with no entry has no line."""

from collections.abc import Callable

from rich.text import Text

from turnkeep.cli.render import flow_events, flows
from turnkeep.cli.render.arguments import one_line
from turnkeep.cli.render.asks import PAST_TENSE
from turnkeep.cli.render.escaping import json_text, name
from turnkeep.cli.render.text import gist, line, short, span, status
from turnkeep.core.turn.state import Event
from turnkeep.core.turn.waits import Waiting
from turnkeep.core.wire import JsonObject


def describe(event: Event, gutter: str = "", builtin: JsonObject | None = None) -> Text | None:
    """The event's line, if it has one. `gutter` is the prefix that identifies a sub-agent.

    `builtin` has the arguments of a flow's built-in call, if the event is about one.
    """
    text = None if builtin is None else flow_events.describe(event, builtin)
    if text is None and (show := _LINES.get(event.type)):
        text = show(event.data)
    if not text:
        return None
    return Text("\n").join(line((f"  {gutter}", "dim"), part) for part in text.split())


def opening(data: JsonObject) -> Text:
    """The message that started a turn."""
    return line((f"{name(data.get('by') or 'user')}> ", "bold"), data.get("text") or "")


def ending(data: JsonObject) -> Text | None:
    """How a turn ended, unless it plainly completed."""
    if into := data.get("merged_into"):
        return line(("Merged into the open turn ", "yellow"), (name(short(into)), "cyan"))
    if data["status"] == "completed":
        return None
    error = data.get("error") or ""
    if data["status"] == "cancelled":
        return line((error or "The turn was cancelled.", "yellow"))
    how = f"hit its {data['limit']} limit" if data.get("limit") else data["status"]
    return line((f"Turn {how}: ", "bold red"), error)


def compacted(data: JsonObject) -> Text:
    reason = gist(data.get("reason") or "", 500)
    if data["status"] != "compacted":
        opening = "Compaction failed" if data["status"] == "failed" else "Nothing was compacted"
        return line((f"{opening}. {reason}", "yellow"))
    sizes = f"Compacted from {data['tokens_before']:,} to {data['tokens_after']:,} tokens"
    if data.get("degraded"):
        return line((f"{sizes}, with a note in place of a summary. {reason}", "yellow"))
    return line((f"{sizes}.", "green"))


_BOXES = {"completed": ("[x] ", "green"), "in-progress": ("[>] ", "bold yellow")}


def todos(data: JsonObject) -> Text:
    return Text("\n").join(
        line(_BOXES.get(item["status"], ("[ ] ", "dim")), gist(item["title"], 200))
        for item in data["todos"]
    )


def tool_started(data: JsonObject) -> Text:
    args = one_line(data.get("args") or {}, 100, count_lines=data.get("on_terminal", False))
    return line(("→ ", "cyan"), (name(data["tool"]), "bold"), (args and f" {args}", "dim"))


def _tool_completed(data: JsonObject) -> Text:
    mark = ("✓ ", "green") if data["status"] == "ok" else ("✗ ", "red")
    ending = "" if data["status"] == "ok" else line(" ", status(data["status"]))
    return line(mark, name(data["tool"]), ending, (f" {gist(data.get('result') or '', 60)}", "dim"))


def _tool_progress(data: JsonObject) -> Text:
    said = data.get("data")
    words = gist(said if isinstance(said, str) else json_text(said), 200)
    return line(("… ", "cyan"), name(data["tool"]), (f" {words}", "dim"))


def _tool_waiting(data: JsonObject) -> Text:
    return line(("… ", "cyan"), flows.wait(Waiting.model_validate({**data, "since": data["at"]})))


def _withheld(data: JsonObject) -> Text:
    reason = gist(data.get("reason") or "", 200)
    return line((f"! A guard withheld {name(data['agent'])}'s answer. {reason}", "yellow"))


def _ask_opened(data: JsonObject) -> Text:
    about = name(data.get("tool") or data["agent"])
    return line((f"? {about} waits: {data['kind']} ", "yellow"), (short(data["ask"]), "cyan"))


def _ask_updated(data: JsonObject) -> Text:
    about, votes = name(data.get("tool") or data["agent"]), data["votes"]
    tally = f"{len(votes)} of {data['quorum']} ({name(', '.join(votes))})"
    return line((f"• {about} has votes: {tally}", "yellow"))


def _ask_escalated(data: JsonObject) -> Text:
    return line((f"• {name(data.get('tool') or data['agent'])} escalated", "yellow"))


def _ask_closed(data: JsonObject) -> Text:
    about, verdict = name(data.get("tool") or data["agent"]), data.get("verdict")
    how = f"{PAST_TENSE.get(verdict, verdict)} by {name(data['by'])}" if verdict else data["status"]
    edit = ""
    if data.get("edited"):
        edit = f", edited to {one_line(data['args'], count_lines=data.get('on_terminal', False))}"
    return line((f"• {about} {how}{edit}", "yellow"))


def _retrying(data: JsonObject) -> Text:
    when = f"Try {data['attempt'] + 1} in {span(data['delay'])}."
    return line((f"! {gist(data['error'], 200)} {when}", "yellow"))


def _reduced(data: JsonObject) -> Text:
    changes = [
        f"{kind} left out: {data[kind]}" for kind in ("images", "pdfs", "messages") if data[kind]
    ]
    how = ", ".join(changes or ["roles made to alternate"])
    return line((f"! Asked again ({how}). {gist(data['error'], 200)}", "yellow"))


def _dim(words: str) -> Text:
    return line((gist(words), "dim"))


_LINES: dict[str, Callable[[JsonObject], Text]] = {
    "tool.started": tool_started,
    "tool.progress": _tool_progress,
    "tool.waiting": _tool_waiting,
    "tool.completed": _tool_completed,
    "answer.withheld": _withheld,
    "ask.opened": _ask_opened,
    "ask.updated": _ask_updated,
    "ask.escalated": _ask_escalated,
    "ask.closed": _ask_closed,
    "compaction.started": lambda data: _dim(f"Compacting {data['tokens']:,} tokens…"),
    "compaction.completed": compacted,
    "todos.updated": todos,
    "model.retrying": _retrying,
    "prompt.reduced": _reduced,
    "message": lambda data: _dim(data["text"]),
    "turn.steered": lambda data: line(("Steered by ", "yellow"), opening(data)),
    "agent.changed": lambda data: _dim(f"{data['previous']} handed off to {data['agent']}"),
    "subagent.started": lambda data: _dim(f"started: {data.get('text') or ''}"),
    "subagent.ended": lambda data: ending(data) or status(data["status"]),
}
