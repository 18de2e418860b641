"""`turnkeep import`: a conversation from a file, as a new session."""

import sys
from argparse import ArgumentParser, Namespace

from turnkeep.cli import options
from turnkeep.cli.connection import connect
from turnkeep.cli.exits import Exit
from turnkeep.cli.render.text import counted, line
from turnkeep.cli.terminal import Terminal
from turnkeep.transcripts import READABLE, read_file, read_messages
from turnkeep.transcripts.documents import MAX_FILE_BYTES


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="JSON or JSON Lines; - is stdin")
    parser.add_argument("--session", metavar="ID", required=True, help="an empty session")
    add_format(parser)
    options.add_app(parser)
    options.add_json(parser)
    parser.set_defaults(piped=None)


def add_format(parser: ArgumentParser) -> None:
    about = f"{', '.join(READABLE)} (default: detected)"
    options.suggest(parser.add_argument("--format", help=about), READABLE)


def prepare(args: Namespace) -> None:
    # Read bytes, as the parser detects the encoding. Read before the event loop, so Ctrl-C works.
    if args.file == "-":
        args.piped = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)


async def run(args: Namespace, terminal: Terminal) -> Exit:
    if args.piped is None:
        transcript = read_file(args.file, args.format)
    else:
        transcript = read_messages(args.piped, args.format)
    async with connect(args) as tk:
        loaded = await tk.session(args.session).load(transcript)
    if args.json:
        terminal.json(loaded)
        return Exit.DONE
    for warning in loaded.warnings:
        terminal.note(line(("Warning: ", "yellow"), warning))
    what = f"{counted(loaded.messages, 'message')} ({loaded.format})"
    terminal.say(line("Imported ", what, " into session ", (loaded.session, "bold"), "."))
    return Exit.DONE
