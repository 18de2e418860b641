"""An app: the agents that one task queue serves."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from turnkeep.agents.agent import Agent
from turnkeep.agents.deps import DepsFunction, checked_deps
from turnkeep.agents.guard import Guard, checked_guards, defining
from turnkeep.agents.model_choice import is_model_function
from turnkeep.agents.state import StateModel
from turnkeep.agents.tools import Tool
from turnkeep.core.errors import InvalidInput

if TYPE_CHECKING:
    from pydantic import BaseModel


class AppDefinition:
    """What a worker needs of an app. Users make a `turnkeep.App`, which can also start a worker."""

    def __init__(
        self,
        *agents: Agent,
        name: str | None = None,
        deps: DepsFunction | None = None,
        state: "type[BaseModel] | None" = None,
        guards: Iterable[Guard] = (),
    ) -> None:
        if not agents or not all(isinstance(agent, Agent) for agent in agents):
            raise InvalidInput("An App takes one or more agents or flows: App(first, second).")
        self.name = name
        self.deps = checked_deps(deps)
        self.state = None if state is None else StateModel(state)
        self.guards = checked_guards(guards, "App")
        self.first = agents[0]
        self.agents: dict[str, Agent] = {}
        for agent in agents:
            self._add(agent)
        for agent in self.agents.values():
            for other in (*agent.handoffs, *agent.subagents):
                if isinstance(other, str) and (named := self.agents.get(other)) and named.as_tool:
                    raise InvalidInput(f"{agent.name}: {other} is a flow. List it in tools=.")
                if isinstance(other, str) and other not in self.agents:
                    raise InvalidInput(
                        f"{agent.name} names the unknown agent {other!r}. "
                        f"Add it to the App, which has: {', '.join(self.agents)}."
                    )

    def _add(self, agent: Agent) -> None:
        if self.agents.get(agent.name) is agent:
            return
        if agent.name in self.agents:
            raise InvalidInput(f"The app has duplicate agents named {agent.name!r}. Rename one.")
        self.agents[agent.name] = agent
        for other in (*agent.handoffs, *agent.subagents, *agent.flows):
            if isinstance(other, Agent):
                self._add(other)


def find_tool(app: AppDefinition, agent: str, name: str) -> Tool | None:
    return app.agents[agent].tools.get(name) if agent in app.agents else None


def guards_of(app: AppDefinition, agent: str, method: str) -> list[Guard]:
    """Those that define `method`, in the order that they run."""
    own = app.agents[agent].guards if agent in app.agents else []
    return defining([*app.guards, *own], method)


def guards_messages(app: AppDefinition) -> bool:
    return any(guards_of(app, agent, "message") for agent in app.agents)


def todos_use_context(app: AppDefinition, agent: Agent) -> bool:
    """Whether the agent's todo passes run any of the app's code."""
    todos = agent.todos
    return bool(todos and (is_model_function(todos.model) or guards_of(app, agent.name, "request")))


def tool_names(app: AppDefinition) -> list[str] | None:
    """Every tool's name, or None if there is a toolset, whose tools only a worker can list."""
    if any(agent.toolsets for agent in app.agents.values()):
        return None
    return sorted({name for agent in app.agents.values() for name in agent.tools})
