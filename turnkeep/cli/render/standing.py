"""Renders what became of an ask's decisions, and what its call waits for now."""

from rich.text import Text

from turnkeep.cli.render.escaping import name
from turnkeep.cli.render.text import command, gist, line, short, status
from turnkeep.core.asks.standing import Standing

_NEXT = {
    "terms": "a further approval",
    "preview": "a new decision, because its preview changed",
    "unknown_outcome": "someone to say whether it happened",
    "question": "an answer",
    "breakpoint": "someone to resume it",
}


def lines(standing: Standing, app: str | None) -> list[Text]:
    said = [
        line(("Refused: ", "red"), f"{name(each.by)}'s {each.verdict}. {each.reason}")
        for each in standing.refusals
    ]
    if standing.cancelling and not standing.result:
        said.append(line(("Its turn is being cancelled.", "yellow")))
    if waits := _waits(standing, app):
        saved = "Decided, and waiting" if standing.status == "pending" else "Waiting"
        said.append(line((f"{saved} for ", "yellow"), waits))
    if standing.next_reason and standing.waits_for != "ask":
        said.append(line("The call asked again: ", _show(standing.next_ask, app)))
    if result := standing.result:
        said.append(line("Result: ", status(result.status), f"  {gist(result.shown, 200)}"))
    return said


def _waits(standing: Standing, app: str | None) -> Text | None:
    match standing.waits_for:
        case "worker":
            return line("a worker. Start one: ", command(app, "worker", "APP"))
        case "check":
            return line("a worker to take it up.")
        case "ask":
            why = _NEXT[standing.next_reason or "terms"]
            return line(f"{why}: ", _show(standing.next_ask, app))
        case "earlier_call":
            call = f"an earlier call, {name(standing.earlier_tool or '')}"
            if standing.next_ask:
                return line(f"{call}, which needs a decision: ", _show(standing.next_ask, app))
            return line(f"{call}.")
        case "subagent":
            return line("its sub-agent: ", _show(standing.subagent_turn, app))
        case "event":
            return line("a time or an event.")
        case "repair":
            return line("its turn, which is stuck. See why: ", command(app, "ps"))
        case "result":
            return line("the call's result.")
    return None


def _show(id_: str | None, app: str | None) -> Text:
    return command(app, "show", short(id_ or ""))
