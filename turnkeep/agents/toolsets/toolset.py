"""Wraps a pydantic-ai toolset with the effect, approval, timeout and queue of its tools."""

import re
import sys
from collections.abc import Awaitable, Callable, Mapping
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any, TypeGuard, TypeVar

from turnkeep.agents.approval import ApprovalRule
from turnkeep.agents.context import Context
from turnkeep.agents.parameters import check_arity
from turnkeep.agents.tools import (
    Enabled,
    OnError,
    Options,
    PreviewFunction,
    Tool,
    check_name,
    check_options,
)
from turnkeep.core.errors import InvalidInput
from turnkeep.core.messages import Effect
from turnkeep.core.wire import Duration, digest, seconds

if TYPE_CHECKING:
    from pydantic_ai.toolsets import AbstractToolset

    Make = Callable[[Context], AbstractToolset[Any] | Awaitable[AbstractToolset[Any]]]

T = TypeVar("T")


def is_toolset(value: object) -> "TypeGuard[AbstractToolset[Any]]":
    # Avoids the slow import of pydantic-ai: if `value` is a toolset, its module is loaded.
    module = sys.modules.get("pydantic_ai.toolsets.abstract")
    return isinstance(value, getattr(module, "AbstractToolset", ()))


class Toolset:
    """Sets the options of a pydantic-ai toolset's tools.

    Args:
        toolset: a pydantic-ai toolset, such as `MCPToolset` or `FunctionToolset`. With `key`, a
            function of the `Context` that makes one.
        key: a function of the `Context` that says whose connection a turn uses, as text, a number
            or a tuple of those. Each key has a connection of its own, and approvals of its own.
        effect: whether its tools may run again after a crash, as for `tool`. The default is "once".
        approval: as for `tool`. It adds to the approvals that the toolset itself requires.
        preview: a function of `(ctx, args)` that tells the approver what a call will do.
        on_error: as for `tool`. With "ask", even an error result is an unknown outcome.
        timeout: how long one call may take.
        task_queue: run its `once` tools only on workers that were started with this `--task-queue`.
        prefix: the model sees each tool as `prefix_name`.
        enabled: a function of the `Context`. While it is false, none of its tools is offered.

    `effect`, `approval`, `preview` and `on_error` take one value for all the tools, or a mapping
    from shell-style name patterns. The first that matches, with or without the prefix, is used.
    """

    def __init__(
        self,
        toolset: "AbstractToolset[Any] | Make",
        *,
        key: Callable[[Context], object] | None = None,
        effect: Effect | Mapping[str, Effect] = "once",
        approval: ApprovalRule | Mapping[str, ApprovalRule] = False,
        on_error: OnError | Mapping[str, OnError] = "report",
        timeout: Duration | None = None,
        task_queue: str | None = None,
        prefix: str | None = None,
        enabled: Enabled | None = None,
        preview: PreviewFunction | Mapping[str, PreviewFunction | None] | None = None,
    ) -> None:
        _check_source(toolset, key)
        self.toolset = toolset
        self._key = key
        self.prefix = None if prefix is None else check_name(prefix, "a prefix", 32)
        self._effects: dict[str, Effect] = _by_pattern(effect, "effect")
        self._approvals: dict[str, ApprovalRule] = _by_pattern(approval, "approval")
        self._on_error: dict[str, OnError] = _by_pattern(on_error, "on_error")
        self._previews: dict[str, PreviewFunction | None] = _by_pattern(preview, "preview")
        self._timeout = None if timeout is None else seconds(timeout, "Toolset's timeout")
        self._task_queue = task_queue
        self._enabled = enabled
        check_options("Toolset", task_queue=task_queue, enabled=enabled)
        for each in self._effects.values():
            check_options("Toolset", effect=each)
        for rule in self._approvals.values():
            check_options("Toolset", approval=rule)
        for choice in self._on_error.values():
            check_options("Toolset", on_error=choice)
        for function in self._previews.values():
            check_options("Toolset", preview=function)
        if task_queue and isinstance(effect, str) and effect != "once":
            raise InvalidInput("Toolset: only `once` tools take `task_queue`.")

    def _name_for(self, original: str) -> str:
        """The name that the model sees. MCP allows names that providers refuse."""
        name = re.sub(
            r"[^A-Za-z0-9_-]", "_", f"{self.prefix}_{original}" if self.prefix else original
        )
        return name if len(name) <= 64 else f"{name[:55]}_{digest(name)[:8]}"

    def _matches(self, original: str, pattern: str) -> bool:
        return fnmatchcase(original, pattern) or fnmatchcase(self._name_for(original), pattern)

    def _first_match(self, rules: Mapping[str, T], original: str, default: T) -> T:
        return next(
            (rules[pattern] for pattern in rules if self._matches(original, pattern)), default
        )

    def _tool_options(self, names: list[str]) -> dict[str, tuple[str, Options]]:
        """Map each tool's original name to the name that the model sees, and its options."""
        for pattern, rule in self._approvals.items():
            if rule and pattern != "*":
                self._check_pattern_applies("approval", self._approvals, pattern, names)
        for pattern, choice in self._on_error.items():
            if choice == "ask" and pattern != "*":
                self._check_pattern_applies("on_error", self._on_error, pattern, names)
        for pattern, function in self._previews.items():
            if function and pattern != "*":
                self._check_pattern_applies("preview", self._previews, pattern, names)
        return {original: (self._name_for(original), self._options(original)) for original in names}

    def _check_pattern_applies(
        self, what: str, rules: Mapping[str, object], pattern: str, names: list[str]
    ) -> None:
        """Refuse a pattern that matches no tool, or whose tools all match an earlier pattern."""
        firsts = [
            next(each for each in rules if self._matches(original, each))
            for original in names
            if self._matches(original, pattern)
        ]
        if not firsts:
            raise InvalidInput(
                f"The {what} pattern {pattern!r} matches no tool. Correct or remove it. "
                f"The toolset has: {', '.join(names) or 'none'}."
            )
        if pattern not in firsts:
            raise InvalidInput(
                f"The {what} pattern {pattern!r} guards no tool, since the first match counts. "
                f"Put it before {firsts[0]!r}, or remove it."
            )

    def _options(self, original: str) -> Options:
        effect: Effect = self._first_match(self._effects, original, "once")
        on_error: OnError = self._first_match(self._on_error, original, "report")
        return Options(
            effect=effect,
            approval=self._first_match(self._approvals, original, False),
            on_error="report" if effect == "read" else on_error,
            preview=self._first_match(self._previews, original, None),
            timeout=self._timeout,
            task_queue=self._task_queue if effect == "once" else None,
        )


def _check_source(toolset: object, key: object) -> None:
    if is_toolset(toolset):
        if key is not None:
            raise InvalidInput(
                "Toolset: key= needs a function that makes a toolset for each key. "
                "Write Toolset(lambda ctx: MCPToolset(...), key=...), or remove key=."
            )
    elif not callable(toolset) or isinstance(toolset, type | Tool):
        raise InvalidInput(
            f"Toolset takes a pydantic-ai toolset, not a {type(toolset).__name__}. "
            "For an MCP server, write Toolset(MCPToolset(...))."
        )
    elif key is None:
        raise InvalidInput(
            "Toolset: a function needs key=, which says who may share what it makes. "
            "For a connection for each tenant, write key=lambda ctx: ctx.tenant."
        )
    else:
        check_arity(toolset, "Toolset: the function that makes the toolset", "ctx")
        check_arity(key, "Toolset: key", "ctx")


def _by_pattern(value: Any, what: str) -> dict[str, Any]:
    rules = dict(value) if isinstance(value, Mapping) else {"*": value}
    if wrong := [pattern for pattern in rules if not isinstance(pattern, str)]:
        raise InvalidInput(f"Toolset: {what} has the key {wrong[0]!r}; use a name or a pattern.")
    return rules
