"""The connections of some toolsets: all that have no key, or the one that was made for a key."""

import asyncio
import sys
from typing import Any

from pydantic_ai.exceptions import UserError
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool

from turnkeep.agents.context import Context
from turnkeep.agents.toolsets.connection import Connection, Key, hidden
from turnkeep.agents.toolsets.tool import run_context
from turnkeep.agents.user_code import contained
from turnkeep.core.errors import InvalidInput, Unavailable

Listing = tuple[AbstractToolset[Any], dict[str, ToolsetTool[Any]]]
"""An open toolset, and its tools by name."""


class Connections:
    def __init__(self, key: Key | None = None) -> None:
        self._key = key
        # By identity, since toolsets need not be hashable. The caller keeps them alive.
        self._toolsets: dict[int, Connection] = {}
        self._servers: dict[int, Any] = {}

    async def list(self, toolset: AbstractToolset[Any], ctx: Context) -> Listing:
        connection = self._connection(toolset)
        live = await connection.ready()
        try:
            return live, await contained(live.get_tools(run_context(ctx)))
        except Unavailable:
            raise
        except UserError as error:
            raise InvalidInput(hidden(str(error), self._key)) from None
        except Exception as error:
            raise connection.unavailable(error) from None

    def _connection(self, toolset: AbstractToolset[Any]) -> Connection:
        if id(toolset) not in self._toolsets:
            shared = toolset.visit_and_replace(self._shared)
            label = f"The {type(toolset).__name__}"
            self._toolsets[id(toolset)] = Connection(shared, label, self._key)
        return self._toolsets[id(toolset)]

    def _shared(self, leaf: AbstractToolset[Any]) -> AbstractToolset[Any]:
        # MCP is an optional dependency, so use it only if the user's code has imported it.
        mcp = sys.modules.get("pydantic_ai.mcp")
        if not (mcp and isinstance(leaf, mcp.MCPToolset)):
            return leaf
        from turnkeep.agents.toolsets.mcp_server import McpConnection

        server: McpConnection = self._servers.get(id(leaf)) or McpConnection(leaf, self._key)
        self._servers[id(leaf)] = server
        return server

    async def close(self) -> None:
        for connections in self._toolsets, self._servers:
            await asyncio.gather(*(each.close() for each in connections.values()))
