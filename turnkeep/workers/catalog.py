"""Describes an app's agents and flows."""

from turnkeep.agents.agent import Agent
from turnkeep.agents.app import AppDefinition
from turnkeep.agents.flows.flow import Flow
from turnkeep.core.catalog import AgentInfo, Catalog


def catalog_of(app: AppDefinition) -> Catalog:
    return Catalog(agents=[_describe(each) for each in app.agents.values()], default=app.first.name)


def _describe(agent: Agent) -> AgentInfo:
    return AgentInfo(
        name=agent.name,
        description=agent.description or "",
        is_flow=isinstance(agent, Flow),
        parameters=agent.signature.schema if isinstance(agent, Flow) else None,
        tools=[name for name, tool in agent.tools.items() if tool is not agent.as_tool],
    )
