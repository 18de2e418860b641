"""A tool of a toolset with a key. Its connection may be closed between its listing and its run."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, Unpack

from pydantic_ai.toolsets import AbstractToolset, ToolsetTool

from turnkeep.agents.context import Context
from turnkeep.agents.tools import Options
from turnkeep.agents.toolsets.connection import Key
from turnkeep.agents.toolsets.keyed_pool import Entry, KeyedPool
from turnkeep.agents.toolsets.tool import ExternalTool, NotConnected
from turnkeep.agents.toolsets.toolset import Toolset
from turnkeep.core.asks.models import ValidatedArgs
from turnkeep.core.errors import InvalidInput, OutcomeUnknown, Unavailable

_Found = tuple[Entry, AbstractToolset[Any], ToolsetTool[Any]]


class KeyedTool(ExternalTool):
    """It always runs under the key that it was listed under, whatever the run's context says."""

    def __init__(
        self,
        name: str,
        toolset: AbstractToolset[Any],
        tool: ToolsetTool[Any],
        pool: KeyedPool,
        source: Toolset,
        key: Key,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(name, toolset, tool, **options)
        self.connection = key.digest
        self._pool, self._source, self._key = pool, source, key
        self._held: _Found | None = None

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        async with self._find(patient=False) as found:
            self._held = found
            try:
                yield
            finally:
                self._held = None

    @asynccontextmanager
    async def _find(self, *, patient: bool) -> AsyncIterator[_Found]:
        listed = self._tool.tool_def
        async with self._pool.use(self._source, self._key, patient=patient) as (entry, listing):
            live, offered = listing
            tool = offered.get(listed.name)
            # The call was validated, and found to need approval or not, by the listed definition.
            if not tool or (tool.tool_def.kind, tool.tool_def.parameters_json_schema) != (
                listed.kind,
                listed.parameters_json_schema,
            ):
                raise Unavailable(f"The toolset no longer has {self.name} as it was.")
            yield entry, live, tool

    async def run(self, ctx: Context, validated: ValidatedArgs) -> Any:
        async with AsyncExitStack() as using:
            try:
                found = self._held or await using.enter_async_context(self._find(patient=True))
            except (Unavailable, InvalidInput) as error:
                raise NotConnected(f"{self.name} was not called. {error}") from None
            entry, live, tool = found
            try:
                return await self._call(live, tool, ctx, validated)
            except (NotConnected, OutcomeUnknown, ConnectionError):
                entry.has_failed = True
                raise
