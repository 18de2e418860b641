"""Calls the two functions of `Toolset(make, key=)`, and checks what they give."""

import asyncio
import socket
from typing import Any

from pydantic_ai.toolsets import AbstractToolset

from turnkeep.agents.context import Context
from turnkeep.agents.toolsets.connection import Key, reason
from turnkeep.agents.toolsets.toolset import Toolset, is_toolset
from turnkeep.agents.user_code import invoke
from turnkeep.core.errors import InvalidInput, Unavailable
from turnkeep.core.wire import canonical, digest

_SECONDS = 60.0
_TRANSIENT = (ConnectionError, TimeoutError, socket.gaierror, Unavailable)


async def key_of(toolset: Toolset, ctx: Context) -> Key:
    what = "A toolset's key function"
    value = await _call(toolset._key, what, ctx, None)
    if value is None:
        # Otherwise all senders with no name would share one account.
        raise InvalidInput(
            f"{what} returned None. Return a key, or leave the toolset out of such turns with "
            "Toolset(enabled=...)."
        )
    try:
        return Key(digest("connection", canonical(value)), _words(value), ctx)
    except (TypeError, ValueError, RecursionError):
        raise InvalidInput(
            f"{what} returned a {type(value).__name__} that is not plain data. "
            "Return text, a number, or a tuple of those."
        ) from None


def _words(value: object) -> list[str]:
    if isinstance(value, dict | list | tuple):
        parts = value.values() if isinstance(value, dict) else value
        return [word for part in parts for word in _words(part)]
    return [] if value is None else [str(value)]


async def make(toolset: Toolset, key: Key) -> AbstractToolset[Any]:
    what = "The function that makes a toolset"
    made = await _call(toolset.toolset, what, key.ctx, key)
    if not is_toolset(made):
        raise InvalidInput(
            f"{what} returned a {type(made).__name__}. Return a pydantic-ai toolset, such as "
            "MCPToolset(...). Options and enabled= go on the Toolset around the function."
        )
    return made


async def _call(function: Any, what: str, ctx: Context, key: Key | None) -> object:
    """Its errors have no cause attached, since a traceback could show the key."""
    timeout = asyncio.timeout(_SECONDS)
    try:
        async with timeout:
            return await invoke(function, ctx)
    except Exception as error:
        why = f"took over {_SECONDS:g} s" if timeout.expired() else f"raised {reason(error, key)}"
        is_transient = _is_transient(error, set())
    if is_transient:
        raise Unavailable(f"{what} {why}. The turn goes on when it succeeds.")
    raise InvalidInput(f"{what} {why}. Fix it, then retry the turn.")


def _is_transient(error: BaseException | None, seen: set[int]) -> bool:
    """Client libraries wrap the network's errors in their own."""
    if error is None or id(error) in seen:
        return False
    seen.add(id(error))
    inner = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    return isinstance(error, _TRANSIENT) or any(
        _is_transient(each, seen) for each in (error.__cause__, error.__context__, *inner)
    )
