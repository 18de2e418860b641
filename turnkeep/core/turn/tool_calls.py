"""The calls of one reply, from the reply to their results in the chain. Part of the turn machine.

Each call gets one `tool.started` event when the reply arrives, and one `tool.completed` when its
outcome is known. Results join the chain in call order, whatever order they come in.
"""

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

from turnkeep.core.asks.models import Ask, AskKind, Outcome, Policy, ValidatedArgs
from turnkeep.core.limits import MAX_CONTEXT_BYTES
from turnkeep.core.messages import ModelReply, ToolResult
from turnkeep.core.session.chain import Link, last_reply
from turnkeep.core.text import clip
from turnkeep.core.turn import results
from turnkeep.core.turn.plans import WaitFor
from turnkeep.core.turn.protocol import AttemptOutcome
from turnkeep.core.turn.snapshot import Call, CallRecord
from turnkeep.core.turn.stages import Trigger, stage_after
from turnkeep.core.turn.state import PREVIEW_CHARS
from turnkeep.core.turn.transaction import TurnTransaction
from turnkeep.core.turn.waits import CLIENT_TOOL, Waiting
from turnkeep.core.wire import digest, parse_storable

_FLOW_NEEDS_RESULT = (
    "A flow made this call. If it happened, also give its result: without one the flow may fail."
)


