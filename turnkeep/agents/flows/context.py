"""What a flow's function does its work through."""

import json
from collections.abc import Awaitable, Callable, Iterable
from copy import deepcopy
from datetime import datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar, overload

from pydantic import TypeAdapter
from pydantic_core import to_json

from turnkeep.agents.agent import Agent
from turnkeep.agents.approval import Approval
from turnkeep.agents.flows import calls, results
from turnkeep.agents.flows.flow import Flow
from turnkeep.agents.signature import plain
from turnkeep.agents.tools import FunctionTool, Tool
from turnkeep.core.arguments import has_secrets
from turnkeep.core.errors import InvalidInput, ResultUnavailable, describe
from turnkeep.core.flows.secrets import is_handle
from turnkeep.core.ids import check_id, tenant_of
from turnkeep.core.messages import ToolResult
from turnkeep.core.stored_types import name_of
from turnkeep.core.turn.requests import Request
from turnkeep.core.wire import Duration, JsonObject, check_depth, seconds

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")


class SecretHandle:
    """Stands for a secret answer. Pass it to a tool's `SecretStr` parameter."""

    def __init__(self, handle: str) -> None:
        self._handle = handle

    def __repr__(self) -> str:
        return "[secret]"

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str | int):
            raise InvalidInput(
                "a secret answer cannot be compared in a flow. "
                "Pass it to a tool's SecretStr parameter, and compare it there."
            )
        return self is other

    __hash__ = object.__hash__


class Recorder(Protocol):
    """The run that a context belongs to."""

    now: datetime

    @property
    def state(self) -> Any: ...

    def submit(
        self,
        tool: str,
        args: JsonObject,
        read: Callable[[ToolResult], Any],
        answer_type: Any = None,
    ) -> Awaitable[Any]: ...


