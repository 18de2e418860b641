"""A worker's open toolsets."""

import asyncio

from turnkeep.agents.context import Context
from turnkeep.agents.tools import Tool
from turnkeep.agents.toolsets.connections import Connections
from turnkeep.agents.toolsets.factory import key_of
from turnkeep.agents.toolsets.keyed_pool import KeyedPool
from turnkeep.agents.toolsets.keyed_tool import KeyedTool
from turnkeep.agents.toolsets.tool import ExternalTool
from turnkeep.agents.toolsets.toolset import Toolset, is_toolset


class Pool:
    """`most` bounds the connections of the toolsets that have a key."""

    def __init__(self, most: int) -> None:
        self._shared = Connections()
        self._keyed = KeyedPool(most)

    async def tools(self, toolset: Toolset, ctx: Context) -> list[Tool]:
        """The toolset's current tools. `Unavailable` is transient; `InvalidInput` is a bug."""
        if is_toolset(toolset.toolset):
            live, offered = await self._shared.list(toolset.toolset, ctx)
            return [
                ExternalTool(name, live, offered[original], **options)
                for original, (name, options) in toolset._tool_options(list(offered)).items()
            ]
        key = await key_of(toolset, ctx)
        async with self._keyed.use(toolset, key) as (_, (live, offered)):
            return [
                KeyedTool(name, live, offered[original], self._keyed, toolset, key, **options)
                for original, (name, options) in toolset._tool_options(list(offered)).items()
            ]

    async def close(self) -> None:
        await asyncio.gather(self._shared.close(), self._keyed.close())
