"""`turnkeep search`: `ps`, for the turns whose message or answer holds some text."""

from argparse import ArgumentParser

from turnkeep.cli.commands import ps

run = ps.run


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("text", metavar="TEXT", help="matched as it stands, in any case")
    ps.configure(parser)
