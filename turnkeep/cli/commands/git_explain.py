"""`turnkeep git explain`: the sessions behind a commit or a line."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterable

from rich.text import Text

from turnkeep.cli import options
from turnkeep.cli.exits import Exit
from turnkeep.cli.pager import page
from turnkeep.cli.render.escaping import json_text, name
from turnkeep.cli.render.text import command, counted, fields, gist, line, status
from turnkeep.cli.terminal import Terminal
from turnkeep.git.checkpoints.explanations import Session, Step, explain
from turnkeep.git.repo import Repo

_MOST_PROMPTS, _MOST_FILES, _MOST_KINDS = 3, 5, 4
_TOKENS = {
    "input_tokens": "in",
    "cache_creation_tokens": "written to cache",
    "cache_read_tokens": "read from cache",
    "output_tokens": "out",
}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "commit", metavar="COMMIT", nargs="?", default="HEAD", help="or FILE:LINE (default: HEAD)"
    )
    parser.add_argument(
        "--full", action="store_true", help="show every prompt, step and approval, as a pipe gets"
    )
    options.add_json(parser)


async def run(args: Namespace, terminal: Terminal) -> Exit:
    repo = Repo.find()
    found = explain(repo, args.commit)
    if args.json:
        terminal.json(found)
        return Exit.DONE
    shown = [line((found.commit[:10], "yellow"), " ", (name(found.subject), "bold"))]
    if found.agent_lines is not None and found.changed_lines:
        changed = counted(found.changed_lines, "changed line")
        share = found.agent_lines / found.changed_lines
        shown.append(line(f"The agent wrote {found.agent_lines:,} of {changed} ({share:.0%})."))
    whole = args.full or not terminal.out.file.isatty()
    width = max(terminal.out.width - len("Checkpoint  "), 20)
    for session in found.sessions:
        shown += [line(), _described(session) if whole else _summarised(session, width)]
    if not whole:
        shown += [
            line(),
            line("Every step: ", command(None, "git", "explain", "--full", found.commit[:10])),
        ]
    page(terminal, repo.maybe("var", "GIT_PAGER"), *shown)
    for warning in found.warnings:
        terminal.note(line(("Warning: ", "yellow"), warning))
    return Exit.DONE


def _summarised(session: Session, width: int) -> Text:
    tools = [step.tool for step in session.steps if step.kind == "tool"]
    replies = [step.text for step in session.steps if step.kind == "model" and step.text]
    prompts = [gist(prompt, width) for prompt in session.prompts]
    return fields(
        ("Session", line((name(session.session), "cyan"))),
        ("Checkpoint", session.checkpoint),
        ("Prompt", "\n".join(_first(prompts, _MOST_PROMPTS))),
        ("Last reply", gist(replies[-1], width) if replies else None),
        ("Calls", _tally(tools)),
        ("Approvals", _tally(str(each.get("verdict")) for each in session.approvals)),
        ("Files", "\n".join(_first([name(path) for path in session.files], _MOST_FILES))),
        ("Tokens", _tokens(session)),
    )


def _first(items: list[str], most: int) -> list[str]:
    return items if len(items) <= most + 1 else [*items[:most], f"and {len(items) - most:,} more"]


def _tally(words: Iterable[str]) -> str:
    counts = [f"{n:,} {name(word)}" for word, n in Counter(words).most_common()]
    return ", ".join(_first(counts, _MOST_KINDS))


def _tokens(session: Session) -> str:
    return ", ".join(
        f"{n:,} {label}" for key, label in _TOKENS.items() if (n := session.tokens.get(key))
    )


def _described(session: Session) -> Text:
    return fields(
        ("Session", line((name(session.session), "cyan"))),
        ("Checkpoint", session.checkpoint),
        *(("Prompt", prompt) for prompt in session.prompts),
        ("Steps", Text("\n").join(map(_step, session.steps))),
        ("Approvals", "\n".join(map(_approval, session.approvals))),
        ("Files", "\n".join(map(name, session.files))),
        ("Tokens", _tokens(session)),
    )


def _step(step: Step) -> Text:
    if step.kind != "tool":
        return line((step.kind, "dim"), " ", gist(step.text))
    return line((name(step.tool), "bold"), f" {name(gist(step.args))} ", status(name(step.status)))


def _approval(approval: dict[str, object]) -> str:
    who = f" by {approval['by']}" if approval.get("by") else ""
    return name(
        f"{approval.get('verdict')}{who}: {approval.get('tool')} {json_text(approval.get('args'))}"
    )
