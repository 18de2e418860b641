"""Takes a copy of a turn as far as `advance` would before it ran a tool or called a model."""

from collections.abc import Coroutine, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from turnkeep.activities.advance.admission import admit
from turnkeep.activities.advance.deployed_code import DeployedCode
from turnkeep.activities.advance.flow_step import next_round
from turnkeep.activities.advance.lease import TurnLease
from turnkeep.activities.flow_replay import resumed
from turnkeep.activities.scope import check_state, load_state
from turnkeep.activities.worker_context import WorkerContext
from turnkeep.agents.flows.flow import Flow
from turnkeep.core.asks.models import Ask, ClosedAsk, Decision, Verdict
from turnkeep.core.errors import FlowChanged, FlowFailed, InvalidInput, Unavailable
from turnkeep.core.turn import actions
from turnkeep.core.turn.gates import InvalidCall, ValidCall
from turnkeep.core.turn.protocol import PendingInputs
from turnkeep.core.turn.snapshot import Call
from turnkeep.store import Claim

T = TypeVar("T")

Effect = Literal["parked", "failed", "refused", "asked_again", "handed_over"]

_GO_AHEAD: dict[str, Verdict] = {
    "approval": "approve",
    "breakpoint": "resume",
    "unknown_outcome": "resolve",
}


class _DryLease(TurnLease):
    """Its changes stay in memory."""

    async def write(self) -> None:
        pass

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        return await work


@dataclass
class Forecast:
    effects: list[tuple[Effect, str]] = field(default_factory=list)
    """Each with why."""
    unchecked: list[str] = field(default_factory=list)
    skipped_guards: set[tuple[str, str]] = field(default_factory=set)
    """The agents and guard methods that a worker would also consult."""


class DryRun:
    """Give it a worker whose app has no guards, since a guard may call a model."""

    def __init__(self, worker: WorkerContext, claim: Claim) -> None:
        self._worker = worker
        self._lease = _DryLease(worker, claim)
        self._machine = self._lease.machine
        self._code = DeployedCode(self._lease, activity_attempt=worker.tuning.deploy_tries)
        self._found = Forecast()

    async def forecast(self) -> Forecast:
        machine, claim = self._machine, self._lease.claim
        if claim.cancel or machine.is_ending or machine.is_overdue:
            return self._found
        try:
            if await self._state_fits():
                await (self._go_on() if claim.snapshot else self._start())
        except FlowChanged as error:
            self._add("parked", str(error))
        except (InvalidInput, FlowFailed) as error:
            self._add("failed", str(error))
        except Unavailable as error:
            self._found.unchecked.append(str(error))
        finally:
            self._worker.flows.drop(claim.turn)
        return self._found

    def _add(self, effect: Effect, why: str) -> None:
        self._found.effects.append((effect, why))

    async def _state_fits(self) -> bool:
        lease = self._lease
        lease.claim.head = await load_state(self._worker, lease.journal, lease.claim.head)
        try:
            check_state(self._worker, lease.journal)
        except Unavailable as error:
            self._add("parked", str(error))
            return False
        return True

    async def _start(self) -> None:
        has_message = self._lease.journal.request.text is not None
        await admit(self._lease, PendingInputs())
        if (state := self._machine.tx.state).status == "failed":
            self._add("failed", state.error or "")
        elif has_message:
            self._found.skipped_guards.add((self._machine.snapshot.agent, "message"))

    async def _go_on(self) -> None:
        lease, snapshot = self._lease, self._machine.snapshot
        self._machine.view_loaded(await self._worker.views.load(lease.claim.session, snapshot.tip))
        agent = await self._code.declared(snapshot.agent)
        if agent.name != snapshot.agent:
            why = f"The app no longer has the agent {snapshot.agent}, so {agent.name} takes over."
            self._add("handed_over", why)
        if isinstance(agent, Flow) and lease.journal.request.kind == "message":
            await self._replay(agent)
        await self._check_calls()
        await self._code.with_its_tools(agent)

    async def _replay(self, flow: Flow[Any]) -> None:
        if self._machine.snapshot.calls:
            async with resumed(self._worker, flow, self._lease.journal, self._machine.view.links):
                pass
        else:
            await next_round(self._lease, flow)

    async def _check_calls(self) -> None:
        """As if everyone who is asked now said to go ahead."""
        machine, before = self._machine, {call.key: call for call in self._machine.snapshot.calls}
        ids = [call.ask.id for call in before.values() if call.ask]
        asks = await self._worker.backend.store.inbox.load(self._lease.claim.session, ids)
        machine.inputs_received(PendingInputs(closed_asks=dict(self._go_aheads(asks))))
        if not isinstance(action := machine.next_action(), actions.ValidateCalls):
            return
        validations = await self._code.validate(action.calls)
        machine.calls_validated(validations)
        after = {call.key: call for call in machine.snapshot.calls}
        for key, found in validations.items():
            self._found.skipped_guards.add((before[key].agent, "call"))
            # No code has accepted such a call yet, so this code changes nothing for it.
            if before[key].kind is not None:
                self._compare(before[key], found, after.get(key))
            if isinstance(found, ValidCall) and key in after and after[key].stage == "ready":
                self._compare_previews(after[key])

    def _compare_previews(self, call: Call) -> None:
        """Only whether there is one, since a preview reads the app's real systems."""
        record, (tool, _) = self._machine.tx.call_record(call.key), self._code.validated[call.key]
        if record.let_through and bool(record.preview) != bool(tool.preview):
            change = "gained a" if tool.preview else "lost its"
            self._add(
                "asked_again", f"The call of {call.tool} would ask again: it has {change} preview."
            )

    def _go_aheads(self, asks: list[Ask]) -> Iterator[tuple[str, ClosedAsk]]:
        for ask in asks:
            if ask.is_edited:
                # Only the workflow has an edit whole.
                self._found.unchecked.append(f"Someone has edited the call of {ask.tool}.")
            elif ask.status == "expired" or any(v.verdict in ("deny", "answer") for v in ask.votes):
                continue
            elif verdict := _GO_AHEAD.get(ask.kind):
                decision = Decision(ask=ask.id, verdict=verdict, by="check", outcome="retry")
                yield ask.id, ClosedAsk(decision=decision)

    def _compare(self, before: Call, found: ValidCall | InvalidCall, after: Call | None) -> None:
        if isinstance(found, InvalidCall):
            self._add("refused", f"The call of {before.tool} would not run: {found.text}")
            return
        # An approval follows a breakpoint under any code.
        was_cleared = before.ask.kind != "breakpoint" if before.ask else before.stage != "new"
        if not (was_cleared and after and after.ask and after.ask.kind == "approval"):
            return
        if after.digest != before.digest:
            why = "its arguments now validate to something else"
        elif after.connection != before.connection:
            why = "its toolset now uses another connection"
        else:
            why = "its approval policy is stricter now"
        self._add("asked_again", f"The call of {before.tool} would need a new approval: {why}.")
