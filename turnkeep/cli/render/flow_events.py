"""Lines for the events of a flow's built-in calls, which say what it does and name no tool."""

from rich.text import Text

from turnkeep.cli.render.asks import PAST_TENSE
from turnkeep.cli.render.escaping import name
from turnkeep.cli.render.flows import ASK, EVENT, RUN, SLEEP, past
from turnkeep.cli.render.text import gist, line, short, status
from turnkeep.core.turn.state import Event
from turnkeep.core.wire import JsonObject


def is_builtin(started: JsonObject) -> bool:
    tool = started["tool"]
    return bool(started.get("is_flow") and (tool.startswith(RUN) or tool in (ASK, SLEEP, EVENT)))


def describe(event: Event, args: JsonObject) -> Text | None:
    """The line for an event of the call with `args`: empty for none, and None for the usual one."""
    data, tool = event.data, event.data["tool"]
    match event.type:
        case "tool.started" if tool.startswith(RUN):
            agent = name(tool.removeprefix(RUN))
            thread = f" on thread {name(str(args['thread']))}" if args.get("thread") else ""
            return line(("→ ", "cyan"), "runs agent ", (agent, "bold"), thread)
        case "tool.started":
            return line()  # The ask or the wait that follows says more.
        case "ask.opened" if data["kind"] == "question":
            question = gist(data.get("detail") or "", 200)
            asked = f"? {name(data['agent'])} asked: {question} "
            return line((asked, "yellow"), (short(data["ask"]), "cyan"))
        case "ask.closed" if data["kind"] == "question":
            verdict = data.get("verdict")
            how = f"{PAST_TENSE[verdict]} by {name(data['by'])}" if verdict else data["status"]
            return line((f"• {how}", "yellow"))
        case "tool.completed":
            return _completed(data, args)
    return None


def _completed(data: JsonObject, args: JsonObject) -> Text:
    tool, result = data["tool"], gist(data.get("result") or "", 60)
    did = name(f"{past(tool)} {args.get('name', '')}" if tool == EVENT else past(tool))
    if data["status"] != "ok":
        return line(("✗ ", "red"), did, " ", status(data["status"]), (f" {result}", "dim"))
    if tool == ASK:
        did, result = "got the answer", "(secret)" if args.get("secret") else result
    return line(("✓ ", "green"), did, ("" if tool == SLEEP else f" {result}", "dim"))
