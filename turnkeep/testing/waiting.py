"""For the rig: finds out when a turn can do nothing but wait, and ends a wait early."""

import asyncio
from collections.abc import Callable

from turnkeep.client import Client, backend_of
from turnkeep.core.turn import actions, protocol
from turnkeep.core.turn.state import TurnState
from turnkeep.core.turn.waits import Waiting
from turnkeep.tasks import stop

_POLL_SECONDS = 0.02


async def until_idle(
    client: Client,
    turn: str,
    timeout: float,
    accept: Callable[[TurnState], bool] = lambda _: True,
) -> TurnState:
    """Until the turn has ended, has an ask, or is idle in a state that `accept` takes."""

    async def idle() -> TurnState:
        while not ((state := await _state_if_idle(client, turn)) and accept(state)):  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)
        return state

    tasks = [asyncio.create_task(each) for each in (client.turn(turn).wait(timeout), idle())]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return next(task for task in tasks if task.done()).result()
    finally:
        await stop(*tasks)


async def skip(client: Client, turn: str, timeout: float) -> None:
    """End the sleep, event timeout or send delay that is due first, and see that it has ended."""
    handle, backend = client.turn(turn), backend_of(client)
    state = await _eventually(client, turn, timeout, None)
    if _is_delayed(state):
        await backend.temporal.signal(turn, protocol.SKIP_WAIT)
        await _eventually(client, turn, timeout, lambda now: not _is_delayed(now))
        return
    timed = sorted((wait.until, wait.call) for wait in state.waits if wait.until)
    if not timed:
        raise AssertionError(f"There is no sleep or timeout to skip. {where_it_stands(state)}")
    call = timed[0][1]
    for each in (await backend.store.turns.lookup(await handle.session_id(), turn)).waits:
        if any(wait.call == call for wait in each.waits):
            await backend.temporal.signal(each.turn, protocol.SKIP_WAIT, call)
    await _eventually(client, turn, timeout, lambda now: all(w.call != call for w in now.waits))


def where_it_stands(state: TurnState) -> str:
    if state.ended:
        return f"The turn is {state.status}: {state.error or state.output!r}"
    if state.asks:
        ask = state.asks[0]
        waits = f"The turn waits on an ask: {ask.kind} of {ask.tool}. Decide it."
        changed = f" Its preview changed from {ask.approved_preview!r}." * ask.preview_changed
        return waits + changed + (f" Its preview is:\n{ask.preview}" if ask.preview else "")
    ways = ["rig.notify"] if any(wait.event for wait in state.waits) else []
    ways += ["rig.skip_sleep"] if _is_delayed(state) or any(w.until for w in state.waits) else []
    return f"The turn waits for {state.waiting_for}. Use {' or '.join(ways)}."


async def _eventually(
    client: Client, turn: str, timeout: float, done: Callable[[TurnState], bool] | None
) -> TurnState:
    """With no `done`, until it has ended or is idle, even if it has had an ask for a while."""
    handle, clock = client.turn(turn), asyncio.get_running_loop().time
    deadline = clock() + timeout
    while clock() < deadline:
        state = await handle.state(diagnose=False)
        if state.ended or (done and done(state)):
            return state
        if done is None and (idle := await _state_if_idle(client, turn)):
            return idle
        await asyncio.sleep(_POLL_SECONDS)
    state = await handle.state()
    why = f" {state.blocked.detail}" if state.blocked else ""
    raise TimeoutError(f"Turn {turn} is still {state.status} after {timeout:g} s.{why}")


def _is_delayed(state: TurnState) -> bool:
    return state.status == "queued" and state.waiting_for is not None


async def _state_if_idle(client: Client, turn: str) -> TurnState | None:
    """A listed wait is not enough: another branch may be at work, or its event may have come."""
    handle, store = client.turn(turn), backend_of(client).store
    state = await handle.state(diagnose=False)
    if _is_delayed(state):
        return state
    if state.ended or not (state.waits or state.asks):
        return None
    open_asks = {ask.id for ask in state.asks}
    waits: list[Waiting] = []
    turns = [(state.session, turn)]
    while turns:
        journal = (await store.journals.read(*turns.pop())).journal
        snapshot = journal.snapshot if journal and not journal.record.state.ended else None
        if (
            snapshot is None
            or snapshot.ending
            or not isinstance(actions.for_workflow(snapshot), actions.Wait)
            or any(ask.id not in open_asks for ask in snapshot.asks)
        ):
            return None
        waits += snapshot.waits
        turns += [(call.child.session, call.child_id) for call in snapshot.calls if call.child]
    if await store.notifications.matching(state.session, waits):
        return None
    # These reads are not atomic, so nothing may have moved meanwhile.
    return state if await handle.state(diagnose=False) == state else None
