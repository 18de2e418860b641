"""The estimated size of an agent's instructions and tools, which every prompt carries."""

from pydantic_core import to_json

from turnkeep.agents.agent import Agent
from turnkeep.core.messages import ToolSpec
from turnkeep.core.session.tokens import estimate


class FixedTokens:
    def __init__(self) -> None:
        self._tools: dict[str, tuple[list[ToolSpec], int]] = {}
        """By agent's name: the tools that it had last, and their size."""

    def of(self, agent: Agent) -> int:
        specs = [tool.spec for tool in agent.tools.values()]
        # Comparing is cheap, and notices a toolset that now offers something else.
        known = self._tools.get(agent.name)
        if known is None or known[0] != specs:
            text = to_json([(s.name, s.description, s.schema) for s in specs]).decode()
            known = self._tools[agent.name] = specs, estimate(text) if specs else 0
        instructions = agent.instructions
        return known[1] + (estimate(instructions) if isinstance(instructions, str) else 0)
