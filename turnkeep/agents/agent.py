"""An agent: a model, its instructions, and what it may call."""

import copy
import sys
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from turnkeep.agents import builtin
from turnkeep.agents.compaction import Compaction
from turnkeep.agents.context import Context
from turnkeep.agents.guard import Guard, checked_guards
from turnkeep.agents.model_choice import ModelChoice, check_model
from turnkeep.agents.output import FinalResult
from turnkeep.agents.parameters import check_arity
from turnkeep.agents.todos import Todos
from turnkeep.agents.tools import FunctionTool, Tool, check_name
from turnkeep.agents.toolsets.toolset import Toolset, is_toolset
from turnkeep.agents.workspace import Workspace
from turnkeep.core.errors import InvalidInput
from turnkeep.core.limits import Limits

if TYPE_CHECKING:
    from pydantic_ai.native_tools import AbstractNativeTool
    from pydantic_ai.settings import ModelSettings
    from pydantic_ai.toolsets import AbstractToolset

    ToolLike: TypeAlias = (
        "Agent | Tool | Toolset | AbstractToolset[Any] | AbstractNativeTool | Callable[..., Any]"
    )

DEFAULT_LIMITS = Limits()
_NAME_LENGTH = 64 - len("delegate_to_")


class Agent:
    """A model with instructions and tools.

    Args:
        name: identifies the agent in its app. Use ASCII letters, digits, `_` and `-`.
        model: a pydantic-ai model, its name, or a function of the `Context` that returns either.
        instructions: text, or a function of the `Context` that returns it.
        tools: `@tool`s, flows, `Toolset`s, and pydantic-ai's toolsets and provider-native tools. A
            plain function counts as a `once` tool.
        handoffs: agents that it may hand the conversation to. Give a name for one that is defined
            later.
        subagents: agents that it may give tasks to, each in a session of its own.
        output: a type that the final answer must match, or pydantic-ai's `NativeOutput` of one.
        guards: checks that apply while this agent has the turn. They run after the app's guards.
        limits: bounds on the turns that it starts. If you set them, they also tighten the limits of
            a turn that is handed to it.
        compaction: how long sessions are summarised. On by default; None turns it off.
        todos: has a small model keep a todo list of its work, in the background.
        workspace: the folder that its tools change. Git commits of those changes are linked to the
            session.
        description: tells other agents what it does, when they may hand off or delegate to it.
        settings: pydantic-ai's model settings. They override the model's own.
    """

    as_tool: Tool | None = None
    """Set for a flow, which can be a tool of an agent."""

    def __init__(
        self,
        name: str,
        *,
        model: ModelChoice,
        instructions: str | Callable[[Context], str | Awaitable[str]] = "",
        tools: "Iterable[ToolLike]" = (),
        handoffs: "Iterable[Agent | str]" = (),
        subagents: "Iterable[Agent | str]" = (),
        output: Any = None,
        limits: Limits = DEFAULT_LIMITS,
        description: str = "",
        settings: "ModelSettings | None" = None,
        compaction: Compaction | bool | None = True,
        todos: Todos | None = None,
        workspace: Workspace | None = None,
        guards: Iterable[Guard] = (),
    ) -> None:
        self.name = check_name(name, "an agent", _NAME_LENGTH)
        check_model(model, name)
        if not isinstance(compaction, Compaction | bool | None):
            raise InvalidInput(
                f"{name}: compaction is {compaction!r}; give Compaction(...) or None."
            )
        if not isinstance(todos, Todos | None):
            raise InvalidInput(f"{name}: todos is {todos!r}; give Todos(model=...) or None.")
        if not isinstance(workspace, Workspace | None):
            raise InvalidInput(f"{name}: workspace is {workspace!r}; give Workspace(path).")
        if not isinstance(limits, Limits):
            raise InvalidInput(f"{name}: limits is {limits!r}; give Limits(...).")
        if not (isinstance(instructions, str) or callable(instructions)):
            raise InvalidInput(
                f"{name}: instructions is {instructions!r}; give text or a function."
            )
        if callable(instructions):
            check_arity(instructions, f"{name}: instructions", "ctx")
        self.model = model
        self.guards = checked_guards(guards, name)
        self.instructions = instructions
        self.output = output
        self.limits = limits
        self.description = description
        self.settings = settings
        self.todos = todos
        self.workspace = workspace
        self.compaction = Compaction() if compaction is True else compaction or None
        self.handoffs = self._agents(handoffs, "handoffs")
        self.subagents = self._agents(subagents, "subagents")
        self.final = None if output in (None, str) else FinalResult(name, output)
        given = [Toolset(t) if is_toolset(t) else t for t in self._as_list(tools, "tools")]
        self.toolsets = [t for t in given if isinstance(t, Toolset)]
        self.flows = [t for t in given if isinstance(t, Agent) and t.as_tool]
        self.native_tools = [t for t in given if _is_native_tool(t)]
        own = [t for t in given if not (isinstance(t, Toolset) or _is_native_tool(t))]
        self.tools: Mapping[str, Tool] = self._by_name(
            *(self._as_tool(t) for t in own),
            *(builtin.handoff(*_name_and_description(agent)) for agent in self.handoffs),
            *(builtin.delegate(*_name_and_description(agent)) for agent in self.subagents),
            *([self.final] if self.final and not self.final.native else []),
        )

    def __repr__(self) -> str:
        return f"Agent({self.name!r})"

    def _as_list(self, items: object, what: str) -> list[Any]:
        if isinstance(items, str) or not isinstance(items, Iterable):
            raise InvalidInput(f"{self.name}: {what} takes a list; write {what}=[...].")
        return list(items)

    def _agents(self, items: object, what: str) -> "list[Agent | str]":
        agents = self._as_list(items, what)
        if wrong := [agent for agent in agents if not isinstance(agent, Agent | str)]:
            raise InvalidInput(f"{self.name}: {what} takes agents or names, not {wrong[0]!r}.")
        if flows := [agent for agent in agents if isinstance(agent, Agent) and agent.as_tool]:
            raise InvalidInput(
                f"{self.name}: {flows[0].name} is a flow. List it in tools=, not in {what}=."
            )
        return agents

    def _as_tool(self, given: Any) -> Tool:
        if isinstance(given, Agent):
            if given.as_tool:
                return given.as_tool
            raise InvalidInput(
                f"{self.name}: {given.name} is an agent, not a tool. List it in subagents= to give "
                "it tasks, or in handoffs= to hand it the conversation."
            )
        if isinstance(given, type) and issubclass(given, _native_tool_base()):
            raise InvalidInput(f"{self.name}: a tool is a class; write {given.__name__}().")
        if isinstance(given, Guard):
            raise InvalidInput(
                f"{self.name}: {type(given).__name__} is a guard. List it in guards=."
            )
        return given if isinstance(given, Tool) else FunctionTool(given)

    def _by_name(self, *tools: Tool) -> dict[str, Tool]:
        named: dict[str, Tool] = {}
        for tool in tools:
            if tool.name in named:
                raise InvalidInput(
                    f"{self.name} has duplicate tools named {tool.name!r}. "
                    "Remove one, or rename it with @tool(name=...)."
                )
            named[tool.name] = tool
        return named

    def _with_tools(self, offered: Iterable[Tool]) -> "Agent":
        """A copy of the agent that has just these tools."""
        tools: dict[str, Tool] = {}
        for tool in offered:
            if tools.setdefault(tool.name, tool) is not tool:
                raise InvalidInput(
                    f"{self.name} is offered two tools named {tool.name!r}. "
                    'Tell them apart with Toolset(..., prefix="name").'
                )
        changed = copy.copy(self)
        changed.tools = tools
        return changed


def _native_tool_base() -> Any:
    # Avoids the slow import of pydantic-ai: if a native tool exists, its module is loaded.
    return getattr(sys.modules.get("pydantic_ai.native_tools"), "AbstractNativeTool", ())


def _is_native_tool(value: object) -> bool:
    return isinstance(value, _native_tool_base())


def _name_and_description(agent: Agent | str) -> tuple[str, str]:
    return (agent, "") if isinstance(agent, str) else (agent.name, agent.description)
