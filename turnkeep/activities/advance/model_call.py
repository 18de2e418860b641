"""One model call: the request, its streamed text, and the only layer of retries."""

import asyncio
import secrets
from functools import partial
from typing import TYPE_CHECKING

from turnkeep.activities.advance.answer_review import review
from turnkeep.activities.advance.backoff import Backoff
from turnkeep.activities.advance.lease import Interrupted, TurnLease
from turnkeep.activities.budgets import within_budget
from turnkeep.activities.guards import Guards
from turnkeep.activities.scope import Scope
from turnkeep.agents.agent import Agent
from turnkeep.agents.user_code import invoke
from turnkeep.core.errors import ModelFailure, describe
from turnkeep.core.messages import ModelReply, Prompt
from turnkeep.core.turn.answers import Review

if TYPE_CHECKING:
    from turnkeep.agents.model import ModelCaller

# The first words go out almost at once; later ones are gathered, since each write is synced to disk.
_FIRST_DELTA_SECONDS = 0.005
_DELTA_SECONDS = 0.04


class _Stream:
    """Writes one attempt's text as events, as it arrives. While it is `held`, it writes none."""

    def __init__(self, lease: TurnLease, *, held: bool) -> None:
        self._lease = lease
        self.held = held
        self._begin()

    def _begin(self) -> None:
        self.id = secrets.token_hex(8)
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

    def release(self, text: str) -> None:
        """`text` takes the place of what was held, and goes out with the step's own write."""
        self._parts, self.held = [text] if text else [], False

    def _schedule(self) -> None:
        if (
            self._timer is None
            and not (self._closed or self.held)
            and self._sent < len(self._parts)
        ):
            delay = _DELTA_SECONDS if self._sent else _FIRST_DELTA_SECONDS
            self._timer = asyncio.get_running_loop().call_later(delay, self._start)

    def _start(self) -> None:
        self._sending = asyncio.create_task(self._send())

    async def _send(self) -> None:
        self._lease.machine.stream_started(self.id)
        agent = self._lease.machine.snapshot.agent
        await self._lease.emit("text.delta", message_id=self.id, text=self._unsent(), agent=agent)
        self._timer = None
        self._schedule()

    def _unsent(self) -> str:
        text, self._sent = "".join(self._parts[self._sent :]), len(self._parts)
        return text

    async def close(self, *, keep: bool) -> None:
        """`keep`: the rest goes out with the step's own write."""
        self._closed = True
        if self._timer:
            self._timer.cancel()
        if self._sending:
            await self._sending
        if keep and not self.held and self._sent < len(self._parts):
            self._lease.machine.stream_ended(self.id, self._unsent())

    async def withdraw(self) -> None:
        """A fallback model takes over, and its text is a new message."""
        self._closed, self._parts = True, self._parts[: self._sent]
        if self._timer:
            self._timer.cancel()
        if self._sending:
            # Shielded, since `close` waits for the same write if the request is cancelled now.
            await asyncio.shield(self._sending)
            await self._lease.emit("text.discarded", message_id=self.id)
        self._begin()

    def abort(self) -> None:
        self._closed = True
        for pending in self._timer, self._sending:
            if pending:
                pending.cancel()


async def call_model(lease: TurnLease, agent: Agent, caller: "ModelCaller") -> None:
    """Ask the model, and report the outcome to the machine."""
    machine, started = lease.machine, lease.machine.tx.now
    backoff = Backoff(lease.worker.tuning)
    scope = lease.scope(agent.name)
    while True:
        stream = _Stream(lease, held=bool(Guards(scope).on("answer")))
        request = asyncio.create_task(_request(lease, scope, agent, caller, stream))
        try:
            finished = await lease.wait([request])
            request.cancel()
            await stream.close(keep=not finished or request.exception() is None)
        finally:
            request.cancel()
            stream.abort()
        machine.blocked(None)
        if not finished:
            if stream.text and not stream.held:
                partial = ModelReply.of(stream.text).replace(finish="cancelled")
                machine.model_replied(partial, stream.id, started, backoff.errors)
            raise Interrupted
        try:
            reply, verdict = request.result()
            machine.model_replied(reply, stream.id, started, backoff.errors, verdict)
        except ModelFailure as error:
            delay = backoff.failed(error, machine.tx.now, had_text=bool(stream.text))
            if delay is not None:
                await wait_to_retry(lease, backoff, delay)
                continue
            machine.model_failed(error, backoff.tries)
        return


async def wait_to_retry(lease: TurnLease, backoff: Backoff, delay: float) -> None:
    lease.machine.model_retrying(backoff.errors[-1], backoff.tries, delay)
    await lease.write()
    await lease.sleep(delay)


async def _request(
    lease: TurnLease, scope: Scope, agent: Agent, caller: "ModelCaller", stream: _Stream
) -> tuple[ModelReply, Review]:
    machine, guards, final = lease.machine, Guards(scope), agent.final
    prompt = Prompt(
        instructions=await _instructions(scope, agent),
        messages=machine.prompt_messages(),
        tools=[tool.spec for tool in agent.tools.values() if tool is not final],
        output=final.spec if final else None,
        native_output=final.native if final else None,
        native_tools=agent.native_tools,
        guard=guards.request,
        trace_input=not machine.has_drafts,
        trace_output=not stream.held,
    )
    ask = partial(within_budget, lease.worker, lease.claim.session)
    if (recovery := machine.snapshot.recovery) and recovery.probing:
        return await ask(lambda: caller.request(prompt, lambda _: None)), Review()
    reply, verdict = await review(
        await ask(lambda: caller.request(prompt, stream.add, stream.withdraw)), final, guards
    )
    if stream.held and not verdict.withheld:
        stream.release(reply.text)
    return reply, verdict


async def _instructions(scope: Scope, agent: Agent) -> str:
    if isinstance(agent.instructions, str):
        return agent.instructions
    try:
        with scope.reading(f"The instructions function of {agent.name}") as ctx:
            return str(await invoke(agent.instructions, ctx))
    except Exception as error:
        raise ModelFailure(
            f"The instructions of {agent.name} raised {describe(error)}. Fix the function."
        ) from error
