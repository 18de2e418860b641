"""`turnkeep token create`: a credential for the HTTP server."""

from argparse import ArgumentParser, Namespace

from turnkeep.cli import options
from turnkeep.cli.connection import connect
from turnkeep.cli.exits import Exit
from turnkeep.cli.render.escaping import name
from turnkeep.cli.terminal import Terminal
from turnkeep.core.errors import NotFound


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="who sends and decides with it")
    options.add_roles(
        parser, "viewer (the default), sender, approver, admin, end_user, or your own"
    )
    parser.add_argument("--prefix", default="", help="reach only sessions whose ids start so")
    parser.add_argument(
        "--agent",
        dest="agents",
        metavar="NAME",
        action="append",
        help="an agent that it may name in a send; repeatable (default: any)",
    )
    parser.add_argument(
        "--expires", metavar="TIME", type=options.duration, help="like 30d or 12h (default: never)"
    )
    options.add_app(parser)
    options.add_json(parser, "the token and its terms as JSON")


async def run(args: Namespace, terminal: Terminal) -> Exit:
    from turnkeep.client import backend_of

    async with connect(args) as tk:
        secret = await tk.tokens.create(
            args.name,
            roles=args.roles or ["viewer"],
            prefix=args.prefix,
            agents=args.agents,
            expires=args.expires,
        )
        token = await backend_of(tk).store.tokens.find(secret)
    if token is None:
        raise NotFound("The token was revoked as soon as it was made. Make another.")
    if args.json:
        terminal.json({**dict(token), "token": secret})
    else:
        terminal.say(secret)
        holder = name(f"{token.name} ({', '.join(token.roles)})")
        terminal.note(f"Token {token.id} for {holder} in app {tk.app}. It is shown only once.")
    return Exit.DONE
