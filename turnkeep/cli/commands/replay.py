"""`turnkeep replay`: a recorded conversation, played through the engine."""

import json
from argparse import ArgumentParser, Namespace

from rich.text import Text

from turnkeep.cli import options
from turnkeep.cli.commands.importing import add_format
from turnkeep.cli.connection import connect
from turnkeep.cli.exits import Exit
from turnkeep.cli.render.text import command, counted, gist, line, short, status
from turnkeep.cli.terminal import Terminal
from turnkeep.core.asks.models import Ask
from turnkeep.core.turn.state import TurnState
from turnkeep.transcripts import read_file


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a conversation in any format of `import`")
    parser.add_argument("--session", metavar="ID", help="an empty session (default: a new one)")
    parser.add_argument(
        "--approve",
        metavar="TOOL",
        action="append",
        default=[],
        help="gate this tool and approve its calls; takes patterns like 'update_*'; repeatable",
    )
    add_format(parser)
    options.add_app(parser)
    options.add_json(parser)


async def run(args: Namespace, terminal: Terminal) -> Exit:
    transcript = read_file(args.file, args.format)
    from turnkeep.testing.replay import replay  # loads pydantic-ai

    def show(progress: TurnState | Ask) -> None:
        if not args.json:
            terminal.say(_described(progress))

    async with connect(args) as tk:
        done = await replay(
            tk, transcript, session=args.session, approve=args.approve, on_progress=show
        )
    if args.json:
        terminal.json(done)
    else:
        for warning in done.warnings:
            terminal.note(line(("Warning: ", "yellow"), warning))
        counts = {"turn": len(done.turns), "tool call": done.calls, "approval": done.approvals}
        summary = ", ".join(counted(number, noun) for noun, number in counts.items())
        terminal.say(line("Replayed ", summary, " into session ", (done.session, "bold"), "."))
        terminal.note(line("Read it with: ", command(args.app, "export", done.session)))
    if not done.completed:
        terminal.error(f"The replay stopped at turn {done.turns[-1].id}. {done.turns[-1].error}")
    return Exit.DONE if done.completed else Exit.FAILED


def _described(progress: TurnState | Ask) -> Text:
    if isinstance(progress, Ask):
        args = gist(json.dumps(progress.args, ensure_ascii=False), 50)
        return line(
            (short(progress.turn), "dim"), ("  approved   ", "yellow"), f"{progress.tool} {args}"
        )
    steps = f"  ({counted(progress.steps, 'step')})"
    message = gist(progress.text or "", 60)
    return line(
        (short(progress.id), "dim"), "  ", status(progress.status), "  ", message, (steps, "dim")
    )
