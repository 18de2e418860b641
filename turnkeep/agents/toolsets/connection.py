"""Keeps a toolset open. One task enters and exits it, as anyio's cancel scopes require."""

import asyncio
import contextvars
import logging
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.toolsets import AbstractToolset

from turnkeep.agents.context import Context
from turnkeep.agents.toolsets.tool import run_context
from turnkeep.agents.user_code import contained
from turnkeep.core.errors import Unavailable, first_of
from turnkeep.core.text import clip, storable

log = logging.getLogger("turnkeep")

_CLOSE_SECONDS = 10.0
# Any part of a server's URL but the host may hold an API key, so errors show only the host.
_URL = re.compile(r"(https?://)(?:[^/\s]*@)?([^/?#\s'\"]*)[^\s'\"]*")


@dataclass(frozen=True)
class Key:
    """Whose connection it is. Only `digest` may be stored or logged."""

    digest: str
    words: Collection[str] = field(repr=False)
    """The key's parts as text, to keep them out of errors."""
    ctx: Context = field(repr=False)
    """A context that gave this key."""


def hidden(text: str, key: Key | None) -> str:
    for word in sorted(filter(None, key.words if key else ()), key=len, reverse=True):
        # A short one would garble the words that happen to contain it.
        pattern = re.escape(word) if len(word) >= 8 else rf"(?<![^\W_]){re.escape(word)}(?![^\W_])"
        text = re.sub(pattern, "[key]", text)
    return text


def reason(error: BaseException, key: Key | None = None) -> str:
    error = first_of(error)
    message = hidden(_URL.sub(r"\1\2", str(error)), key)
    return storable(clip(f"{type(error).__name__}: {message}".rstrip(": ."), 300))


class Connection:
    """One with a `key` is never opened twice: its pool makes another, with fresh credentials."""

    def __init__(self, toolset: AbstractToolset[Any], label: str, key: Key | None = None) -> None:
        self._key = key
        self._toolset = toolset
        self._label = label
        self._owner: asyncio.Task[None] | None = None
        self._opened: asyncio.Future[AbstractToolset[Any] | Exception] | None = None
        self._closing = asyncio.Event()
        self._failure: Exception = ConnectionError("it was closed")

    async def ready(self) -> AbstractToolset[Any]:
        """Return the open toolset, or raise `Unavailable`. Concurrent callers share one attempt."""
        if self._key and self._owner and (self._owner.done() or self._closing.is_set()):
            raise self.unavailable(self._failure)
        if self._owner and self._closing.is_set():
            await asyncio.wait([self._owner])
        if not (self._owner and self._opened) or self._owner.done():
            self._opened = asyncio.get_running_loop().create_future()
            self._closing = asyncio.Event()
            # The task outlives the turn that starts it, so it must not inherit that turn's context.
            self._owner = asyncio.create_task(
                self._keep_open(self._opened, self._closing), context=contextvars.Context()
            )
        opened = await asyncio.shield(self._opened)
        if isinstance(opened, Exception):
            raise self.unavailable(opened)
        return opened

    def unavailable(self, error: BaseException) -> Unavailable:
        return Unavailable(
            f"{self._label} is not available ({self._reason(error)}). The turn goes on when it is."
        )

    def _reason(self, error: BaseException) -> str:
        return reason(error, self._key)

    def _run_context(self) -> RunContext[Any]:
        """A connection that all turns share must not be opened as one of them."""
        return run_context(self._key.ctx if self._key else None)

    async def _keep_open(
        self, opened: asyncio.Future[AbstractToolset[Any] | Exception], closing: asyncio.Event
    ) -> None:
        live, ctx = self._toolset, self._run_context()
        self._failure = ConnectionError("it was closed")

        async def hold() -> None:
            nonlocal live
            live = await live.for_run(ctx)
            async with live:
                opened.set_result(await self._prepare(live))
                await closing.wait()

        try:
            await contained(hold())
        except Exception as error:
            self._failure = error
            log.warning("%s: %s", self._label, self._reason(error))
        finally:
            try:
                await self._release(live)
            except Exception as error:
                log.debug("Closing %s: %s", self._label, self._reason(error))
            finally:
                if not opened.done():
                    opened.set_result(self._failure)

    async def _prepare(self, live: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return await live.for_run_step(self._run_context())

    async def _release(self, live: AbstractToolset[Any]) -> None:
        """Free any resources that exiting the toolset's context leaves open."""

    async def close(self) -> None:
        if not (self._owner and self._opened):
            return
        self._closing.set()
        if self._opened.done():
            await asyncio.wait([self._owner], timeout=_CLOSE_SECONDS)
        self._owner.cancel()
        await asyncio.wait([self._owner], timeout=_CLOSE_SECONDS)
