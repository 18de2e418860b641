"""The public `App`. It stands above the workers, since `dev` starts one."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from turnkeep.agents.app import AppDefinition

if TYPE_CHECKING:
    from turnkeep.client import Client


class App(AppDefinition):
    """The agents and flows that a worker runs, with what they share.

    A new session starts with the first agent. Each later turn starts with the agent that ended the
    previous one.

    Args:
        name: the app's name, by which clients reach it. By default `TURNKEEP_APP`, or "default".
        deps: a function that returns a context manager. Each worker enters it once, for `ctx.deps`.
        state: a pydantic model whose fields all have defaults, for each session's `ctx.state`.
        guards: checks that apply to every agent. They run before the agent's own guards.
    """

    @asynccontextmanager
    async def dev(self) -> AsyncIterator["Client"]:
        """Run a worker in this process, and yield a client. Use it with `async with`.

        It uses the configured Temporal and Redis servers, or else starts embedded ones.
        """
        # Imported here, so that defining an app does not load Temporal's SDK.
        from turnkeep.client import connect
        from turnkeep.workers import running

        async with connect(self.name) as client, running(self, client):
            yield client
