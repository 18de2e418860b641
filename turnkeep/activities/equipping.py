"""Gives an agent the tools that its toolsets offer now."""

import copy
from typing import TYPE_CHECKING

from turnkeep.agents.app import App

if TYPE_CHECKING:
    from turnkeep.agents.outside.pool import Pool


class Equipment:
    """One worker's. It loads and opens nothing until an agent with a toolset needs it."""

    def __init__(self) -> None:
        self._pool: Pool | None = None

    async def equip(self, app: App, name: str) -> App:
        """`app`, in which the agent `name` has all its tools, each with a live connection.

        Raises `Unavailable` while a server is down, and `InvalidInput` if the tools do not fit.
        """
        agent = app.agents.get(name)
        if not (agent and agent.toolsets):
            return app
        from turnkeep.agents.outside.pool import Pool

        pool = self._pool = self._pool or Pool()
        tools = [tool for toolset in agent.toolsets for tool in await pool.tools(toolset)]
        equipped = copy.copy(app)
        equipped.agents = {**app.agents, name: agent._with_tools(tools)}
        return equipped

    async def close(self) -> None:
        if self._pool:
            await self._pool.close()
