"""What a validated call passes before it runs. Part of the turn machine.

First its breakpoint, then its approval. After those, its kind decides: a user's tool becomes ready,
and a handoff, a delegation, a question, a wait or a final answer is carried out here.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import assert_never

from turnkeep.core.asks.models import Ask, AskKind, ClosedAsk, Grant, Policy, ValidatedArgs
from turnkeep.core.asks.previews import Preview
from turnkeep.core.limits import MAX_GRANTS, StoredLimits
from turnkeep.core.messages import ToolResult
from turnkeep.core.text import clip
from turnkeep.core.turn import endings, results
from turnkeep.core.turn.delegation import delegate
from turnkeep.core.turn.plans import Plan, Question, Task, WaitFor
from turnkeep.core.turn.previews import Previews
from turnkeep.core.turn.snapshot import Call, CallKind, Ending, GuardVerdict
from turnkeep.core.turn.state import PREVIEW_CHARS
from turnkeep.core.turn.tool_calls import ToolCalls
from turnkeep.core.turn.transaction import TurnTransaction
from turnkeep.core.wire import JsonObject

_READ_RESULTS_FIRST = (
    "The answer was not accepted, because a call beside it failed, was denied or was changed. "
    "Read the results, then answer again."
)


@dataclass(frozen=True, slots=True)
class ValidCall:
    """What the deployed code says about a call that it accepts."""

    kind: CallKind
    validated: ValidatedArgs
    parameters: JsonObject
    """The tool's JSON schema."""
    policies: Sequence[Policy] = ()
    """The call needs an approval under each."""
    target: str | None = None
    """The agent that it hands off or delegates to."""
    target_limits: StoredLimits | None = None
    task_queue: str | None = None
    substantive: bool = True
    requesters: Sequence[str] = ()
    """Given if a policy bars them from approving."""
    connection: str | None = None
    guard_verdict: GuardVerdict | None = None
    plan: Plan | None = None
    description: str | None = None
    preview: Preview | None = None
    """Given if `Gates.wants_preview` says so, and the tool has one."""


@dataclass(frozen=True, slots=True)
class InvalidCall:
    """Why a call cannot run, for the model to read."""

    text: str
    kind: CallKind | None = None
    cause: str | None = None


