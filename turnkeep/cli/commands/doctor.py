"""`turnkeep doctor`: checks the servers, the workers and the open turns."""

from argparse import ArgumentParser, Namespace

from turnkeep.cli import options
from turnkeep.cli.exits import Exit
from turnkeep.cli.render.text import line
from turnkeep.cli.terminal import Terminal
from turnkeep.settings import Settings

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "bold red"}


def configure(parser: ArgumentParser) -> None:
    options.add_app(parser)
    options.add_json(parser, "an array of findings")


async def run(args: Namespace, terminal: Terminal) -> Exit:
    from turnkeep.client import health  # slow, and not needed for the command's help

    findings = await health.check(Settings.from_env(args.app))
    if args.json:
        terminal.json(findings)
    else:
        for found in findings:
            status = f"{found.status:9}", _COLOURS[found.status]
            terminal.say(line(status, (f"{found.check:12}", "bold"), found.detail))
    return Exit.FAILED if any(found.status == "failed" for found in findings) else Exit.DONE
