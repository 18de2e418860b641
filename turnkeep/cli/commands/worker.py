"""`turnkeep worker`: runs an app until a signal, then drains it."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, nullcontext
from dataclasses import fields
from functools import partial
from typing import TYPE_CHECKING

from turnkeep.cli import options
from turnkeep.cli.app_loader import load_app, with_location
from turnkeep.cli.connection import connect
from turnkeep.cli.exits import Exit
from turnkeep.cli.render.text import line
from turnkeep.cli.shutdown import stop_on_signal
from turnkeep.cli.terminal import Terminal
from turnkeep.core.errors import InvalidInput, TurnkeepError, first_of

if TYPE_CHECKING:
    from turnkeep.app import App
    from turnkeep.client import Client
    from turnkeep.workers import Tuning

Companion = Callable[["Client"], AbstractAsyncContextManager[None]]
"""A context that stays open for as long as the worker runs."""
Runner = Callable[["App", "Client", "Tuning"], AbstractAsyncContextManager[None]]

_MAY_BE_ZERO = ("drain", "model_wait", "cache_bytes", "cached_turns", "always_renew")


def configure(parser: ArgumentParser) -> None:
    add_source(parser)
    parser.add_argument(
        "--task-queue", metavar="NAME", help="run only the tools that are sent to this queue"
    )


def add_source(parser: ArgumentParser) -> None:
    parser.add_argument(
        "source", metavar="APP", help="a file or module that holds an App; add :name to pick one"
    )
    options.add_app(parser)
    parser.add_argument(
        "--tuning",
        metavar="NAME=VALUE",
        action="append",
        default=[],
        help="set a field of Tuning, such as model_wait=60; repeatable",
    )


def prepare(args: Namespace) -> None:
    args.tuning = _tuning(args.tuning)
    # Import outside the event loop, so that the app's module may call `asyncio.run`.
    args.loaded = load_app(args.source)
    args.app = args.loaded.name if args.app is None else args.app


def _tuning(pairs: list[str]) -> "Tuning":
    from pydantic import TypeAdapter, ValidationError

    from turnkeep.core.wire import explain
    from turnkeep.workers import Tuning

    given = {name.replace("-", "_"): value for name, _, value in (p.partition("=") for p in pairs)}
    names = [field.name for field in fields(Tuning)]
    if unknown := given.keys() - names:
        raise InvalidInput(f"--tuning has no {min(unknown)!r}. Use one of: {', '.join(names)}.")
    try:
        tuning = TypeAdapter(Tuning).validate_python(given)
    except ValidationError as error:
        raise InvalidInput(f"--tuning {explain(error)}.") from None
    for name in given:
        value = getattr(tuning, name)
        if not 0 <= value < 3e9 or (value == 0 and name not in _MAY_BE_ZERO):
            raise InvalidInput(f"--tuning {name} is {given[name]}; give a positive number.")
    return tuning


async def run(args: Namespace, terminal: Terminal) -> Exit:
    return await work(args, terminal, lambda _: nullcontext(), task_queue=args.task_queue)


async def work(
    args: Namespace,
    terminal: Terminal,
    companion: Companion,
    runner: Runner | None = None,
    task_queue: str | None = None,
) -> Exit:
    from turnkeep.workers import running

    runner = runner or partial(running, task_queue=task_queue)
    async with connect(args) as tk:
        with stop_on_signal() as stop:
            async with AsyncExitStack() as stack:
                await _start(stack, runner(args.loaded, tk, args.tuning))
                await stack.enter_async_context(companion(tk))
                serves = f"agents {', '.join(args.loaded.agents)}"
                if task_queue not in (None, tk.app):
                    serves = f"tools sent to {task_queue}"
                about = f": app {tk.app}, {serves}. Ctrl-C stops it."
                terminal.say(line(("Worker ready", "bold green"), about))
                await stop.wait()
                terminal.note("Draining: running steps may finish. Ctrl-C again stops at once.")
    terminal.note("Stopped. Open turns go on when a worker is up.")
    return Exit.DONE


async def _start(stack: AsyncExitStack, worker: AbstractAsyncContextManager[None]) -> None:
    """Starting runs the app's `deps`, whose error is shown with the user's own line."""
    try:
        await stack.enter_async_context(worker)
    except Exception as raised:
        error = first_of(raised)
        if (located := with_location(error)) == str(error):
            raise
        raise TurnkeepError(f"The worker cannot start.\n{located}") from raised
