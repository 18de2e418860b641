"""One model step: the request, its streamed text, and the only layer of retries."""

import asyncio
import random
import secrets

from turnkeep.activities import tooling
from turnkeep.activities.engine import context_for
from turnkeep.activities.seat import Interrupted, Seat
from turnkeep.agents.agent import Agent, window_of
from turnkeep.agents.invoking import invoke
from turnkeep.core.errors import ContextOverflow, ModelBusy, ModelFailure
from turnkeep.core.messages import ModelReply, Prompt
from turnkeep.core.snapshot import Stop
from turnkeep.core.state import Blocked
from turnkeep.core.wire import clip

# The first words go out almost at once; later ones are gathered, since each write is synced to disk.
_FIRST_DELTA_SECONDS = 0.005
_DELTA_SECONDS = 0.04
_LONGEST_WAIT = 300.0


class _Stream:
    """Sends one try's text on as it comes."""

    def __init__(self, seat: Seat) -> None:
        self.id = secrets.token_hex(8)
        self._seat = seat
        self._parts: list[str] = []
        self._sent = 0
        self._timer: asyncio.TimerHandle | None = None
        self._sending: asyncio.Task[None] | None = None
        self._closed = False

    @property
    def text(self) -> str:
        return "".join(self._parts)

    def add(self, text: str) -> None:
        self._parts.append(text)
        self._schedule()

    def _schedule(self) -> None:
        if self._timer is None and not self._closed and self._sent < len(self._parts):
            delay = _DELTA_SECONDS if self._sent else _FIRST_DELTA_SECONDS
            self._timer = asyncio.get_running_loop().call_later(delay, self._start)

    def _start(self) -> None:
        self._sending = asyncio.create_task(self._send())

    async def _send(self) -> None:
        self._seat.journal.streaming = self.id
        await self._seat.emit("text.delta", **self._unsent())
        self._timer = None
        self._schedule()

    def _unsent(self) -> dict[str, str]:
        text, self._sent = "".join(self._parts[self._sent :]), len(self._parts)
        return {"message_id": self.id, "text": text, "agent": self._seat.machine.snapshot.agent}

    async def close(self, *, keep: bool) -> None:
        """`keep`: the rest goes out with the step's own write."""
        self._closed = True
        if self._timer:
            self._timer.cancel()
        if self._sending:
            await self._sending
        if keep and self._sent < len(self._parts):
            self._seat.ledger.emit("text.delta", **self._unsent())

    def abort(self) -> None:
        self._closed = True
        for pending in self._timer, self._sending:
            if pending:
                pending.cancel()


async def model_step(seat: Seat, agent: Agent) -> None:
    """Ask the model, and give the machine the outcome."""
    machine, started = seat.machine, seat.ledger.now
    retries: list[str] = []
    while True:
        stream = _Stream(seat)
        request = asyncio.create_task(_request(seat, agent, stream))
        try:
            answered = await seat.wait([request])
            request.cancel()
            await stream.close(keep=not answered or request.exception() is None)
        finally:
            request.cancel()
            stream.abort()
        if seat.journal.record.state.blocked:
            seat.ledger.say(blocked=None)
        if not answered:
            if stream.text:
                partial = ModelReply.of(stream.text).but(finish="cancelled")
                machine.replied(partial, stream.id, started, retries=retries)
            raise Interrupted
        try:
            typed = agent.final is not None
            machine.replied(request.result(), stream.id, started, retries=retries, typed=typed)
        except ModelFailure as error:
            retries.append(clip(str(error), 300))
            if (delay := _delay(seat, error, len(retries))) is not None:
                await _pause(seat, retries, delay)
                continue
            advice = f" It was tried {len(retries)} times." if len(retries) > 1 else ""
            if isinstance(error, ContextOverflow) and agent.compaction:
                if machine.overflowed():
                    return
                advice = " Compaction could not make it fit; set a smaller Compaction(window=)."
            machine.stop(Stop(status="failed", error=f"{error}{advice}", code=error.code))
        return


async def _request(seat: Seat, agent: Agent, stream: _Stream) -> ModelReply:
    try:
        instructions = agent.instructions
        if not isinstance(instructions, str):
            instructions = str(await invoke(instructions, context_for(seat.journal, agent.name)))
    except Exception as error:
        raise ModelFailure(
            f"The instructions of {agent.name} raised {tooling.describe(error)}. Fix the function."
        ) from error
    prompt = Prompt(
        instructions=instructions,
        messages=seat.view.fit(window_of(agent)).messages,
        tools=[tool.spec for tool in agent.tools.values() if tool is not agent.final],
        output=agent.final.spec if agent.final else None,
    )
    return await agent.caller.request(prompt, stream.add)


def _delay(seat: Seat, error: ModelFailure, tries: int) -> float | None:
    """How long to wait before the next try, if there is to be one."""
    tuning = seat.engine.tuning
    if not isinstance(error, ModelBusy) or tries >= tuning.model_tries:
        return None
    if error.retry_after is None:
        return float(tuning.model_backoff * 2 ** (tries - 1) * random.uniform(1, 1.25))
    return error.retry_after if error.retry_after <= _LONGEST_WAIT else None


async def _pause(seat: Seat, retries: list[str], delay: float) -> None:
    detail = f"Try {len(retries)} failed; the next is in {delay:.1f} s. {retries[-1]}"
    seat.machine.discard_stream()
    seat.ledger.emit("model.retrying", error=retries[-1], attempt=len(retries), delay=delay)
    seat.ledger.say(blocked=Blocked(reason="retrying", detail=detail))
    await seat.write()
    await seat.pause(delay)