class ToolCalls:
    def __init__(self, tx: TurnTransaction) -> None:
        self._tx = tx

    def get(self, key: str) -> Call:
        return next(call for call in self._tx.snapshot.calls if call.key == key)

    def move(self, call: Call, trigger: Trigger, /, **changes: Any) -> Call:
        call = self.get(call.key)
        moved = call.replace(stage=stage_after(call.stage, trigger), **changes)
        self._tx.change.waits_changed |= moved.wait != call.wait
        return self._put(moved)

    def update(self, call: Call, /, **changes: Any) -> Call:
        assert "stage" not in changes, "only `move` changes a call's stage"
        return self._put(self.get(call.key).replace(**changes))

    def approve(self, call: Call, policy: Policy) -> Call:
        """Bind an approval to the call's arguments as they are now."""
        call = self.get(call.key)
        return self.update(
            call,
            approved_digest=call.digest,
            approved_policy=policy,
            earlier_policies=call.approvals or None,
        )

    def _put(self, new: Call) -> Call:
        calls = self._tx.snapshot.calls
        self._tx.update_snapshot(calls=[new if call.key == new.key else call for call in calls])
        return new

    def open(self, reply: ModelReply, agent: str, earlier: Sequence[ToolResult] = ()) -> None:
        """Add a reply's calls to the snapshot. `earlier` are the results that its first calls have."""
        tx, calls, first = self._tx, reply.shown_calls, len(earlier)
        # The key never comes from the provider's call id, since those repeat.
        scope = tx.turn, tx.journal.record.first_run_id, tx.snapshot.tip.ref, "tool"
        opened = [
            Call(key=digest(*scope, at), position=at, id=call.id, tool=call.tool, agent=agent)
            for at, call in enumerate(calls[first:], first)
        ]
        tx.update_snapshot(
            calls=opened, denied_this_round=[], round_changed=any(r.status != "ok" for r in earlier)
        )
        flow = {"is_flow": True} if tx.snapshot.is_flow else {}
        for call in opened:
            args = _shown_args(calls[call.position].args)
            tx.emit("tool.started", call=call.key, tool=call.tool, agent=agent, args=args, **flow)

    def new_ask(self, call: Call, kind: AskKind) -> Ask:
        """An ask about `call`, bound to its arguments. Pass it to `hold`."""
        ask = self._tx.new_ask(kind, call.agent, f"{call.key}:{call.digest}")
        record = self._tx.call_record(call.key)
        args = record.validated.args if record.validated else {}
        if record.asked_args is not None:
            ask = ask.replace(
                original_args=record.asked_args, opening_args=args, edited_by=call.edited_by
            )
        return ask.replace(
            tool=call.tool,
            args=args,
            call=call.key,
            position=call.position,
            requesters=record.requesters or [],
        )

    def with_preview(self, ask: Ask, call: Call) -> Ask:
        preview = self._tx.call_record(call.key).preview
        return ask.replace(preview=preview.text, preview_kind=preview.kind) if preview else ask

    def hold(self, call: Call, ask: Ask) -> None:
        self.move(call, "ask opened", ask=self._tx.draft(ask))

    def wait(self, call: Call, plan: WaitFor) -> None:
        now = self._tx.now
        wait = Waiting(
            call=call.key,
            tool=call.tool,
            event=CLIENT_TOOL + call.key if plan.event == CLIENT_TOOL else plan.event,
            since=now,
            until=None if plan.seconds is None else now + timedelta(seconds=plan.seconds),
        )
        self._tx.update_call_record(call.key, started_at=now)
        self.move(call, "wait opened", wait=wait)
        shown = wait.model_dump(mode="json", exclude={"since"})
        self._tx.emit("tool.waiting", **shown, agent=call.agent, waiting_for=str(wait))

    def finish(self, call: Call, result: ToolResult, attempt: CallRecord | None = None) -> None:
        """Give a call its result. `attempt` has its times and state, if a `once` attempt made it."""
        tx, call = self._tx, self.get(call.key)
        record = tx.call_record(call.key)
        result = result.replace(call_id=call.id, tool=call.tool, grant=record.grant)
        if call.edited_by and record.validated:
            result = results.edited(result, call.edited_by, record.validated)
        if call.continues and result.status not in ("ok", "denied"):
            # Otherwise the next retry would start the sub-agent anew, and repeat its effects.
            result = result.replace(unfinished=result.unfinished or call.continues)
        if call.note:
            result = results.with_note(result, call.note)
        replaced = result.by and call.kind != "question"
        if call.kind != "output" and (result.status != "ok" or call.edited_by or replaced):
            tx.update_snapshot(round_changed=True)
        times = attempt or record
        tx.update_call_record(
            call.key,
            result=result,
            state=times.state,
            started_at=times.started_at or tx.now,
            ended_at=times.ended_at or tx.now,
        )
        if call.ask:
            tx.change.withdrawn_asks.append(call.ask.id)
        self.move(call, "result", ask=None, child=None, wait=None)
        if call.kind and call.substantive:
            tx.update_snapshot(substantive_calls=tx.snapshot.substantive_calls + 1)
        tx.emit(
            "tool.completed",
            call=call.key,
            tool=call.tool,
            agent=call.agent,
            status=result.status,
            result=clip(result.shown, PREVIEW_CHARS),
            **_end_of(result.shown),
        )
        self._append_results()

    def _append_results(self) -> None:
        tx = self._tx
        while tx.snapshot.calls and (call := tx.snapshot.calls[0]).stage == "done":
            record = tx.drop_call_record(call.key)
            assert record.result
            tx.append(
                record.result,
                call.agent,
                started_at=record.started_at,
                ended_at=record.ended_at,
                state=record.state,
            )
            if not tx.update_snapshot(calls=tx.snapshot.calls[1:]).calls:
                tx.set_crashes(None)

    def review_attempt(self, call: Call, reported: AttemptOutcome | None) -> None:
        """Learn what became of a ready `once` call, from the journal and from the workflow."""
        recorded = self._recorded_attempt(call)
        if reported and reported.attempt != call.attempt_id:
            reported = None
        if recorded and recorded.result:
            self.finish(call, recorded.result, recorded)
        # The workflow's report is enough: a Redis that lost writes would lack the marker too.
        elif recorded or (reported and reported.outcome != "not_started"):
            detail = reported.detail if reported and reported.outcome == "lost" else None
            self._tx.update_call_record(
                call.key, started_at=recorded.started_at if recorded else None
            )
            self.move(
                call,
                "no result",
                unknown_reason=detail or results.WORKER_LOST,
                still_running=bool(reported and reported.still_running),
            )
        elif reported:
            # A new attempt id fences out a copy of the activity that has yet to start.
            self.move(call, "not started", past_attempts=call.past_attempts + 1)

    def finish_if_returned(self, call: Call) -> bool:
        """An attempt that was taken for lost may have succeeded while an ask was open."""
        late = self._recorded_attempt(call)
        if not (late and late.result and late.result.status == "ok"):
            return False
        self.finish(call, late.result, late)
        return True

    def ask_for_outcome(self, call: Call, description: str | None) -> None:
        detail = call.unknown_reason
        if self._tx.snapshot.is_flow:
            detail = f"{detail} {_FLOW_NEEDS_RESULT}"
        ask = self.new_ask(call, "unknown_outcome").replace(
            description=description,
            # A retry repeats the effect, so only those who could approve the call may resolve it.
            policy=(call.approved_policy or Policy()).replace(expires=None, quorum=1),
            detail=detail,
            attempt=call.attempt_id,
        )
        self.hold(call, self.with_preview(ask, call))

    def resolve(
        self, call: Call, outcome: Outcome, result: Any, by: str, note: str | None = None
    ) -> None:
        """Apply what a person or a lookup found out about a lost call."""
        # Only a call that happened has a result. Otherwise, one that is given is a remark.
        remarks = [
            note,
            None if outcome == "happened" or result is None else results.of_json(result).text,
        ]
        if remark := " ".join(filter(None, remarks)):
            noted = f"{by} noted, on resolving it as {outcome}: {remark}"
            call = self.update(call, note=clip(noted, PREVIEW_CHARS))
        late = self._recorded_attempt(call)
        stated = outcome == "happened" and result is not None
        if remark or stated:
            self._tx.update_snapshot(round_changed=True)
        # If the tool returned after all, its result beats a guess, and a retry would repeat it.
        if not stated and self.finish_if_returned(call):
            return
        if outcome == "retry":
            if self._tx.call_record(call.key).let_through:
                self._tx.update_call_record(call.key, retried_after=call.unknown_reason)
            self.move(call, "retry", past_attempts=call.past_attempts + 1, unknown_reason=None)
        else:
            if late and late.state is not None:
                self._tx.update_call_record(call.key, state=late.state)
            self.finish(call, results.resolved(outcome == "happened", result, by))

    def _recorded_attempt(self, call: Call) -> CallRecord | None:
        """Any attempt that succeeded, however late; else the record of the current one."""
        attempts = self._tx.journal.attempts
        for id_, record in attempts.items():
            if id_.startswith(call.key) and record.result and record.result.status == "ok":
                return record
        return attempts.get(call.attempt_id)

    def reopen(self, links: Sequence[Link], turn: str | None) -> None:
        """Go on with what `turn`'s ending left undone in the chain's last round.

        The chain has results for those calls already, so they are made again in a reply of the
        engine's own. A call that ran, or may have, is never among them. A flow cannot go on
        without them, so its calls are made again even with no `turn` to retry.
        """
        entry, _, count = last_reply(links) or (None, [], 0)
        if self._tx.snapshot.calls or not (
            entry and count and isinstance(reply := entry.body, ModelReply)
        ):
            return
        is_flow = bool(reply.flow_start and self._tx.snapshot.is_flow)
        ended = [link.entry for link in links if isinstance(link.entry.body, ToolResult)][-count:]
        outcomes = [each.body for each in ended if isinstance(each.body, ToolResult)]
        # After an unknown outcome, only the model can say whether the later calls still make sense.
        certain = all(result.status != "unknown" for result in outcomes)
        again = [
            at
            for at, result in enumerate(outcomes)
            if (is_flow and result.status == "cancelled" and not result.unfinished)
            or (
                turn
                and ended[at].turn == turn
                and (result.unfinished or (certain and results.was_not_run(result)))
            )
        ]
        if not again:
            return
        calls, shown, agent = reply.calls, reply.shown_calls, entry.agent or self._tx.snapshot.agent
        masked = {n: shown[at].args for n, at in enumerate(again) if shown[at] != calls[at]}
        copy = ModelReply.of(calls=[calls[at] for at in again]).replace(
            masked_args=masked or None, flow_start=reply.flow_start, repeats=again
        )
        self._tx.append(copy, agent, started_at=self._tx.now)
        self.open(copy, agent)
        others = [result for at, result in enumerate(outcomes) if at not in again]
        self._tx.update_snapshot(round_changed=any(r.status != "ok" or r.note for r in others))
        for call, at in zip(self._tx.snapshot.calls, again, strict=True):
            self.update(call, continues=outcomes[at].unfinished)
            if edit := outcomes[at].edit:
                validated = ValidatedArgs(args=edit.args, source=edit.source)
                asked = _shown_args(shown[at].args)
                self._tx.update_call_record(
                    call.key,
                    validated=validated,
                    asked_args=asked if isinstance(asked, dict) else None,
                )
                self.update(call, edited_by=edit.by)

    def close_all(self, why: str, *, may_have_run: bool = False) -> None:
        """Give each open call a result that says whether it ran. Running sub-agents stay open.

        `may_have_run`: the journal may lack intent markers, so their absence proves nothing.
        """
        for call in self._tx.snapshot.calls:
            recorded = self._recorded_attempt(call)
            if call.stage == "done" or (call.child and not may_have_run):
                continue
            begun = call.stage == "running" or bool(call.wait and call.wait.is_client_tool)
            if recorded and recorded.result:
                self.finish(call, recorded.result, recorded)
            elif call.kind != "read" and (
                (may_have_run and not call.wait) or recorded or call.unknown_reason or begun
            ):
                self.finish(call, results.unknown(call.unknown_reason or why))
            else:
                self.finish(call, results.not_run(why, started=begun))


def _shown_args(text: str) -> Any:
    if len(text) <= MAX_CONTEXT_BYTES:
        with suppress(ValueError):
            return parse_storable(text)
    return clip(text, PREVIEW_CHARS)


def _end_of(text: str) -> dict[str, Any]:
    """The end of a result that its event cuts short. A test run, say, has its outcome there."""
    if len(text) <= PREVIEW_CHARS:
        return {}
    text = text.rstrip()
    return {"result_end": text[-PREVIEW_CHARS // 2 :], "result_lines": text.count("\n") + 1}