class Gates:
    def __init__(self, tx: TurnTransaction, calls: ToolCalls, previews: Previews) -> None:
        self._tx = tx
        self._calls = calls
        self._previews = previews

    def wants_preview(self, call: Call, valid: ValidCall) -> bool:
        """Whether `apply` will open an ask that needs a new preview. Changes nothing."""
        digest = valid.validated.digest
        if self._previews.is_fixed(call, digest):
            return False
        if (call.digest, call.connection) != (digest, valid.connection):
            call = call.replace(digest=digest, connection=valid.connection, approved_digest=None)
        return self._breaks(call, valid, self._tx.snapshot.break_at_next_step) or not all(
            call.is_approved_under(policy) or self._grant_for(call, policy, valid.requesters)
            for policy in self._policies(call, valid)
        )

    def apply(self, validations: Mapping[str, ValidCall | InvalidCall]) -> Ending | None:
        """Take each call, by its key, as far as it can go. Returns a limit that ends the turn."""
        tx, calls = self._tx, self._calls
        # Read once, so that a step stops at every call of the reply.
        stepping, ending = tx.snapshot.break_at_next_step, None
        for key, found in validations.items():
            call = calls.get(key)
            if call.stage == "running":
                call = self._recover(call, found)
            if call.stage == "lost":
                continue
            if isinstance(found, InvalidCall):
                if found.kind == "output":
                    tx.count_bad_reply(f"The last had {found.text}")
                calls.finish(
                    call,
                    results.invalid(found.text, call.unknown_reason).replace(cause=found.cause),
                )
            else:
                call = self._record(call, found)
                ending = ending or self._check_gates(call, found, stepping)
        # A call that stayed new would be validated again, for ever.
        assert ending or all(c.stage != "new" for c in tx.snapshot.calls if c.key in validations)
        return ending

    def _recover(self, call: Call, found: ValidCall | InvalidCall) -> Call:
        """For a call that an earlier run of `advance` began and did not finish."""
        if call.kind == "read":
            return self._calls.move(call, "resumed")
        if isinstance(found, ValidCall) and found.kind == "once":
            # A deploy has made its tool unsafe to repeat.
            self._tx.update_call_record(call.key, validated=found.validated)
            return self._calls.move(
                call, "no result", kind="once", unknown_reason=results.WORKER_LOST
            )
        return self._calls.move(call, "resumed", unknown_reason=results.WORKER_LOST)

    def _record(self, call: Call, valid: ValidCall) -> Call:
        known = self._tx.call_record(call.key).validated
        if known != valid.validated and (known or valid.kind in ("once", "idempotent")):
            self._tx.update_call_record(call.key, validated=valid.validated)
        if valid.requesters:
            self._tx.update_call_record(call.key, requesters=list(valid.requesters))
        if valid.guard_verdict:
            self._tx.update_call_record(call.key, guard_verdict=valid.guard_verdict)
        if call.connection != valid.connection:
            # An approval holds only for the account that the call would have used then.
            call = self._calls.update(call, connection=valid.connection, approved_digest=None)
        if isinstance(valid.plan, Task) and valid.plan.thread != call.thread:
            call = self._calls.update(call, thread=valid.plan.thread)
        kind, digest = valid.kind, valid.validated.digest
        queue, substantive = valid.task_queue, valid.substantive
        if (call.kind, call.digest, call.task_queue, call.substantive) == (
            kind, digest, queue, substantive,
        ):  # fmt: skip
            return call  # an update would cost a write
        return self._calls.update(
            call, kind=kind, digest=digest, task_queue=queue, substantive=substantive
        )

    def _breaks(self, call: Call, valid: ValidCall, stepping: bool) -> bool:
        return not call.breakpoint_passed and (
            stepping
            or self._previews.change(call, "breakpoint") is not None
            or any(b.matches(call.tool, valid.validated.args) for b in self._tx.snapshot.break_on)
        )

    def _policies(self, call: Call, valid: ValidCall) -> Sequence[Policy]:
        change = self._previews.change(call, "approval")
        return valid.policies or ([change.policy or Policy()] if change else [])

    def _check_gates(self, call: Call, valid: ValidCall, stepping: bool) -> Ending | None:
        snapshot = self._tx.snapshot
        if self._breaks(call, valid, stepping):
            self._tx.update_snapshot(break_at_next_step=False)
            self._calls.hold(call, self._new_ask(call, "breakpoint", valid))
            return None
        for policy in self._policies(call, valid):
            if call.is_approved_under(policy) or self._use_grant(call, policy, valid.requesters):
                continue
            earlier = snapshot.denials.get(call.tool, 0) - (call.tool in snapshot.denied_this_round)
            if snapshot.limits.denials is not None and earlier >= snapshot.limits.denials:
                return endings.limit_reached("denials", snapshot.limits)
            self._calls.hold(call, self._new_ask(call, "approval", valid).replace(policy=policy))
            return None
        return self._dispatch(call, valid)

    def _dispatch(self, call: Call, valid: ValidCall) -> Ending | None:
        plan = valid.plan
        match valid.kind:
            case "read" | "idempotent" | "once":
                if call.stage == "new":
                    self._calls.move(call, "cleared")
            case "question":
                assert isinstance(plan, Question)
                ask = self._new_ask(call, "question", valid).replace(
                    detail=clip(plan.text, PREVIEW_CHARS),
                    policy=plan.policy,
                    answer_schema=plan.schema,
                    secret=plan.secret,
                    checks_answer=plan.secret or plan.schema is not None,
                )
                self._calls.hold(call, ask)
            case "wait":
                assert isinstance(plan, WaitFor)
                self._calls.wait(call, plan)
            case "handoff":
                return self._hand_off(call, valid)
            case "delegate":
                assert isinstance(plan, Task)
                assert valid.target
                delegate(self._tx, self._calls, call, valid.target, plan)
            case "output":
                if call.stage == "new":
                    self._tx.update_call_record(call.key, validated=valid.validated)
                    self._calls.move(call, "cleared")
            case other:
                assert_never(other)
        return None

    def settle_answers(self) -> None:
        """Once the reply's other calls are done, accept its final answer, or send that back.

        It is sent back if one of them failed, was denied or was changed.
        """
        tx = self._tx
        live = [call for call in tx.snapshot.calls if call.stage != "done"]
        if any((call.kind, call.stage) != ("output", "ready") for call in live):
            return
        for call in live:
            if tx.snapshot.round_changed:
                self._calls.finish(call, results.failed(_READ_RESULTS_FIRST))
                continue
            if not tx.snapshot.has_final_answer:
                validated = tx.call_record(call.key).validated
                assert validated
                tx.update_snapshot(has_final_answer=True)
                tx.update_state(output=validated.args["answer"])
            self._calls.finish(call, ToolResult(text="The answer was accepted."))

    def _new_ask(self, call: Call, kind: AskKind, valid: ValidCall) -> Ask:
        self._tx.update_call_record(call.key, validated=valid.validated)
        ask = self._calls.new_ask(call, kind).replace(
            digest=valid.validated.digest, parameters=valid.parameters
        )
        if kind == "question":
            return ask
        return self._previews.shown_on(
            ask.replace(description=valid.description), call, valid.preview
        )

    def _grant_for(self, call: Call, policy: Policy, requesters: Sequence[str]) -> Grant | None:
        if self._previews.change(call, "approval"):
            return None  # A person was asked about this call, so one must see its new preview.
        about = call.agent, call.tool, call.connection, policy, requesters
        return next((each for each in self._tx.snapshot.tip.grants if each.allows(*about)), None)

    def _use_grant(self, call: Call, policy: Policy, requesters: Sequence[str]) -> bool:
        """Approve the call if an earlier approval was given for the rest of the session."""
        if grant := self._grant_for(call, policy, requesters):
            self._calls.approve(call, grant.policy)
            self._tx.update_call_record(call.key, grant=grant.ask)
        return grant is not None

    def _hand_off(self, call: Call, valid: ValidCall) -> Ending | None:
        tx, snapshot, target = self._tx, self._tx.snapshot, valid.target
        assert target
        if snapshot.agent != call.agent:
            self._calls.finish(call, results.invalid(f"the work already went to {snapshot.agent}."))
            return None
        if snapshot.limits.handoffs is not None and snapshot.handoffs >= snapshot.limits.handoffs:
            return endings.limit_reached("handoffs", snapshot.limits)
        tx.update_snapshot(agent=target, handoffs=snapshot.handoffs + 1)
        if valid.target_limits:
            limits = snapshot.limits.tightest(valid.target_limits)
            deadline = tx.journal.request.deadline(limits, tx.state.started_at or tx.now)
            tx.update_snapshot(limits=limits, deadline=deadline)
        self._calls.finish(call, ToolResult(text=f"{target} takes over.", handoff=target))
        tx.emit("agent.changed", agent=target, previous=call.agent)
        return None

    def ask_closed(self, call: Call, closed: ClosedAsk) -> None:
        """Act on how `call`'s ask closed. A call that goes on is validated and gated again."""
        tx, calls, decision, ask = self._tx, self._calls, closed.decision, call.ask
        assert ask
        call = calls.update(call, ask=None)
        if ask.kind != "unknown_outcome" and calls.finish_if_returned(call):
            return
        if decision and decision.verdict in ("approve", "resume"):
            if closed.edit:
                call = self._edit(call, closed.edit, closed.edited_by)
            self._previews.let_through(call, ask.kind, closed)
        if decision is None or decision.verdict == "deny":
            self._count_denial(call.tool)
            calls.finish(call, results.denied(decision, call.unknown_reason))
        elif decision.verdict == "approve":
            denials = {tool: n for tool, n in tx.snapshot.denials.items() if tool != call.tool}
            tx.update_snapshot(denials=denials)
            calls.move(calls.approve(call, ask.policy), "ask closed")
            if closed.remembered_by:
                self._add_grant(call, ask, closed.remembered_by)
        elif decision.verdict == "answer":
            calls.finish(call, results.answered(decision, instead=call.kind != "question"))
        elif decision.verdict == "resume":
            tx.count_breakpoint(call.tool, step=decision.step)
            calls.move(call, "ask closed", breakpoint_passed=True)
        else:
            assert decision.outcome
            note = decision.note or decision.reason or decision.text
            calls.resolve(call, decision.outcome, decision.result, decision.by, note)

    def _edit(self, call: Call, edit: ValidatedArgs, by: str | None) -> Call:
        record = self._tx.call_record(call.key)
        if record.validated and not call.edited_by:
            self._tx.update_call_record(call.key, asked_args=record.validated.args)
        self._tx.update_call_record(call.key, validated=edit)
        return self._calls.update(call, digest=edit.digest, edited_by=by, approved_digest=None)

    def _add_grant(self, call: Call, ask: Ask, by: list[str]) -> None:
        tip = self._tx.snapshot.tip
        grant = Grant(
            ask=ask.id,
            agent=call.agent,
            tool=call.tool,
            policy=ask.policy,
            by=by,
            connection=call.connection,
        )
        self._tx.update_snapshot(tip=tip.replace(grants=[*tip.grants, grant][-MAX_GRANTS:]))
        made = self._tx.call_record(call.key).grants_made or []
        self._tx.update_call_record(call.key, grants_made=[*made, ask.id])

    def _count_denial(self, tool: str) -> None:
        snapshot = self._tx.snapshot
        if tool not in snapshot.denied_this_round:
            self._tx.update_snapshot(
                denials={**snapshot.denials, tool: snapshot.denials.get(tool, 0) + 1},
                denied_this_round=[*snapshot.denied_this_round, tool],
            )
