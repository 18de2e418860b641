"""Follows a turn's events until it ends or needs a person, and says why whenever it is stuck."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from turnkeep.cli.exits import Exit
from turnkeep.cli.render import flows
from turnkeep.cli.render.text import command, line, short
from turnkeep.cli.terminal import Terminal
from turnkeep.core.asks.models import Ask
from turnkeep.core.errors import Unavailable
from turnkeep.core.turn.state import Event, TurnState
from turnkeep.tasks import stop

if TYPE_CHECKING:
    from turnkeep.client import Client, Turn

WORKER_TIMEOUT_SECONDS = 20.0
"""How long a script waits for a worker by default: enough for a restart."""

_QUIET_SECONDS = 1.0


@dataclass(frozen=True)
class FollowResult:
    """Where following stopped. If there are no asks and the turn has not ended, the wait timed out."""

    state: TurnState
    asks: list[Ask]
    """The turn's own, or those of the turn that it is queued behind."""

    @property
    def exit(self) -> Exit:
        if self.asks:
            return Exit.WAITING
        return Exit.DONE if self.state.status == "completed" else Exit.FAILED


class Follower:
    def __init__(
        self,
        tk: "Client",
        turn: "Turn",
        terminal: Terminal,
        show: Callable[[Event], None],
        *,
        app: str | None,
        after: str | None = None,
        hint_if_interrupted: bool = True,
    ) -> None:
        self._hint_if_interrupted = hint_if_interrupted
        self._tk = tk
        self._turn = turn
        self._terminal = terminal
        self._show = show
        self._app = app
        self._cursor = after
        self._opened: set[str] = set()
        self._waits_shown: set[str] = set()
        self._wake = asyncio.Event()
        self._last_event_at = 0.0
        self._explained = ""
        self._retrying = False

    async def follow(
        self,
        *,
        to_end: bool = False,
        timeout: float | None = None,
        worker_timeout: float | None = None,
    ) -> FollowResult:
        """Continue from the last event shown. Give up after `worker_timeout` with no worker."""
        reading = asyncio.create_task(self._read())
        reading.add_done_callback(lambda _: self._wake.set())
        watching = asyncio.create_task(self._watch(reading, to_end, worker_timeout))
        try:
            await asyncio.wait([watching], timeout=timeout)
            if watching.done() and (result := watching.result()):
                return result
        except asyncio.CancelledError:
            if self._hint_if_interrupted:
                self.print_tail_hint()
            raise
        finally:
            await stop(watching, reading)
        state = await self._turn.state()
        if state.ended:  # it ended as the wait ran out, so show its last events
            return await self.follow()
        self._explain(self._blocked_reason(state))
        self._explain_waits(state)
        self._terminal.error(f"Stopped waiting: the turn is still {state.status}.")
        self.print_tail_hint()
        return FollowResult(state, [] if to_end else state.asks)

    def print_tail_hint(self) -> None:
        tail = command(self._app, "tail", short(self._turn.id))
        self._terminal.note(line("The turn is safe, and goes on. Follow it: ", tail))

    async def _read(self) -> None:
        async for event in self._turn.events(self._cursor):
            self._show(event)
            self._cursor, self._last_event_at = event.id, asyncio.get_running_loop().time()
            self._retrying = event.type == "model.retrying"
            if event.type == "ask.opened":
                self._opened.add(event.data["ask"])
            if event.type == "tool.waiting":
                self._waits_shown.add(event.data["call"])
            if event.type in ("ask.opened", "ask.closed"):
                self._wake.set()

    async def _watch(
        self, reading: asyncio.Task[None], to_end: bool, worker_timeout: float | None
    ) -> FollowResult | None:
        clock = asyncio.get_running_loop().time
        worker_seen_at = clock()
        while not reading.done():
            with suppress(TimeoutError):
                async with asyncio.timeout(_QUIET_SECONDS):
                    await self._wake.wait()
            streaming = not self._wake.is_set() and clock() - self._last_event_at < _QUIET_SECONDS
            self._wake.clear()
            if streaming or reading.done():
                continue
            try:
                state = await self._turn.state()
                behind = state.blocked and state.blocked.behind
                holder = await self._tk.turn(behind).state() if behind else state
            except Unavailable as error:
                # Keep going: the event stream outlasts a short outage, and raises after a long one.
                self._explain(str(error))
                continue
            self._explain(self._blocked_reason(state, holder))
            self._explain_waits(holder)
            # A turn's own asks wait until the events that led up to them have been shown.
            if holder.asks and not to_end and all(ask.id in self._opened for ask in state.asks):
                return FollowResult(state, holder.asks)
            if not holder.blocked or holder.blocked.reason != "no_worker":
                worker_seen_at = clock()
            elif worker_timeout is not None and clock() - worker_seen_at > worker_timeout:
                return None
        reading.result()
        return FollowResult(await self._turn.state(), [])

    def _blocked_reason(self, *states: TurnState) -> str:
        shown = "retrying" if self._retrying else None  # an event already showed it
        blocks = [s.blocked for s in states if s.blocked and s.blocked.reason != shown]
        return " ".join(dict.fromkeys(block.detail for block in blocks))

    def _explain_waits(self, state: TurnState) -> None:
        """Say once each wait that no event has shown. `state` may be of the turn ahead."""
        waits = {wait.call: flows.wait(wait) for wait in state.waits}
        if due := flows.due(state):
            waits[state.id] = f"is due at {flows.moment(due)}"
        who = "The turn" if state.id == self._turn.id else "That turn"
        for key, words in waits.items():
            if key not in self._waits_shown:
                self._terminal.note(line((f"{who} {words}.", "yellow")))
        self._waits_shown.update(waits)

    def _explain(self, reason: str) -> None:
        if reason and reason != self._explained:
            self._terminal.note(line((reason, "yellow")))
        self._explained = reason
