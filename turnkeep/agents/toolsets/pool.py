"""A worker's open toolsets."""

import asyncio
import sys
from typing import Any

from pydantic_ai.exceptions import UserError
from pydantic_ai.toolsets import AbstractToolset

from turnkeep.agents.context import Context
from turnkeep.agents.tools import Tool
from turnkeep.agents.toolsets.connection import Connection
from turnkeep.agents.toolsets.tool import ExternalTool, run_context
from turnkeep.agents.toolsets.toolset import Toolset
from turnkeep.agents.user_code import contained
from turnkeep.core.errors import InvalidInput, Unavailable


class Pool:
    def __init__(self) -> None:
        # By identity, since toolsets need not be hashable. The app keeps them alive.
        self._toolsets: dict[int, Connection] = {}
        self._servers: dict[int, Any] = {}

    async def tools(self, toolset: Toolset, ctx: Context) -> list[Tool]:
        """The toolset's current tools. `Unavailable` is transient; `InvalidInput` is a bug."""
        connection = self._connection(toolset.toolset)
        live = await connection.ready()
        try:
            offered = await contained(live.get_tools(run_context()))
        except Unavailable:
            raise
        except UserError as error:
            raise InvalidInput(str(error)) from None
        except Exception as error:
            raise connection.unavailable(error) from None
        return [
            ExternalTool(name, live, offered[original], **options)
            for original, (name, options) in toolset._tool_options(list(offered)).items()
        ]

    def _connection(self, toolset: AbstractToolset[Any]) -> Connection:
        if id(toolset) not in self._toolsets:
            shared = toolset.visit_and_replace(self._shared)
            self._toolsets[id(toolset)] = Connection(shared, f"The {type(toolset).__name__}")
        return self._toolsets[id(toolset)]

    def _shared(self, leaf: AbstractToolset[Any]) -> AbstractToolset[Any]:
        # MCP is an optional dependency, so use it only if the user's code has imported it.
        mcp = sys.modules.get("pydantic_ai.mcp")
        if not (mcp and isinstance(leaf, mcp.MCPToolset)):
            return leaf
        from turnkeep.agents.toolsets.mcp_server import McpConnection

        server: McpConnection = self._servers.get(id(leaf)) or McpConnection(leaf)
        self._servers[id(leaf)] = server
        return server

    async def close(self) -> None:
        for connections in self._toolsets, self._servers:
            await asyncio.gather(*(each.close() for each in connections.values()))
