"""What an app offers, for a process that does not have its code."""

from turnkeep.core.wire import JsonObject, Wire


class AgentInfo(Wire):
    name: str
    description: str = ""
    is_flow: bool = False
    parameters: JsonObject | None = None
    """A flow's: the JSON schema of its `args`."""
    tools: list[str] = []
    """Without those of toolsets, which only a worker can list."""


class Catalog(Wire):
    agents: list[AgentInfo] = []
    default: str | None = None
    """It takes a new session's message if that names no agent."""
