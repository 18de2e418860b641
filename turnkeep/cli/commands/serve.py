"""`turnkeep serve`: the HTTP API and the web page, until a signal."""

from argparse import ArgumentParser, Namespace

from turnkeep.cli import options
from turnkeep.cli.connection import connect
from turnkeep.cli.exits import Exit
from turnkeep.cli.render.text import command, line
from turnkeep.cli.shutdown import stop_on_signal
from turnkeep.cli.terminal import Terminal


def configure(parser: ArgumentParser) -> None:
    options.add_port(parser, f"default: {options.PORT}; 0 takes a free one")
    parser.add_argument(
        "--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)"
    )
    options.add_origins(parser)
    options.add_app(parser)


async def run(args: Namespace, terminal: Terminal) -> Exit:
    from turnkeep.client import backend_of
    from turnkeep.server import JwtSettings, create_app
    from turnkeep.server.hosting import hosting
    from turnkeep.service import outbox

    jwt, port = JwtSettings.from_env(), options.PORT if args.port is None else args.port
    async with connect(args) as tk:
        await outbox.check_at_start(backend_of(tk))
        app = create_app(tk, jwt=jwt, origins=args.origins)
        provider = backend_of(tk).settings.oidc_issuer
        if not (jwt or provider) and not await tk.tokens.list():
            create = command(args.app, "token", "create", "NAME", "--role", "admin")
            terminal.note(line("Nobody can sign in yet. Make a token: ", create))
        with stop_on_signal() as stop:
            async with hosting(app, args.host, port) as url:
                takes = f"tokens and JWTs from {jwt.issuer}" if jwt else "tokens"
                takes += f", with single sign-on through {provider}" if provider else ""
                about = f": {url} serves app {tk.app}, and takes {takes}. Ctrl-C stops it."
                terminal.say(line(("Server ready", "bold green"), about))
                await stop.wait()
    terminal.note("Stopped.")
    return Exit.DONE
