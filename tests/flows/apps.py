"""Agents and tools for flows to use, and ways to watch a flow."""

from tests.support.waiting import eventually
from turnkeep import Agent, tool
from turnkeep.testing import ScriptedModel


def agent(name, respond=None, **options):
    """By default it answers its last message, with its own name in front."""
    model = ScriptedModel.using(respond or (lambda sent: f"{name}({last_text(sent)})"), name=name)
    return Agent(name, model=model, **options)


def last_text(messages):
    return messages[-1].parts[-1].content


def paying(paid, **options):
    def pay(cents: int) -> int:
        paid.append(cents)
        return len(paid)

    return tool(pay, **options)


async def waiting(turn, count=1):
    """The turn's state, once it has that many sleeps or waits for events."""

    async def check():
        state = await turn.state(diagnose=False)
        assert not state.ended, state.error
        return len(state.waits) == count and state

    return await eventually(check)


async def parked(turn):
    async def check():
        state = await turn.state()
        assert not state.ended, state.error
        return state.blocked and state.blocked.reason == "retrying" and state.blocked.detail

    return await eventually(check)
