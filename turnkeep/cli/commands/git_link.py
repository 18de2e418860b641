"""`turnkeep git link`: links a commit to a session, without rewriting the commit."""

from argparse import ArgumentParser, Namespace

from turnkeep.cli import options
from turnkeep.cli.exits import Exit
from turnkeep.cli.render.escaping import name
from turnkeep.cli.render.text import line
from turnkeep.cli.terminal import Terminal
from turnkeep.git.mending import link
from turnkeep.git.repo import Repo


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("commit", metavar="COMMIT", help="the commit that holds the session's work")
    parser.add_argument(
        "--session", metavar="ID", required=True, help="a session that worked in this clone"
    )
    options.add_app(parser)
    options.add_json(parser)


async def run(args: Namespace, terminal: Terminal) -> Exit:
    found = link(Repo.find(), args.commit, args.session, args.app)
    if args.json:
        terminal.json(found)
        return Exit.DONE
    what = f"Commit {found.commit[:10]} is {'now' if found.new else 'already'} linked to session "
    terminal.say(line(what, (name(found.session), "bold"), f", as checkpoint {found.checkpoint}."))
    if found.new and not found.files:
        terminal.note(
            "None of the session's recorded lines are in it, so the agent's share is unknown. "
            f"To take the link back: turnkeep git forget {found.checkpoint}"
        )
    return Exit.DONE
