"""`turnkeep dev`: a worker and the web page, with where the servers are and what to try next."""

from argparse import ArgumentParser, Namespace
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING

from turnkeep.cli import options
from turnkeep.cli.commands import worker
from turnkeep.cli.commands.worker import prepare
from turnkeep.cli.exits import Exit
from turnkeep.cli.render.text import command, fields, line
from turnkeep.cli.terminal import Terminal
from turnkeep.core.errors import NotFound, Unavailable
from turnkeep.embedded.project import git_risk

if TYPE_CHECKING:
    from turnkeep.client import Client

__all__ = ["configure", "prepare", "run"]

# A process that is killed cannot revoke its token.
_TOKEN_LIFE = timedelta(days=7)


def configure(parser: ArgumentParser) -> None:
    worker.add_source(parser)
    options.add_port(parser, f"default: {options.PORT}, or a free one if that is taken")
    options.add_origins(parser)
    parser.add_argument(
        "--no-reload", action="store_true", help="do not reload the app when its files change"
    )


async def run(args: Namespace, terminal: Terminal) -> Exit:
    from turnkeep.client import backend_of  # slow, and not needed for the help

    @asynccontextmanager
    async def companion(tk: "Client") -> AsyncIterator[None]:
        servers, settings = tk.addresses, backend_of(tk).settings
        risk = git_risk(settings.home) if servers else None
        async with _page(tk, args.port, args.origins) as url, _token(tk) as secret:
            terminal.say(
                fields(
                    ("Sign in", line((f"{url}/#token={secret}", "cyan"))),
                    ("Temporal", servers.temporal if servers else settings.temporal_address),
                    ("Temporal UI", servers.ui if servers else None),
                    # A configured URL may hold a password.
                    ("Redis", servers.redis_url if servers else "as in TURNKEEP_REDIS_URL"),
                    ("Data", str(settings.home.resolve()) if servers else None),
                    ("Warning", risk and line((risk, "yellow"))),
                    ("Try", line(command(args.app, "chat", "my-session"), "  from this folder")),
                )
            )
            yield

    from turnkeep.cli.reloader import reloading  # slow, and not needed for the help

    runner = None if args.no_reload else partial(reloading, args.source, terminal)
    return await worker.work(args, terminal, companion, runner)


@asynccontextmanager
async def _page(
    tk: "Client", port: int | None, origins: list[str] | None = None
) -> AsyncIterator[str]:
    from turnkeep.server import JwtSettings, create_app
    from turnkeep.server.hosting import hosting

    app = create_app(tk, jwt=JwtSettings.from_env(), origins=origins)
    async with AsyncExitStack() as stack:
        try:
            first = options.PORT if port is None else port
            url = await stack.enter_async_context(hosting(app, port=first))
        except Unavailable:
            if port is not None:
                raise
            url = await stack.enter_async_context(hosting(app))
        yield url


@asynccontextmanager
async def _token(tk: "Client") -> AsyncIterator[str]:
    secret = await tk.tokens.create(options.os_user(), roles=["admin"], expires=_TOKEN_LIFE)
    try:
        yield secret
    finally:
        with suppress(NotFound, Unavailable):
            await tk.tokens.revoke(secret)
