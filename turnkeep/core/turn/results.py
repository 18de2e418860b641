"""What the model reads when the engine, not the tool, gives a call its result."""

from collections.abc import Sequence
from typing import Any

from turnkeep.core.asks.models import Decision, ValidatedArgs
from turnkeep.core.attachments import Attachment, stored_size
from turnkeep.core.limits import MAX_ATTACHMENTS, MAX_RESULT_BYTES
from turnkeep.core.messages import EditedArgs, SubagentRef, ToolResult
from turnkeep.core.session.edited import note_of_edit
from turnkeep.core.text import storable
from turnkeep.core.turn.state import TurnState
from turnkeep.core.turn.waits import Waiting
from turnkeep.core.wire import canonical

WORKER_LOST = "The worker was lost while the tool ran."
# Stored results are recognised by these words, so they must not change.
_NOT_RUN = "Not run"
_ANSWERED_INSTEAD = "The tool did not run;"
_FAILURE_FIELDS = {"id", "session", "status", "agent", "error_code", "limit", "steps", "created_at"}


class Withheld(str):
    """Stands in for a person's or a lookup's text that a guard rejected."""


def _cause_of(text: object) -> str | None:
    return "incomplete" if isinstance(text, Withheld) else None


def of_text(text: str, *, is_json: bool = False) -> ToolResult:
    """A tool's own result. One that is too large keeps its ends, and the fact that it ran."""
    text = storable(text)
    if len(text) * 4 <= MAX_RESULT_BYTES or (size := len(text.encode())) <= MAX_RESULT_BYTES:
        return ToolResult(text=text, is_json=is_json)
    note = (
        f"The tool ran, but its result of {size:,} bytes is over the limit of "
        f"{MAX_RESULT_BYTES:,}. Only its start and end were kept."
    )
    return ToolResult(text=f"{text[:8000]}\n[…]\n{text[-8000:]}", note=note, cause="incomplete")


def of_json(value: Any) -> ToolResult:
    return of_text(value) if isinstance(value, str) else of_text(canonical(value), is_json=True)


def of_parts(parts: Sequence[str | Attachment]) -> ToolResult:
    """Text files join the text, where they can be cut to fit a window. Every file is named there."""
    result = of_text("\n".join(p if isinstance(p, str) else p.as_text for p in parts))
    kept: list[Attachment] = []
    notes = [result.note] if result.note else []
    room, left_out = MAX_RESULT_BYTES - stored_size(result.text, None), 0
    for file in (p for p in parts if isinstance(p, Attachment) and p.kind != "text"):
        size = stored_size(None, [file])
        if file.kind and size <= room and len(kept) < MAX_ATTACHMENTS:
            kept.append(file)
            room -= size
        else:
            left_out += 1
    if left_out:
        notes.append(
            f"The tool ran, but {left_out} of its files cannot be shown. A result holds up to "
            f"{MAX_ATTACHMENTS} images or PDFs, within {MAX_RESULT_BYTES:,} bytes."
        )
    return result.replace(attachments=kept or None, note=" ".join(notes) or None)


def failed(text: str) -> ToolResult:
    return of_text(text).replace(status="error")


def invalid(why: str, unknown_reason: str | None = None) -> ToolResult:
    return unknown(unknown_reason) if unknown_reason else failed(f"Not run: {why}")


def not_run(why: str, *, started: bool = False) -> ToolResult:
    return ToolResult(text=f"{'Stopped early' if started else _NOT_RUN}. {why}", status="cancelled")


def was_not_run(result: ToolResult) -> bool:
    """Whether the turn's ending closed the call before it began."""
    return result.status == "cancelled" and result.text.startswith(_NOT_RUN)


def unknown(why: str) -> ToolResult:
    text = "The outcome is unknown: it may have taken effect. Check before repeating it."
    return ToolResult(text=text, status="unknown", note=why)


def denied(decision: Decision | None, unknown_reason: str | None) -> ToolResult:
    if unknown_reason:
        return unknown(unknown_reason)
    if decision is None:
        return ToolResult(
            text="Not run: the approval expired with no decision.", status="denied", cause="expired"
        )
    reason = f" Reason: {why}" if (why := decision.reason or decision.note) else ""
    return ToolResult(text=f"Not run: denied by {decision.by}.{reason}", status="denied")


def answered(decision: Decision, *, instead: bool) -> ToolResult:
    note = f"{_ANSWERED_INSTEAD} {decision.by} answered in its place." if instead else None
    return ToolResult(
        text=decision.text or "", note=note, by=decision.by, cause=_cause_of(decision.text)
    )


def was_answered_instead(result: ToolResult) -> bool:
    """Whether a person gave the result in the tool's place. Release 0.1.0 says so only in the note."""
    return _ANSWERED_INSTEAD in (result.note or "")


def withheld(result: ToolResult, why: str) -> ToolResult:
    """In place of a result that a guard rejected. The call's status stands."""
    what = "ran, but its result" if result.status == "ok" else "failed, and its error"
    return ToolResult(
        text=f"The tool {what} was withheld: {why}",
        status=result.status,
        unfinished=result.unfinished,
        subagent=result.subagent,
        cause="incomplete",
    )


def resolved(happened: bool, result: Any, by: str) -> ToolResult:
    if not happened:
        return failed(f"The call was cut off, and {by} found that it did not happen.")
    note = f"The call was cut off, and {by} found that it happened."
    if result is None:
        return ToolResult(text="It happened.", note=note, cause="incomplete")
    return of_outside(result).replace(note=note)


def of_outside(data: Any, *, has_failed: bool = False) -> ToolResult:
    """What came from outside, once the guards have seen it."""
    result = of_json(data)
    return result.replace(
        status="error" if has_failed else "ok", cause=result.cause or _cause_of(data)
    )


def elapsed(wait: Waiting) -> ToolResult:
    if wait.event is None:
        return ToolResult(text="The sleep is over.")
    if wait.is_client_tool:
        return unknown("The front end sent no result in time.")
    return failed(f"The event {wait.event} did not come in time.").replace(cause="expired")


def edited(result: ToolResult, by: str, edit: ValidatedArgs) -> ToolResult:
    if was_not_run(result):
        result = result.replace(edit=EditedArgs(by=by, args=edit.args, source=edit.source))
    return with_note(result, note_of_edit(by, edit.args))


def with_note(result: ToolResult, note: str | None) -> ToolResult:
    return result.replace(note=" ".join(filter(None, [note, result.note])) or None)


def of_subagent(state: TurnState | None, *, for_flow: bool = False) -> ToolResult:
    if state is None or (state.status == "cancelled" and state.started_at is None):
        return not_run("The sub-agent never started.")
    if state.status == "completed":
        return of_json("" if state.output is None and not for_flow else state.output)
    text = f"The sub-agent did not finish; its {state.steps} steps stand. {state.error}"
    return ToolResult(
        text=text,
        status="cancelled" if state.status == "cancelled" else "error",
        unfinished=SubagentRef(session=state.session, turn=state.id) if state.started_at else None,
        subagent=state.model_dump(mode="json", include=_FAILURE_FIELDS) if for_flow else None,
    )
