"""Binds an approval, or a resume, to the preview that its ask showed. Part of the turn machine.

The activity that runs a call computes its preview again. If that differs, the call stops, and the
new ask shows the very preview that the activity computed. It is not computed once more for the
ask: that could happen on a worker with other files, and the two would then never match.
"""

from turnkeep.core.asks.models import Ask, AskKind, ClosedAsk
from turnkeep.core.asks.previews import Preview, PreviewChange
from turnkeep.core.limits import MAX_PREVIEW_CHANGES
from turnkeep.core.turn import results
from turnkeep.core.turn.snapshot import Call, preview_in
from turnkeep.core.turn.tool_calls import ToolCalls
from turnkeep.core.turn.transaction import TurnTransaction

_CHANGED = "The preview changed after an earlier approval, so the call was stopped to ask again."
_CUT_OFF = "An earlier try was cut off, and may have made the change."
_OUT_OF_SIGHT = "The change is in a part that is not shown."


class Previews:
    def __init__(self, tx: TurnTransaction, calls: ToolCalls) -> None:
        self._tx = tx
        self._calls = calls

    def is_fixed(self, call: Call, digest: str | None) -> bool:
        """Whether an ask about the arguments with this digest shows the preview on record."""
        return self._tx.call_record(call.key).preview_of == digest

    def change(self, call: Call, kind: AskKind) -> PreviewChange | None:
        """Why an ask of this kind is opened again, if it is."""
        change = self._tx.call_record(call.key).preview_change
        return change if change and change.kind == kind else None

    def shown_on(self, ask: Ask, call: Call, fresh: Preview | None) -> Ask:
        if not self.is_fixed(call, call.digest):
            self._tx.update_call_record(call.key, preview=fresh, preview_of=None)
        ask = self._calls.with_preview(ask, call)
        if (change := self.change(call, ask.kind)) is None:
            return ask
        if before := change.before:
            ask = ask.replace(approved_preview=before.text, approved_preview_kind=before.kind)
        if ask.kind == "approval":
            notes = [_CHANGED]
            notes += [_OUT_OF_SIGHT] if before and before.text == ask.preview else []
            notes += [_CUT_OFF] if call.unknown_reason else []
            ask = ask.replace(detail=" ".join(notes))
        elif call.unknown_reason:
            ask = ask.replace(detail=_CUT_OFF)
        return ask.replace(preview_changed=True)

    def let_through(self, call: Call, kind: AskKind, closed: ClosedAsk) -> None:
        tx = self._tx
        if closed.edit:
            preview = preview_in(tx.journal.call_records, closed.preview)
            tx.update_call_record(call.key, preview=preview)
        elif kind == "breakpoint" and tx.call_record(call.key).let_through == "approval":
            return  # A pause came after the approval, which is still what binds the call.
        # Everyone who approves a call must approve the same preview.
        fixed = call.digest if kind == "approval" else None
        tx.update_call_record(call.key, let_through=kind, preview_of=fixed)

    def changed(self, call: Call, found: Preview | None) -> None:
        """Withdraw the approval, or the resume, of a call that was about to run."""
        calls, record = self._calls, self._tx.call_record(call.key)
        call = calls.get(call.key)
        assert record.let_through
        if record.retried_after and not call.unknown_reason:
            # To ask for a retry is not to say that the first try had no effect.
            call = calls.update(call, unknown_reason=record.retried_after)
        change = PreviewChange(
            before=record.preview,
            kind=record.let_through,
            policy=call.approved_policy,
            count=record.preview_change.count + 1 if record.preview_change else 1,
        )
        self._void_grants(record.grants_made or [])
        if change.count >= MAX_PREVIEW_CHANGES:
            # A program that approves everything would otherwise be asked for ever.
            why = f"its preview changed {change.count} times in a row between approval and run."
            calls.finish(call, results.invalid(why, call.unknown_reason))
            return
        self._tx.update_call_record(
            call.key, preview=found, preview_of=call.digest, preview_change=change, grant=None
        )
        passed = call.breakpoint_passed and change.kind != "breakpoint"
        calls.update(call, approved_digest=None, breakpoint_passed=passed)
        if call.stage != "new":
            calls.move(call, "not started")

    def _void_grants(self, asks: list[str]) -> None:
        """Withdraw the grants made on these asks.

        Otherwise a person could deny the call, the model repeat it, and the grant let it run.
        """
        if not asks:
            return
        tx, tip = self._tx, self._tx.snapshot.tip
        tx.update_snapshot(tip=tip.replace(grants=[g for g in tip.grants if g.ask not in asks]))
        for call in tx.snapshot.calls:
            # A read that is ready is already running.
            waits = call.stage in ("new", "held") or (call.stage == "ready" and call.kind != "read")
            if waits and tx.call_record(call.key).grant in asks:
                tx.update_call_record(call.key, grant=None)
                self._calls.update(call, approved_digest=None)
                if call.stage == "ready":
                    self._calls.move(call, "not started")
