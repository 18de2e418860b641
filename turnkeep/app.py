"""The public `App`. It stands above the workers, since `dev` starts one."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from turnkeep.agents.app import AppDefinition

if TYPE_CHECKING:
    from turnkeep.client import Client


class App(AppDefinition):
    """The first agent takes new sessions; after that, the agent that ended the last turn does.

    Args:
        deps: a function that returns a context manager. Each worker enters it once, for `ctx.deps`.
        state: a pydantic model whose fields all have defaults, for each session's `ctx.state`.
        guards: they apply to every agent, before the agent's own.
    """

    @asynccontextmanager
    async def dev(self) -> AsyncIterator["Client"]:
        """A client, with a worker running, on the configured or the embedded servers."""
        # Imported here, so that defining an app does not load Temporal's SDK.
        from turnkeep.client import connect
        from turnkeep.workers import running

        async with connect(self.name) as client, running(self, client):
            yield client
