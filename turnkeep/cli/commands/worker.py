"""`turnkeep worker`: runs an app until a signal, then drains it."""

import asyncio
import os
import signal
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from turnkeep.cli import options
from turnkeep.cli.connecting import connect
from turnkeep.cli.exits import Exit
from turnkeep.cli.loading import load_app
from turnkeep.cli.render.text import line
from turnkeep.cli.terminal import Terminal

if TYPE_CHECKING:
    from turnkeep.client import Client

_STOP_SIGNALS = signal.SIGINT, signal.SIGTERM


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "source", metavar="APP", help="a file or module that holds an App; add :name to pick one"
    )
    options.add_app(parser)


def prepare(args: Namespace) -> None:
    # Outside the event loop, where a module may do all that a script can.
    args.loaded = load_app(args.source)
    args.app = args.loaded.name if args.app is None else args.app


async def run(args: Namespace, terminal: Terminal) -> Exit:
    return await work(args, terminal, lambda _: None)


async def work(args: Namespace, terminal: Terminal, announce: Callable[["Client"], None]) -> Exit:
    from turnkeep.workers import running

    async with connect(args) as tk:
        with _stop_on_signal() as stop:
            async with running(args.loaded, tk):
                announce(tk)
                about = f": app {tk.app}, agents {', '.join(args.loaded.agents)}. Ctrl-C stops it."
                terminal.say(line(("Worker ready", "bold green"), about))
                await stop.wait()
                terminal.note("Draining: running steps may finish. Ctrl-C again stops at once.")
    terminal.note("Stopped. Open turns go on when a worker is up.")
    return Exit.DONE


@contextmanager
def _stop_on_signal() -> Iterator[asyncio.Event]:
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    told = False

    def handle(number: int, _: object) -> None:
        nonlocal told
        if told:
            # No worse than a crash, which turns outlive; and a tool's thread cannot hold it up.
            os._exit(128 + number)
        told = True
        loop.call_soon_threadsafe(stop.set)

    before = {number: signal.signal(number, handle) for number in _STOP_SIGNALS}
    try:
        yield stop
    finally:
        if not told:
            for number, handler in before.items():
                signal.signal(number, handler)
