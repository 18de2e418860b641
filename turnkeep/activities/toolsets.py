"""Gives the tools that a toolset offers now."""

from typing import TYPE_CHECKING

from turnkeep.agents.context import Context
from turnkeep.agents.tools import Tool
from turnkeep.agents.toolsets.toolset import Toolset

if TYPE_CHECKING:
    from turnkeep.agents.toolsets.pool import Pool


class ToolsetLoader:
    """A worker has one. It imports and connects nothing until an agent with a toolset runs."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._pool: Pool | None = None

    async def tools(self, toolset: Toolset, ctx: Context) -> list[Tool]:
        """Raises `Unavailable` while a server is down, and `InvalidInput` if the tools do not fit."""
        from turnkeep.agents.toolsets.pool import Pool

        self._pool = self._pool or Pool(self._most)
        return await self._pool.tools(toolset, ctx)

    async def close(self) -> None:
        if self._pool:
            await self._pool.close()
