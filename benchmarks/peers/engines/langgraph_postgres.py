"""LangGraph with its Postgres checkpointer, writing each step before the next."""

from contextlib import asynccontextmanager

from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from benchmarks.peers import workload


@tool
async def look(n: int) -> str:
    """Look something up."""
    return workload.result(n)


async def model(state):
    made = workload.calls_made(message.content for message in reversed(state["messages"]))
    if made == workload.TOOL_CALLS:
        return {"messages": [AIMessage(workload.ANSWER)]}
    call = {"name": "look", "args": {"n": made}, "id": f"call{made}"}
    return {"messages": [AIMessage("", tool_calls=[call])]}


def thread(session):
    return {"configurable": {"thread_id": session}}


class Peer:
    def __init__(self, saver):
        graph = StateGraph(MessagesState).add_node(model).add_node("tools", ToolNode([look]))
        graph.add_edge(START, "model").add_edge("tools", "model")
        self._graph = graph.add_conditional_edges("model", tools_condition).compile(saver)

    async def seed(self, session, size):
        if size:
            messages = {"messages": workload.history(size)}
            await self._graph.aupdate_state(thread(session), messages, "model")

    async def turn(self, session):
        request = {"messages": [("user", workload.REQUEST)]}
        await self._graph.ainvoke(request, thread(session), durability="sync")

    async def stored(self, session):
        state = await self._graph.aget_state(thread(session))
        return [message.content for message in state.values["messages"]]


@asynccontextmanager
async def engine(servers):
    async with AsyncPostgresSaver.from_conn_string(servers["postgres"]) as saver:
        await saver.setup()
        yield Peer(saver)
