"""Tools: what the model may call, how its arguments are checked, and what may be repeated."""

import copy
import inspect
import json
import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import cached_property, update_wrapper
from types import MethodType
from typing import Any, Generic, Literal, ParamSpec, TypedDict, TypeVar, Unpack, get_args, overload

from turnkeep.agents.approval import Approval, ApprovalRule
from turnkeep.agents.context import Context
from turnkeep.agents.diff import Diff
from turnkeep.agents.parameters import (
    check_arity,
    local_names,
    required_parameters,
    return_type,
    unbound,
)
from turnkeep.agents.signature import Signature
from turnkeep.agents.user_code import invoke, is_async
from turnkeep.core.asks.models import Policy, ValidatedArgs
from turnkeep.core.errors import InvalidInput
from turnkeep.core.messages import Effect, ToolSpec
from turnkeep.core.schemas import check_against
from turnkeep.core.wire import Duration, JsonObject, canonical, parse_storable, seconds

log = logging.getLogger("turnkeep")

P = ParamSpec("P")
R = TypeVar("R")

OnError = Literal["report", "ask"]
Enabled = Callable[[Context], object]
PreviewFunction = Callable[[Context[Any, Any], JsonObject], str | Diff | Awaitable[str | Diff]]

DEFAULT_TIMEOUT = 3600.0


class ReportedFailure(Exception):
    """A toolset's text for the model. Unlike `ToolError`, it does not say that nothing happened."""


def check_name(name: object, what: str, length: int = 64) -> str:
    """Providers allow only these characters in a tool's name. Agents' names go into tools' names."""
    if not isinstance(name, str) or not re.fullmatch(rf"[A-Za-z0-9_-]{{1,{length}}}", name):
        raise InvalidInput(
            f"{name!r} cannot name {what}. Use 1 to {length} ASCII letters, digits, '_' or '-'."
        )
    return name


def check_options(
    name: str,
    *,
    effect: object = "once",
    approval: object = False,
    task_queue: object = None,
    on_error: object = "report",
    enabled: object = None,
    preview: object = None,
) -> None:
    if preview is not None:
        _check_preview(name, preview)
    if enabled is not None:
        check_arity(enabled, f"{name}: enabled", "ctx")
    if effect not in get_args(Effect):
        raise InvalidInput(f"{name}: effect is {effect!r}; use read, idempotent or once.")
    if on_error not in get_args(OnError):
        raise InvalidInput(f"{name}: on_error is {on_error!r}; use report or ask.")
    if on_error == "ask" and effect == "read":
        raise InvalidInput(f"{name}: a `read` tool has no outcome to ask about. Remove on_error.")
    if isinstance(approval, type):
        raise InvalidInput(f"{name}: approval is a class; write {approval.__name__}().")
    if not (isinstance(approval, bool | Approval) or callable(approval)):
        raise InvalidInput(
            f"{name}: approval is {approval!r}; give True, an Approval, or a function."
        )
    if callable(approval):
        parameters = ["ctx", "args"] if len(required_parameters(approval)) > 1 else ["args"]
        check_arity(approval, f"{name}: approval", *parameters)
        if required_parameters(approval)[-1:] == ["ctx"]:
            log.warning(
                "%s: approval gets the arguments in `ctx`. Write it with (ctx, args).", name
            )
    if not (task_queue is None or (isinstance(task_queue, str) and task_queue.strip())):
        raise InvalidInput(f"{name}: task_queue is {task_queue!r}; give a queue's name.")


def _check_preview(name: str, preview: Any) -> None:
    way_out = "Give a function of (ctx, args) that returns text or a Diff."
    if isinstance(preview, type):
        raise InvalidInput(f"{name}: preview is the class {preview.__name__}. {way_out}")
    check_arity(preview, f"{name}: preview", "ctx", "args")
    if inspect.isgeneratorfunction(preview) or inspect.isasyncgenfunction(preview):
        raise InvalidInput(f"{name}: preview yields. {way_out}")
    if required_parameters(preview) == ["args", "ctx"]:
        raise InvalidInput(f"{name}: preview takes (args, ctx). {way_out}")


