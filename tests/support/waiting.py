"""Waiting on conditions, never on the clock."""

import asyncio
import inspect

PATIENCE = 60


async def eventually(check, timeout=PATIENCE):
    """The first true value of `check`, which may be async."""
    async with asyncio.timeout(timeout):
        while True:
            value = check()
            if value := await value if inspect.isawaitable(value) else value:
                return value
            await asyncio.sleep(0.05)


async def next_ask(turn, kind=None):
    state = await turn.wait(PATIENCE)
    assert state.asks, f"the turn is {state.status}: {state.error}"
    assert kind in (None, state.asks[0].kind)
    return state.asks[0]


async def finished(turn, status="completed"):
    state = await turn.result(PATIENCE)
    assert state.status == status, state.error
    return state


async def events_of(turn, type_=None):
    """Every event of a turn, once it has ended."""
    async with asyncio.timeout(PATIENCE):
        return [event async for event in turn.events() if type_ in (None, event.type)]


async def first_event(turn, type_):
    async with asyncio.timeout(PATIENCE):
        async for event in turn.events():
            if event.type == type_:
                return event
    raise AssertionError(f"the turn ended with no {type_}")


async def results_of(session):
    """The tool results in a session, as the model reads them."""
    return [m["content"] for m in await session.export("openai") if m["role"] == "tool"]
