"""The connection to an MCP server. Detects drops, and tells a tool's error from a lost result."""

import asyncio
import copy
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from fastmcp.client.transports import ClientTransport, StdioTransport
from fastmcp.client.transports.config import MCPConfigTransport
from fastmcp.exceptions import ToolError as ServerToolError
from jsonschema import SchemaError
from mcp import ClientSession
from mcp.shared.exceptions import MCPError
from mcp_types import INVALID_PARAMS, METHOD_NOT_FOUND, CallToolResult
from pydantic_ai import RunContext
from pydantic_ai.exceptions import ApprovalRequired, ModelRetry, ToolFailed
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool

from turnkeep.agents.tools import ReportedFailure
from turnkeep.agents.toolsets.connection import Connection, Key, hidden
from turnkeep.agents.toolsets.tool import NotConnected
from turnkeep.core.errors import OutcomeUnknown, ToolError, Unavailable

_PROBE_SECONDS = 30.0
# A server that is busy with a call may answer nothing else, so it is asked seldom and briefly.
_BUSY_LIST_SECONDS = 30.0
_BUSY_PROBE_SECONDS = 2.0
# JSON-RPC's own codes. The client also reports timeouts, drops and a proxy's errors with them.
_RESERVED = range(-32768, -31999)


class McpConnection(Connection, AbstractToolset[Any]):
    """Stands in for an `MCPToolset` inside its wrappers, so that they all share one connection."""

    def __init__(self, toolset: MCPToolset[Any], key: Key | None = None) -> None:
        # The label avoids the toolset's repr, whose arguments or URL may hold a secret.
        name = toolset.id or Path(getattr(toolset.client.transport, "command", "")).name
        label = f"The MCP server {hidden(name, key)}".rstrip()
        super().__init__(_unshared(toolset) if key else toolset, label, key)
        self._calls_in_flight = 0
        self._needs_probe = False
        self._probed_at = 0.0
        self._fresh_tools: dict[str, ToolsetTool[Any]] | None = None

    @property
    def id(self) -> str | None:
        return self._toolset.id

    @property
    def label(self) -> str:
        return self._label

    async def _prepare(self, live: AbstractToolset[Any]) -> AbstractToolset[Any]:
        # A toolset that was given its tools connects only on first use.
        server = cast(MCPToolset[Any], live)
        await server.list_tools()
        _pass_over_unreadable_output_schemas(server.client.session)
        return live

    async def _release(self, live: AbstractToolset[Any]) -> None:
        server = cast(MCPToolset[Any], live)
        if not server.is_running:
            # A stdio transport keeps its process otherwise.
            await server.client.close()  # type: ignore[no-untyped-call]

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        """List the tools, and probe the connection: one that dropped while idle gives no sign."""
        failure: Exception = ConnectionError()
        for _ in range(2):
            live, closing = cast(MCPToolset[Any], await self.ready()), self._closing
            try:
                async with asyncio.timeout(_PROBE_SECONDS):
                    if self._needs_probe or not self._calls_in_flight:
                        await self._probe(live, ctx)
                    elif time.monotonic() - self._probed_at >= _BUSY_LIST_SECONDS:
                        with suppress(Exception):
                            await asyncio.wait_for(self._probe(live, ctx), _BUSY_PROBE_SECONDS)
                    if self._fresh_tools is not None:
                        return self._fresh_tools
                    return await live.get_tools(ctx)
            except Exception as error:
                failure = error
                if self._key:
                    break  # Its pool closes it, once no call is in flight.
                closing.set()
        raise self.unavailable(failure)

    async def _probe(self, live: MCPToolset[Any], ctx: RunContext[Any]) -> None:
        self._probed_at = time.monotonic()
        listed = await live.client.list_tools(cache_mode="refresh")
        # A redeployed HTTP server sends no notice of its new tools, and the toolset's cache has no
        # public way to be emptied. So a cache that proves stale is turned off.
        if live.cache_tools and listed != await live.list_tools():
            live.cache_tools = False
        if not live.cache_tools:
            self._fresh_tools = await live.get_tools(ctx)
        self._needs_probe = False

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        try:
            live = await self.ready()
        except Unavailable:
            raise NotConnected(f"{self._label} is not available, so nothing was called.") from None
        self._calls_in_flight += 1
        try:
            return await live.call_tool(name, tool_args, ctx, tool)
        except (ApprovalRequired, ToolError):
            raise
        except Exception as error:
            if _was_refused(error):
                raise ToolError(str(error)) from None
            if _is_server_error(error):
                raise ReportedFailure(str(error)) from None
            self._needs_probe = True
            why = self._reason(error.__cause__ or error)
            raise OutcomeUnknown(f"{self._label} gave no result ({why}).") from None
        finally:
            self._calls_in_flight -= 1


def _unshared(toolset: MCPToolset[Any]) -> MCPToolset[Any]:
    """A closed copy. The toolset, its client or its transport may be another key's as well."""
    own = copy.copy(toolset)
    # pydantic-ai has no public way to copy one. These are what entering it sets.
    vars(own).pop("_enter_lock", None)
    vars(own).update(_running_count=0, _exit_stack=None, _cached_tools=None)
    own.client = toolset.client.new()
    own.client.transport = _unshared_transport(toolset.client.transport)
    return own


def _unshared_transport(given: ClientTransport) -> ClientTransport:
    if isinstance(given, MCPConfigTransport):
        return MCPConfigTransport(given.config, given.name_as_prefix)
    own = copy.copy(given)
    if isinstance(own, StdioTransport):
        # It holds its process.
        options = own.command, own.args, own.env, own.cwd, own.keep_alive, own.log_file
        StdioTransport.__init__(own, *options)
    return own


def _pass_over_unreadable_output_schemas(session: ClientSession) -> None:
    """The client throws a result away if Python cannot read a pattern in its schema."""
    validate = session.validate_tool_result

    async def validate_if_readable(name: str, result: CallToolResult) -> None:
        try:
            await validate(name, result)
        except RuntimeError as error:
            if not isinstance(error.__cause__, SchemaError):
                raise

    session.validate_tool_result = validate_if_readable  # type: ignore[method-assign]


def _was_refused(error: BaseException) -> bool:
    """Whether the server said that it never called the tool."""
    sent = error.__cause__ if isinstance(error, ModelRetry | ToolFailed) else error
    return isinstance(sent, MCPError) and sent.code in (INVALID_PARAMS, METHOD_NOT_FOUND)


def _is_server_error(error: BaseException) -> bool:
    """Whether the server sent this error. A drop is a `ModelRetry` too, so check the cause."""
    if isinstance(error, BaseExceptionGroup):
        return all(map(_is_server_error, error.exceptions))
    if isinstance(error, MCPError):
        return error.code in (INVALID_PARAMS, METHOD_NOT_FOUND) or error.code not in _RESERVED
    if isinstance(error, ModelRetry | ToolFailed):
        return error.__cause__ is None or _is_server_error(error.__cause__)
    return isinstance(error, ServerToolError)