def parse_args(text: str) -> JsonObject:
    try:
        args = parse_storable(text.strip() or "{}")
    except ValueError as error:
        raise InvalidInput(f"the arguments are not valid JSON ({error})") from None
    if not isinstance(args, dict):
        raise InvalidInput("the arguments must be a JSON object")
    return args


class Options(TypedDict, total=False):
    effect: Effect
    approval: ApprovalRule
    timeout: Duration | None
    lookup: Callable[..., Any] | None
    task_queue: str | None
    substantive: bool
    on_error: OnError
    enabled: Enabled | None
    preview: PreviewFunction | None


class Tool(ABC):
    """`read` and `idempotent` tools may run again after a fault; a `once` tool never does."""

    interruptible = True
    """Whether cancelling `run` stops the work."""
    connection: str | None = None
    """For a toolset with a connection for each key: a hash of the key. Approvals are bound to it."""

    def __init__(
        self,
        name: str,
        *,
        effect: Effect = "once",
        approval: ApprovalRule = False,
        timeout: Duration | None = None,
        lookup: Callable[..., Any] | None = None,
        task_queue: str | None = None,
        substantive: bool = True,
        on_error: OnError = "report",
        enabled: Enabled | None = None,
        preview: PreviewFunction | None = None,
    ) -> None:
        self.name = check_name(name, "a tool")
        check_options(
            name,
            effect=effect,
            approval=approval,
            task_queue=task_queue,
            on_error=on_error,
            enabled=enabled,
            preview=preview,
        )
        if lookup is not None:
            check_arity(lookup, f"{name}: lookup", "ctx", "args")
        if effect != "once" and (lookup or task_queue):
            raise InvalidInput(f"{name}: only a `once` tool takes `lookup` or `task_queue`.")
        if not isinstance(substantive, bool):
            raise InvalidInput(f"{name}: substantive is {substantive!r}; give True or False.")
        self.substantive = substantive
        self.effect = effect
        self.on_error = on_error
        self.approval = approval
        self.enabled = enabled
        self.preview = preview
        self.timeout = DEFAULT_TIMEOUT if timeout is None else seconds(timeout, f"{name}'s timeout")
        self.lookup = lookup
        self.task_queue = task_queue

    @property
    @abstractmethod
    def spec(self) -> ToolSpec: ...

    @abstractmethod
    def check(self, args: JsonObject) -> ValidatedArgs:
        """Validate `args`, or raise `InvalidInput`."""

    @abstractmethod
    async def run(self, ctx: Context, validated: ValidatedArgs) -> Any: ...

    def connected(self) -> AbstractAsyncContextManager[None]:
        """Inside it, `run` need not wait for a connection. Raises `Unavailable` or `InvalidInput`."""
        return nullcontext()

    async def policy(self, ctx: Context, args: JsonObject) -> Policy | None:
        """The approval policy for a call with these validated arguments, or None if it needs none."""
        rule: object = self.approval
        if callable(rule):
            first = [ctx] if len(required_parameters(rule)) == 2 else []
            rule = await invoke(rule, *first, json.loads(canonical(args)))
        if isinstance(rule, Approval):
            return rule.policy
        if not isinstance(rule, bool):
            # A forgotten `return` must not skip the approval.
            raise TypeError(f"it returned {rule!r}, not True, False or an Approval")
        return Policy() if rule else None