class FlowContext:
    """A flow's first parameter. Use it to run agents, call tools and wait.

    Each result is recorded, so a completed call is not repeated when the flow is replayed.
    """

    def __init__(self, flow: Flow[Any], recorder: Recorder, request: Request, turn: str) -> None:
        self._flow = flow
        self._recorder = recorder
        self.session = request.session
        self.tenant = tenant_of(request.session)
        self.turn = turn
        """The turn that started the flow. A retry keeps it."""
        self.by = request.by
        self.roles = list(request.roles or ())
        self.labels = dict(request.labels)
        self.context: JsonObject = deepcopy(request.context or {})

    @property
    def state(self) -> Any:
        """A copy of the session's state, as the flow's last calls left it."""
        return self._recorder.state

    def now(self) -> datetime:
        """The time, in UTC, when the flow last resumed from a wait. A replay gets the same time."""
        return self._recorder.now

    async def run(self, agent: Agent, text: str | None = None, thread: str | None = None) -> Any:
        """Run an agent, and return its validated output. Raises `TurnFailed` if it does not finish.

        Args:
            thread: runs with the same thread name share one conversation. With no `text`, the agent
                replies to what is already there.
        """
        if not isinstance(agent, Agent) or isinstance(agent, Flow):
            raise InvalidInput(
                f"ctx.run takes an agent, not {agent!r}. For a tool or a flow, use ctx.call."
            )
        self._check_declared(calls.run_name(agent.name), agent.name)
        if not ((text is None and thread is not None) or (isinstance(text, str) and text.strip())):
            raise InvalidInput(f"The task for {agent.name} is {text!r:.60}. Give some text.")
        args = {"task": text, "thread": None if thread is None else check_id(thread, "thread")}
        read = partial(results.of_run, type_=agent.final.type if agent.final else str)
        return await self._submit(calls.run_name(agent.name), args, read)

    @overload
    async def call(self, target: Flow[T], /, **args: Any) -> T: ...

    @overload
    async def call(self, target: Callable[..., Awaitable[T]], /, **args: Any) -> T: ...

    @overload
    async def call(self, target: Callable[..., T], /, **args: Any) -> T: ...

    @overload
    async def call(self, target: str, /, **args: Any) -> Any: ...

    async def call(self, target: Any, /, *_unnamed: Any, **args: Any) -> Any:
        """Call a tool or a flow, and return its result as its return type.

        For a toolset's tool, pass its name.
        Raises `ToolError`, `Denied`, `OutcomeUnknown` or `ResultUnavailable`.
        """
        if isinstance(target, Agent) and not isinstance(target, Flow):
            raise InvalidInput(f"{target.name} is an agent. Use ctx.run({target.name}, text).")
        name = (
            target.name if isinstance(target, Agent | Tool) else getattr(target, "__name__", target)
        )
        if _unnamed:
            raise InvalidInput(f"Name each argument: ctx.call({name}, parameter=value).")
        if not isinstance(name, str):
            raise InvalidInput(
                f"ctx.call takes a tool or a flow, not {target!r:.60}. Write ctx.call(tool, name=value)."
            )
        if not (isinstance(target, str) and self._flow.toolsets):
            self._check_declared(name, name)
        read = partial(results.of_call, type_=self._return_type(name))
        return await self._recorder.submit(name, _as_json(name, args), read)

    def _return_type(self, name: str) -> Any:
        for each in (self._flow, *self._flow.flows):
            if each.name == name and isinstance(each, Flow):
                return each.returns
        tool = self._flow.tools.get(name)
        return tool.returns if isinstance(tool, FunctionTool) else Any

    @overload
    async def ask(
        self,
        question: str,
        type: Any = str,
        roles: str | Iterable[str] = (),
        *,
        secret: Literal[True],
        expires: Duration | None = None,
    ) -> SecretHandle: ...

    @overload
    async def ask(
        self,
        question: str,
        *,
        roles: str | Iterable[str] = (),
        secret: Literal[False] = False,
        expires: Duration | None = None,
    ) -> str: ...

    @overload
    async def ask(
        self,
        question: str,
        type: "TypeForm[T]",
        roles: str | Iterable[str] = (),
        secret: Literal[False] = False,
        expires: Duration | None = None,
    ) -> T: ...

    async def ask(
        self,
        question: str,
        type: Any = str,
        roles: str | Iterable[str] = (),
        secret: bool = False,
        expires: Duration | None = None,
    ) -> Any:
        """Ask a person, and return the answer as `type`. Raises `Denied` or `TimeoutError`.

        Args:
            roles: whoever answers must have one of these roles.
            secret: return a handle instead of the answer. Pass it to a tool's `SecretStr`
                parameter, and the tool gets the real value.
        """
        if not (isinstance(question, str) and question.strip()):
            raise InvalidInput(f"The question is {question!r:.60}. Give some text.")
        schema = None if type is str else _schema_of(type)
        if not secret and has_secrets(schema):
            raise InvalidInput(
                "This answer would be stored and shown. Ask for a secret with secret=True."
            )
        args = {
            "question": question,
            "schema": schema,
            "roles": Approval(roles=roles).policy.roles or None,
            "secret": True if secret else None,
            "expires": None if expires is None else seconds(expires, "expires"),
        }

        def read(result: ToolResult) -> Any:
            if result.cause == "expired":
                raise TimeoutError(f"Nobody answered in time: {question}")
            results.check_ran(result)
            if secret:
                return SecretHandle(result.text)
            if result.cause == "incomplete":
                raise ResultUnavailable(f"The answer was withheld. {result.text}")
            try:
                return results.as_type(type, result.text, schema=schema)
            except InvalidInput as error:
                raise ResultUnavailable(
                    f"The answer does not fit {name_of(type)}: {error}."
                ) from None

        return await self._submit(calls.ASK.name, args, read, type)

    async def sleep(self, duration: Duration) -> None:
        """Wait without occupying a worker. A duration that is not positive does not wait."""
        length = duration.total_seconds() if isinstance(duration, timedelta) else duration
        is_over = isinstance(length, int | float) and length <= 0
        args = {"seconds": 0.0 if is_over else seconds(duration, "The sleep")}
        await self._submit(calls.SLEEP.name, args, results.check_ran)

    @overload
    async def event(self, name: str, *, timeout: Duration | None = None) -> Any: ...

    @overload
    async def event(self, name: str, type: "TypeForm[T]", timeout: Duration | None = None) -> T: ...

    async def event(self, name: str, type: Any = Any, timeout: Duration | None = None) -> Any:
        """Wait for `session.notify(name, data)`, and return the data. Raises `TimeoutError`."""
        if isinstance(type, timedelta | int | float):
            raise InvalidInput("Name the timeout: ctx.event(name, timeout=...).")
        results.reader_for(type)
        limit = None if timeout is None else seconds(timeout, "The event's timeout")

        def read(result: ToolResult) -> Any:
            if result.cause == "expired":
                raise TimeoutError(result.text)
            return results.of_call(result.replace(tool=f"the event {name}"), type)

        args = {"name": check_id(name, "event name"), "timeout": limit}
        return await self._submit(calls.EVENT.name, args, read)

    def _submit(
        self,
        tool: str,
        args: JsonObject,
        read: Callable[[ToolResult], Any],
        answer_type: Any = None,
    ) -> Awaitable[Any]:
        given = _as_json(tool, {name: value for name, value in args.items() if value is not None})
        return self._recorder.submit(tool, given, read, answer_type)

    def _check_declared(self, tool: str, name: str) -> None:
        if tool not in self._flow.tools:
            raise InvalidInput(
                f"{self._flow.name} does not declare {name}. Add it to @flow(uses=[...])."
            )


def _schema_of(type_: Any) -> JsonObject:
    try:
        return TypeAdapter(type_).json_schema()
    except Exception as error:
        reason = str(error).partition("\n")[0]
        raise InvalidInput(
            f"A person cannot be asked for the type {name_of(type_)}: {reason}"
        ) from None


def _as_json(tool: str, args: JsonObject) -> JsonObject:
    try:
        given: JsonObject = json.loads(to_json(plain(args, _handle_of), inf_nan_mode="strings"))
        check_depth(given)
    except (ValueError, RecursionError) as error:
        why = error if isinstance(error, InvalidInput) else describe(error)
        raise InvalidInput(f"The arguments for {tool} must fit in JSON: {why}") from None
    return given


def _handle_of(value: object) -> object:
    if reveal := getattr(value, "get_secret_value", None):
        # A flow's own secret parameter holds the handle that its caller gave.
        if is_handle(secret := reveal()):
            return secret
        raise InvalidInput(
            "they would be recorded, so they cannot hold a secret. "
            "Use ctx.ask(secret=True), or let the tool read it from ctx.deps."
        )
    return value._handle if isinstance(value, SecretHandle) else value
