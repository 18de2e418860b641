"""`turnkeep git status`: what the next commit would link, and why."""

from argparse import ArgumentParser, Namespace

from rich.text import Text

from turnkeep.cli import options
from turnkeep.cli.exits import Exit
from turnkeep.cli.render.escaping import name
from turnkeep.cli.render.text import line
from turnkeep.cli.terminal import Terminal
from turnkeep.git.repo import Repo
from turnkeep.git.status import SessionStatus, status

_HOOKS = {
    "installed": ("The hooks are installed.", ""),
    "outdated": (
        "The hooks are from another installation of turnkeep. Run: turnkeep git doctor",
        "yellow",
    ),
    "displaced": ("Git no longer runs turnkeep's hooks. Run: turnkeep git doctor", "bold red"),
    "disabled": ("The hooks are not installed. Run: turnkeep git enable", "yellow"),
}
_REASONS = {
    "running": "one of its calls is running",
    "lines": "some of its lines are staged",
    None: "none of its lines are staged",
}
_PLACES = {
    "staged": ("staged", "green"),
    "unstaged": ("not staged", "red"),
    "absent": ("not here", "dim"),
}


def configure(parser: ArgumentParser) -> None:
    options.add_json(parser)


async def run(args: Namespace, terminal: Terminal) -> Exit:
    found = status(Repo.find())
    if args.json:
        terminal.json(found)
        return Exit.DONE
    linked = ", ".join(map(name, found.links)) or "no session"
    terminal.say(
        line(_HOOKS[found.hooks]), line("The next commit would link ", (linked, "bold"), ".")
    )
    for session in found.sessions:
        terminal.say("", *_described(session))
    if not found.sessions:
        terminal.say("No agent's work is pending.")
    if any("absent" in session.files.values() for session in found.sessions):
        terminal.say("", 'Work that is "not here" was stashed, discarded, moved or committed.')
    for lost in found.lost:
        what = f"Commit {lost.commit[:10]} holds lines of {name(lost.session)}, but is not linked."
        terminal.say("", line(what, " Run: ", (name(lost.command), "cyan")))
    for warning in found.warnings:
        terminal.note(line(("Warning: ", "yellow"), name(warning)))
    return Exit.DONE


def _described(session: SessionStatus) -> list[Text]:
    about = f" ({session.phase}): {_REASONS[session.reason]}"
    lines = [line("Session ", (name(session.session), "cyan"), about)]
    for path, place in session.files.items():
        label, colour = _PLACES[place]
        lines.append(line((f"  {label:12}", colour), name(path)))
    return lines
