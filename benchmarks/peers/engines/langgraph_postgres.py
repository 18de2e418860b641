"""LangGraph with its Postgres checkpointer, writing each step before the next."""

import operator
from contextlib import asynccontextmanager
from typing import Annotated

from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, Send, interrupt

from benchmarks.peers import workload


@tool
async def look(n: int) -> str:
    """Look something up."""
    return workload.look(n)


async def model(state):
    made = workload.calls_made(message.content for message in reversed(state["messages"]))
    if made == workload.TOOL_CALLS:
        return {"messages": [AIMessage(workload.ANSWER)]}
    call = {"name": "look", "args": {"n": made}, "id": f"call{made}"}
    return {"messages": [AIMessage("", tool_calls=[call])]}


@tool
async def pay(cents: int) -> str:
    """Pay a bill."""
    return workload.pay(cents) if interrupt({"cents": cents}) else "Denied."


async def paying_model(state):
    if state["messages"][-1].type == "tool":
        return {"messages": [AIMessage(workload.PAID)]}
    call = {"name": "pay", "args": {"cents": workload.CENTS}, "id": "call"}
    return {"messages": [AIMessage("", tool_calls=[call])]}


def agent_graph(model, used):
    graph = StateGraph(MessagesState).add_node("model", model).add_node("tools", ToolNode([used]))
    graph.add_edge(START, "model").add_edge("tools", "model")
    return graph.add_conditional_edges("model", tools_condition)


class Survey(MessagesState):
    answers: Annotated[list, operator.add]


async def ask_all(_):
    return [Send("answer", {"question": question}) for question in workload.QUESTIONS]


async def answer(state):
    return {"answers": [AIMessage(workload.answer(state["question"]))]}


async def join(state):
    return {"messages": [AIMessage(workload.join(each.content for each in state["answers"]))]}


def survey_graph():
    graph = StateGraph(Survey).add_node(answer).add_node(join)
    return graph.add_conditional_edges(START, ask_all, ["answer"]).add_edge("answer", "join")


def thread(session):
    return {"configurable": {"thread_id": session}}


class Peer:
    def __init__(self, saver):
        self._graph = agent_graph(model, look).compile(saver)
        self._payer = agent_graph(paying_model, pay).compile(saver)
        self._survey = survey_graph().compile(saver)

    async def seed(self, session, size):
        if size:
            messages = {"messages": workload.history(size)}
            await self._graph.aupdate_state(thread(session), messages, "model")

    async def turn(self, session):
        request = {"messages": [("user", workload.REQUEST)]}
        await self._graph.ainvoke(request, thread(session), durability="sync")

    async def approval(self, session):
        request = {"messages": [("user", workload.PAY)]}
        paused = await self._payer.ainvoke(request, thread(session), durability="sync")
        workload.approve(paused["__interrupt__"][0].value["cents"])
        await self._payer.ainvoke(Command(resume=True), thread(session), durability="sync")

    async def fan_out(self, session):
        request = {"messages": [("user", workload.SURVEY)]}
        await self._survey.ainvoke(request, thread(session), durability="sync")

    async def stored(self, session):
        state = await self._graph.aget_state(thread(session))
        return [message.content for message in state.values["messages"]]


@asynccontextmanager
async def engine(servers):
    async with AsyncPostgresSaver.from_conn_string(servers["postgres"]) as saver:
        await saver.setup()
        yield Peer(saver)
