"""`@flow`: an agent whose model is a Python function."""

import inspect
from collections.abc import Awaitable, Callable, Iterable
from functools import cached_property
from typing import Any, Generic, NoReturn, TypeVar, overload

from turnkeep.agents.agent import Agent
from turnkeep.agents.context import Context
from turnkeep.agents.flows import calls
from turnkeep.agents.guard import Guard
from turnkeep.agents.parameters import local_names, return_type
from turnkeep.agents.signature import Signature
from turnkeep.agents.tools import parse_args
from turnkeep.agents.workspace import Workspace
from turnkeep.core.errors import InvalidInput, describe
from turnkeep.core.flows.answers import read_text
from turnkeep.core.limits import Limits
from turnkeep.core.messages import UserMessage
from turnkeep.core.wire import JsonObject

R = TypeVar("R")

# Its own code bounds a flow, and decides what follows a denial.
_LIMITS = Limits(steps=None, handoffs=None, denials=None, depth=10)


def _no_model(_: Context) -> NoReturn:
    raise TypeError("A flow has no model.")


class Flow(Agent, Generic[R]):
    """Make one with `@flow`."""

    def __init__(
        self,
        function: Callable[..., Awaitable[R]],
        *,
        uses: Iterable[Any] = (),
        name: str | None = None,
        description: str | None = None,
        limits: Limits = _LIMITS,
        guards: Iterable[Guard] = (),
        workspace: Workspace | None = None,
    ) -> None:
        self.name = name = name or getattr(function, "__name__", "")
        _check_function(name, function)
        self.function = function
        self._names = local_names(function)
        used = self._as_list(uses, "uses")
        agents = [each for each in used if isinstance(each, Agent) and not each.as_tool]
        own = [each for each in used if not any(each is agent for agent in agents)]
        if names := [each for each in own if isinstance(each, str)]:
            raise InvalidInput(
                f"{name}: uses takes agents, flows and tools, not the name {names[0]!r}."
            )
        self.as_tool = calls.FlowTool(name, description, lambda: self.signature)
        runs = [calls.run_agent(agent.name) for agent in agents]
        super().__init__(
            name,
            model=_no_model,
            tools=[*own, *runs, self.as_tool, calls.ASK, calls.SLEEP, calls.EVENT],
            limits=_with_flow_defaults(limits),
            description=description or inspect.getdoc(function) or "",
            compaction=None,
            workspace=workspace,
            guards=guards,
        )
        self.subagents = list(agents)

    def __repr__(self) -> str:
        return f"Flow({self.name!r})"

    def __call__(self, *_: Any, **__: Any) -> NoReturn:
        raise InvalidInput(
            f"A flow is not called directly. In a flow, write ctx.call({self.name}, ...); "
            "elsewhere, send to a session of an App that has it."
        )

    @cached_property
    def signature(self) -> Signature:
        return Signature(self.name, self.function, self._names, skip_first=True)

    @cached_property
    def returns(self) -> Any:
        return return_type(self.function, self._names)

    def args_in(self, message: UserMessage) -> JsonObject:
        """The valid arguments that a message gives. Raises `InvalidInput` with the way out."""
        schema = self.signature.schema
        names = schema.get("required") or list(schema.get("properties", ()))[:1]

        def valid(args: JsonObject) -> JsonObject:
            self.signature.check(args, exact=False)
            return args

        try:
            if message.is_args:
                return valid(parse_args(message.text))
            if len(names) > 1:
                return valid(parse_args(message.text))
            if not names:
                return {}
            if schema["properties"][names[0]].get("type") == "string":
                return valid({names[0]: message.text})
            own = {**schema["properties"][names[0]], "$defs": schema.get("$defs", {})}
            return read_text(message.text, lambda value: valid({names[0]: value}), own)
        except BaseException as error:  # A validator may even exit.
            why = error if isinstance(error, InvalidInput) else describe(error)
            parameters = ", ".join(schema.get("properties", ())) or "nothing"
            raise InvalidInput(
                f"The flow {self.name} cannot start: {why}. It takes {parameters}; send them as `args`."
            ) from None


def _with_flow_defaults(limits: Limits) -> Limits:
    if not isinstance(limits, Limits):
        return limits  # `Agent` refuses it.
    return _LIMITS.replace(**limits.model_dump(exclude_unset=True))


def _check_function(name: str, function: object) -> None:
    if not inspect.iscoroutinefunction(function):
        raise InvalidInput(
            f"{name or function!r} cannot be a flow. Write it as `async def`, under @flow(uses=[...])."
        )
    parameters = inspect.signature(function).parameters.values()
    hints = [p.annotation for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    if not (
        hints and (hints[0] in (inspect.Parameter.empty, Any) or "FlowContext" in str(hints[0]))
    ):
        raise InvalidInput(
            f"{name}: a flow's first parameter is its context. Add `ctx: FlowContext`."
        )


@overload
def flow(function: Callable[..., Awaitable[R]], /) -> Flow[R]: ...


@overload
def flow(
    *,
    uses: Iterable[Any] = (),
    name: str | None = None,
    description: str | None = None,
    limits: Limits = _LIMITS,
    guards: Iterable[Guard] = (),
    workspace: Workspace | None = None,
) -> Callable[[Callable[..., Awaitable[R]]], Flow[R]]: ...


def flow(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Make an async function a flow. Its first parameter gets a `FlowContext`.

    A flow runs agents and tools in the order that your code decides. After a crash or a long wait,
    the function runs again from the top, and gets the recorded results of its earlier calls. So it
    must reach the outside world only through its context.

    Options:
        uses: the agents, tools, toolsets and flows that it may run or call.
        name: replaces the function's name.
        description: replaces the function's docstring, which describes it to a model.
        limits: bounds on its turn, including the agents that it runs. By default it has no limit
            on steps.
        guards: checks on its own message, calls, results and answer.
        workspace: the folder that its tools change, as for `Agent`.
    """
    if function is None:
        return lambda function: Flow(function, **options)
    return Flow(function, **options)