class FunctionTool(Tool, Generic[P, R]):
    """A typed function. It can still be called like one."""

    def __init__(
        self,
        function: Callable[P, R],
        name: str | None = None,
        description: str | None = None,
        **options: Unpack[Options],
    ) -> None:
        if not callable(function):
            raise InvalidInput(f"{function!r} is not a function. Write @tool or @tool(effect=...).")
        inner = unbound(function)[0]
        own_name = getattr(function, "__name__", None) or getattr(inner, "__name__", "")
        if isinstance(inner, Tool):
            # Wrapping would silently drop its effect and its approval.
            raise InvalidInput(f"{inner.name} is already a tool. Make a new one of its .function.")
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise InvalidInput(f"{own_name} yields. A tool must return its result.")
        update_wrapper(self, function, updated=())
        super().__init__(name or own_name or "", **options)
        self.function = function
        self.interruptible = is_async(function)
        self._description = description
        self._names = local_names(function)

    def __get__(self, instance: object, owner: type | None = None) -> "FunctionTool[..., R]":
        """A decorated method is a tool of the instance that it is read from."""
        if instance is None or not self._is_method():
            return self
        bound = copy.copy(self)
        bound.function = MethodType(self.function, instance)
        for cached in "_signature", "spec":
            vars(bound).pop(cached, None)
        return bound

    def _is_method(self) -> bool:
        scope = getattr(self.function, "__qualname__", "").rpartition(".")[0]
        return inspect.isfunction(self.function) and bool(scope) and not scope.endswith("<locals>")

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    @cached_property
    def _signature(self) -> Signature:
        return Signature(self.name, self.function, self._names)

    @cached_property
    def spec(self) -> ToolSpec:
        signature = self._signature
        return ToolSpec(self.name, self._description or signature.description, signature.schema)

    @cached_property
    def returns(self) -> Any:
        return return_type(self.function, self._names)

    def check(self, args: JsonObject) -> ValidatedArgs:
        return self._signature.check(args, exact=self.effect != "read" or bool(self.approval))

    async def run(self, ctx: Context, validated: ValidatedArgs) -> Any:
        args, kwargs = self._signature.bind(ctx, validated.input)
        return await invoke(self.function, *args, **kwargs)


class SchemaTool(Tool):
    """A tool described by a JSON schema."""

    def __init__(
        self,
        name: str,
        description: str,
        parameters: JsonObject,
        run: Callable[[Context, JsonObject], Awaitable[Any]],
        **options: Unpack[Options],
    ) -> None:
        super().__init__(name, **options)
        self._spec = ToolSpec(name, description, parameters)
        self._run = run

    @property
    def spec(self) -> ToolSpec:
        return self._spec

    def check(self, args: JsonObject) -> ValidatedArgs:
        check_against(self._spec.schema, args)
        return ValidatedArgs(args=args)

    async def run(self, ctx: Context, validated: ValidatedArgs) -> Any:
        return await self._run(ctx, validated.args)


@overload
def tool(
    function: Callable[P, R],
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    **options: Unpack[Options],
) -> FunctionTool[P, R]: ...


@overload
def tool(
    *, name: str | None = None, description: str | None = None, **options: Unpack[Options]
) -> Callable[[Callable[P, R]], FunctionTool[P, R]]: ...


def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    **options: Unpack[Options],
) -> Any:
    """Make a sync or async function a tool. Its docstring and types describe it to the model.

    Options:
        effect: whether the tool may run again after a crash. "read" and "idempotent" tools may. A
            "once" tool, the default, does not unless a person or `lookup` says so.
        approval: True, an `Approval`, or a function of `(args)` or `(ctx, args)` that returns one.
        preview: `(ctx, args) -> str | Diff`, which tells the approver what the call will do.
            It runs again just before the call. If it then differs, the approver is asked again.
        enabled: a function of the `Context`. While it is false, the tool is neither offered nor run.
        timeout: how long one run may take; an hour by default.
        on_error: which errors mean that the call may have had its effect. With "ask", every error
            but `ToolError` does. With "report", the default, only errors such as a timeout or an
            HTTP 502 do.
        lookup: `(ctx, args) -> Resolution | None`, which finds out whether a call with an unknown
            outcome happened, so that no person is asked.
        task_queue: run it only on workers that were started with this `--task-queue`.
        substantive: if False, its calls do not count toward the next update of the todo list.
    """
    if function is None:
        return lambda function: FunctionTool(function, name, description, **options)
    return FunctionTool(function, name, description, **options)
