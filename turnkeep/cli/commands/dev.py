"""`turnkeep dev`: a worker that also says where its servers are, and what to try next."""

from argparse import Namespace
from typing import TYPE_CHECKING

from turnkeep.cli.commands.worker import configure, prepare, work
from turnkeep.cli.exits import Exit
from turnkeep.cli.render.text import command, fields, line
from turnkeep.cli.terminal import Terminal
from turnkeep.settings import Settings

if TYPE_CHECKING:
    from turnkeep.client import Client

__all__ = ["configure", "prepare", "run"]


async def run(args: Namespace, terminal: Terminal) -> Exit:
    settings = Settings.from_env(args.app)

    def announce(tk: "Client") -> None:
        servers = tk.addresses
        terminal.say(
            fields(
                ("Temporal", servers.temporal if servers else settings.temporal_address),
                ("Temporal UI", servers.ui if servers else None),
                # A configured URL may hold a password.
                ("Redis", servers.redis_url if servers else "as in TURNKEEP_REDIS_URL"),
                ("Data", str(settings.home.resolve()) if servers else None),
                ("Try", line(command(args.app, "chat", "my-session"), "  from this folder")),
            )
        )

    return await work(args, terminal, announce)
