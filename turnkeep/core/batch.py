"""The calls of one reply, from the model's word to their results in the chain.

Each call gets one `tool.started` when the batch opens and one `tool.completed` when its outcome is
known. Results are chained in call order, whatever order they come in.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from turnkeep.core import results
from turnkeep.core.asks import Ask, AskKind, Checked, Grant, Outcome, Policy, Ruling
from turnkeep.core.ledger import Ledger, limit_reached
from turnkeep.core.limits import MAX_CONTEXT_BYTES, MAX_GRANTS, Bounds
from turnkeep.core.messages import ToolCall, ToolResult
from turnkeep.core.protocol import Tried
from turnkeep.core.requests import SUBSESSION, Request, root_of
from turnkeep.core.snapshot import Call, Mode, Note, Stop
from turnkeep.core.state import PREVIEW_CHARS, TurnState
from turnkeep.core.wire import JsonObject, clip, digest, parse_storable


@dataclass(frozen=True, slots=True)
class Plan:
    """What the deployed code makes of a call."""

    mode: Mode
    checked: Checked
    parameters: JsonObject
    policy: Policy | None = None
    target: str | None = None
    """The agent that it hands off or delegates to."""
    limits: Bounds | None = None
    """Those that the target brings."""
    task_queue: str | None = None
    substantive: bool = True


@dataclass(frozen=True, slots=True)
class Refusal:
    """Why a call cannot run, for the model to read."""

    text: str
    mode: Mode | None = None


class Batch:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    @property
    def calls(self) -> list[Call]:
        return self._ledger.snapshot.calls

    def get(self, key: str) -> Call:
        return next(call for call in self.calls if call.key == key)

    def update(self, call: Call, **changes: Any) -> Call:
        new = self.get(call.key).but(**changes)
        self._ledger.set(calls=[new if c.key == call.key else c for c in self.calls])
        return new

    def open(self, calls: Sequence[ToolCall], agent: str, first: int = 0) -> None:
        ledger = self._ledger
        # Never the provider's call id: those repeat.
        scope = ledger.turn, ledger.journal.record.origin, ledger.snapshot.tip.ref, "tool"
        opened = [
            Call(key=digest(*scope, at), position=at, id=call.id, tool=call.tool, agent=agent)
            for at, call in enumerate(calls[first:], first)
        ]
        ledger.set(calls=opened, denied=[])
        for call in opened:
            args = _shown_args(calls[call.position].args)
            ledger.emit("tool.started", call=call.key, tool=call.tool, agent=agent, args=args)

    def finish(self, call: Call, result: ToolResult, ran: Note | None = None) -> None:
        ledger = self._ledger
        call = self.get(call.key)
        known = ledger.journal.notes.get(call.key, Note())
        result = result.but(call_id=call.id, tool=call.tool, grant=known.grant)
        if call.edited_by and known.checked:
            result = results.edited(result, call.edited_by, known.checked.args)
        times = ran or known
        ledger.note(
            call.key,
            result=result,
            started_at=times.started_at or ledger.now,
            ended_at=times.ended_at or ledger.now,
        )
        if call.ask:
            ledger.change.withdrawn.append(call.ask.id)
        self.update(call, stage="done", ask=None, child=None)
        if call.mode and call.substantive:
            ledger.set(work=ledger.snapshot.work + 1)
        ledger.emit(
            "tool.completed",
            call=call.key,
            tool=call.tool,
            agent=call.agent,
            status=result.status,
            result=clip(result.shown, PREVIEW_CHARS),
        )
        self._chain_finished()

    def _chain_finished(self) -> None:
        ledger = self._ledger
        while self.calls and (call := self.calls[0]).stage == "done":
            note = ledger.journal.notes.pop(call.key)
            assert note.result
            ledger.append(
                note.result, call.agent, started_at=note.started_at, ended_at=note.ended_at
            )
            ledger.change.notes[call.key] = None
            ledger.change.spent_tries += [t for t in ledger.journal.tries if t.startswith(call.key)]
            ledger.set(calls=self.calls[1:])

    def inspected(self, plans: Mapping[str, Plan | Refusal]) -> Stop | None:
        """Take each call through its gates: the breakpoint first, then the approval."""
        ledger = self._ledger
        stepping, stop = ledger.snapshot.stepping, None
        for key, plan in plans.items():
            call = self.get(key)
            if call.stage == "running" and call.mode != "read":
                # An earlier driver began it. If it does not run again, that is all we know.
                call = self.update(call, stage="new", doubt=results.CUT_OFF)
                if isinstance(plan, Plan) and plan.mode == "once":
                    ledger.note(key, checked=plan.checked)
                    self.update(call, stage="lost", mode="once")
                    continue
            elif call.stage == "running":
                call = self.update(call, stage="new")
            if isinstance(plan, Refusal):
                if plan.mode == "output":
                    ledger.set(mistakes=ledger.snapshot.mistakes + 1)
                self.finish(call, results.refused(plan.text, call.doubt))
                continue
            wanted = {
                "mode": plan.mode,
                "digest": plan.checked.digest,
                "task_queue": plan.task_queue,
                "substantive": plan.substantive,
            }
            if any(getattr(call, name) != value for name, value in wanted.items()):
                call = self.update(call, **wanted)
            known = ledger.journal.notes.get(key, Note())
            if known.checked != plan.checked and (
                plan.mode in ("once", "idempotent") or known.checked
            ):
                ledger.note(key, checked=plan.checked)
            stop = stop or self._gate(call, plan, stepping)
        return stop

    def _gate(self, call: Call, plan: Plan, stepping: bool) -> Stop | None:
        ledger, args = self._ledger, plan.checked.args
        snapshot = ledger.snapshot
        if not call.stopped and (
            stepping or any(point.stops(call.tool, args) for point in snapshot.break_on)
        ):
            ledger.set(stepping=False)
            self._ask(call, "breakpoint", plan)
        elif plan.policy and not (call.may_run(plan.policy) or self._granted(call, plan.policy)):
            allowed = snapshot.limits.denials
            denials = snapshot.denials.get(call.tool, 0) - (call.tool in snapshot.denied)
            if allowed is not None and denials >= allowed:
                return limit_reached("denials", snapshot.limits)
            self._ask(call, "approval", plan, policy=plan.policy)
        elif plan.mode == "question":
            self._ask(call, "question", plan, detail=clip(args["question"], PREVIEW_CHARS))
        elif plan.mode == "handoff":
            return self._hand_off(call, plan)
        elif plan.mode == "delegate":
            self._delegate(call, plan)
        elif plan.mode == "output":
            if not snapshot.answered:
                ledger.set(answered=True)
                ledger.say(output=args["answer"])
            self.finish(call, ToolResult(text="The answer was accepted."))
        elif call.stage == "new":
            self.update(call, stage="ready")
        return None

    def _granted(self, call: Call, policy: Policy) -> bool:
        ledger = self._ledger
        for grant in ledger.snapshot.tip.grants:
            if grant.allows(call.agent, call.tool, policy, ledger.journal.request.by):
                self.update(call, approved=call.digest, policy=grant.policy)
                ledger.note(call.key, grant=grant.ask)
                return True
        return False

    def _remember(self, call: Call, ask: Ask, by: list[str]) -> None:
        tip = self._ledger.snapshot.tip
        grant = Grant(ask=ask.id, agent=call.agent, tool=call.tool, policy=ask.policy, by=by)
        self._ledger.set(tip=tip.but(grants=[*tip.grants, grant][-MAX_GRANTS:]))

    def _ask(self, call: Call, kind: AskKind, plan: Plan, **fields: Any) -> None:
        self._ledger.note(call.key, checked=plan.checked)
        self._hold(
            call,
            kind,
            args=plan.checked.args,
            digest=plan.checked.digest,
            parameters=plan.parameters,
            **fields,
        )

    def _hold(self, call: Call, kind: AskKind, **fields: Any) -> None:
        ask = self._ledger.draft(
            kind, f"{call.key}:{call.digest}", agent=call.agent, tool=call.tool, call=call.key,
            position=call.position, **fields,
        )  # fmt: skip
        self.update(call, stage="held", ask=ask)

    def _hand_off(self, call: Call, plan: Plan) -> Stop | None:
        ledger = self._ledger
        snapshot = ledger.snapshot
        if snapshot.agent != call.agent:
            self.finish(call, results.refused(f"the work already went to {snapshot.agent}."))
            return None
        if snapshot.limits.handoffs is not None and snapshot.handoffs >= snapshot.limits.handoffs:
            return limit_reached("handoffs", snapshot.limits)
        ledger.set(agent=plan.target, handoffs=snapshot.handoffs + 1)
        if plan.limits:
            limits = snapshot.limits.tightest(plan.limits)
            started = ledger.journal.record.state.started_at or ledger.now
            ledger.set(limits=limits, deadline=deadline_of(limits, started, ledger.journal.request))
        self.finish(call, ToolResult(text=f"{plan.target} takes over.", handoff=plan.target))
        ledger.emit("agent.changed", agent=plan.target, previous=call.agent)
        return None

    def _delegate(self, call: Call, plan: Plan) -> None:
        ledger = self._ledger
        lineage, request = ledger.lineage(), ledger.journal.request
        width = ledger.snapshot.limits.fan_out
        if any(
            holder.limits.depth is not None and len(lineage) - level > holder.limits.depth
            for level, holder in enumerate(lineage)
        ):
            self.finish(call, results.refused("the depth limit is reached. Do the task yourself."))
        elif width is not None and len(ledger.snapshot.children) >= width:
            self.finish(call, results.refused(f"the fan_out limit is {width} sub-agents at once."))
        else:
            root = root_of(request.session)
            child = Request(
                session=root + SUBSESSION + call.child_id,
                text=plan.checked.args["task"],
                agent=plan.target,
                by=request.by,
                labels=request.labels,
                context=request.context,
                break_on=ledger.snapshot.break_on,
                parents=lineage,
                traceparent=request.traceparent,
                sent_at=ledger.now,
            )
            ledger.change.children[call.child_id] = child
            ledger.note(call.key, started_at=ledger.now)
            self.update(call, stage="running", child=child.bare().but(labels={}))

    def child_ended(self, call: Call, state: TurnState | None) -> None:
        if state:
            # The sub-agent has counted itself against the limits already.
            self._ledger.say(usage=self._ledger.journal.record.state.usage + state.usage)
        self.finish(call, results.of_child(state))

    def rule(self, call: Call, ruling: Ruling) -> None:
        """Act on the ruling that closed `call`'s ask."""
        ledger, decision = self._ledger, ruling.decision
        ask = call.ask
        assert ask
        call = self.update(call, stage="new", ask=None)
        if ruling.edit and decision and decision.verdict in ("approve", "resume"):
            ledger.note(call.key, checked=ruling.edit)
            call = self.update(call, digest=ruling.edit.digest, edited_by=ruling.edited_by)
        if decision is None or decision.verdict == "deny":
            self._count_denial(call.tool)
            self.finish(call, results.denied(decision, call.doubt))
        elif decision.verdict == "approve":
            ledger.set(denials={t: n for t, n in ledger.snapshot.denials.items() if t != call.tool})
            self.update(call, approved=call.digest, policy=ask.policy)
            if ruling.remembered_by:
                self._remember(call, ask, ruling.remembered_by)
        elif decision.verdict == "answer":
            self.finish(call, results.answered(decision, instead=call.mode != "question"))
        elif decision.verdict == "resume":
            ledger.pass_stop(call.tool, decision.step)
            self.update(call, stopped=True)
        else:
            assert decision.outcome
            self.resolve(call, decision.outcome, decision.result, decision.by)

    def _count_denial(self, tool: str) -> None:
        snapshot = self._ledger.snapshot
        if tool not in snapshot.denied:
            denials = {**snapshot.denials, tool: snapshot.denials.get(tool, 0) + 1}
            self._ledger.set(denials=denials, denied=[*snapshot.denied, tool])

    def review_try(self, call: Call, tried: Tried | None) -> None:
        """Learn what became of a ready `once` call, from its journal and from Temporal."""
        ran = self._late(call)
        told = tried if tried and tried.attempt == call.attempt else None
        if ran and ran.result:
            self.finish(call, ran.result, ran)
        elif ran or (told and told.outcome != "not_started"):
            # Temporal's word is enough: a Redis that lost writes would lack the marker too.
            doubt = (told and told.outcome == "lost" and told.detail) or results.CUT_OFF
            self._ledger.note(call.key, started_at=ran and ran.started_at)
            self.update(call, stage="lost", doubt=doubt, lingers=bool(told and told.lingers))
        elif told:
            # A new number fences out a copy of the activity that has yet to start.
            self.update(call, stage="new", tries=call.tries + 1)

    def ask_outcome(self, call: Call) -> None:
        checked = self._ledger.journal.notes[call.key].checked
        args = checked.args if checked else {}
        # A retry repeats the effect, so only those who could approve the call may settle it.
        policy = (call.policy or Policy()).but(expires=None, quorum=1)
        self._hold(
            call,
            "unknown_outcome",
            args=args,
            policy=policy,
            detail=call.doubt,
            attempt=call.attempt,
        )

    def resolve(self, call: Call, outcome: Outcome, result: Any, by: str) -> None:
        late = self._late(call)
        stated = outcome == "happened" and result is not None
        if late and late.result and late.result.status == "ok" and not stated:
            # The tool's own word beats a guess, and a retry would repeat the effect.
            self.finish(call, late.result, late)
        elif outcome == "retry":
            self.update(call, stage="new", tries=call.tries + 1, doubt=None)
        else:
            self.finish(call, results.resolved(outcome == "happened", result, by))

    def _late(self, call: Call) -> Note | None:
        """The result of any try that succeeded after all, or else the newest try's marker."""
        tries = self._ledger.journal.tries
        for attempt, note in tries.items():
            if attempt.startswith(call.key) and note.result and note.result.status == "ok":
                return note
        return tries.get(call.attempt)

    def close(self, why: str, *, blind: bool = False) -> None:
        """Close each call but running sub-agents with what is true.

        `blind`: Redis has lost writes, so the lack of a marker proves nothing.
        """
        for call in self.calls:
            late = self._late(call)
            if call.stage == "done" or (call.child and not blind):
                continue
            if late and late.result:
                self.finish(call, late.result, late)
            elif call.mode != "read" and (blind or late or call.doubt or call.stage == "running"):
                self.finish(call, results.unknown(call.doubt or why))
            else:
                self.finish(call, results.not_run(why, started=call.stage == "running"))


def deadline_of(limits: Bounds, started: datetime, request: Request) -> datetime | None:
    deadlines = [parent.deadline for parent in request.parents if parent.deadline]
    if limits.duration is not None:
        deadlines.append(started + timedelta(seconds=limits.duration))
    return min(deadlines, default=None)


def _shown_args(text: str) -> Any:
    if len(text) <= MAX_CONTEXT_BYTES:
        with suppress(ValueError):
            return parse_storable(text)
    return clip(text, PREVIEW_CHARS)
