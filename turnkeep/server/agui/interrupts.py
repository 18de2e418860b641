"""Converts asks to AG-UI interrupts, and resume entries to decisions."""

from typing import Any, get_args

from ag_ui.core import Interrupt, ResumeEntry

from turnkeep.core.asks.models import Ask, AskKind, Outcome, ValidatedArgs
from turnkeep.core.errors import InvalidDecision
from turnkeep.core.wire import JsonObject, canonical

_REASONS: dict[AskKind, str] = {
    "approval": "tool_call",
    "question": "input_required",
    "unknown_outcome": "turnkeep:unknown_outcome",
    "breakpoint": "confirmation",
}
_FIELDS = {"verdict", "args", "note", "reason", "text", "outcome", "result", "step", "remember"}
_ALIASES = {"editedArgs": "args", "edited_args": "args", "answer": "text", "comment": "note"}


def interrupt_of(ask: Ask) -> Interrupt:
    """An edit changes the interrupt's id, so a reply shows which arguments the person saw."""
    votes = [vote.by for vote in ask.votes]
    message = ask.detail or (f"Run {ask.tool}?" if ask.tool else f"Go on with {ask.agent}?")
    if ask.policy.quorum > 1:
        message += f" {len(votes)} of {ask.policy.quorum} have agreed."
    shown = ask.model_dump(
        mode="json", include={"kind", "agent", "tool", "args", "policy", "secret"}
    )
    if ask.preview is not None:
        message += f"\n\n{ask.preview}"
        shown |= ask.model_dump(include={"preview", "preview_kind", "approved_preview"})
    return Interrupt(
        id=f"{ask.id}.{ask.digest}" if ask.is_edited else ask.id,
        reason=_REASONS[ask.kind],
        message=message,
        tool_call_id=ask.call,
        response_schema=_schema(ask),
        expires_at=ask.expires_at.isoformat() if ask.expires_at else None,
        subagent_run_id=ask.turn if ask.parents else None,
        metadata={"ask": ask.id, "votes": votes, **shown},
    )


def ask_id(entry: ResumeEntry) -> str:
    return entry.interrupt_id.partition(".")[0]


def digest_seen(entry: ResumeEntry, ask: Ask) -> str | None:
    if digest := entry.interrupt_id.partition(".")[2]:
        return digest
    return ValidatedArgs(args=ask.first_args).digest if ask.is_edited else ask.digest


def _schema(ask: Ask) -> JsonObject:
    if ask.answer_schema is not None:
        return {**ask.answer_schema, "writeOnly": True} if ask.secret else ask.answer_schema
    fields: JsonObject = {"approved": {"type": "boolean"}}
    if ask.kind == "question":
        hidden = {"format": "password", "writeOnly": True} if ask.secret else {}
        fields = {"text": {"type": "string", **hidden}}
    elif ask.kind == "unknown_outcome":
        fields = {"outcome": {"type": "string", "enum": list(get_args(Outcome))}, "result": {}}
    elif ask.tool:
        fields["editedArgs"] = ask.parameters or {"type": "object"}
    schema = {"type": "object", "properties": fields, "required": [next(iter(fields))]}
    # The tool's `$ref`s are relative to the schema's root, so its `$defs` move there.
    definitions = "editedArgs" in fields and (ask.parameters or {}).get("$defs")
    return {**schema, "$defs": definitions} if definitions else schema


def decision_fields(entry: ResumeEntry, ask: Ask) -> JsonObject:
    """The decision in a resume entry. Several forms are accepted; only an explicit yes approves."""
    if entry.status == "cancelled":
        return {"verdict": "deny"}
    if ask.answer_schema is not None:
        return {"verdict": "answer", "text": _typed_answer(entry)}
    fields = _payload_fields(entry.payload, ask)
    approved = fields.pop("approved", None)
    # A misspelt edit must not pass as a plain approval, and a payload must not set `by` or `roles`.
    if unknown := fields.keys() - _FIELDS:
        raise InvalidDecision(f"A payload has no field {min(unknown)!r}; see `responseSchema`.")
    if approved is not None:
        if not isinstance(approved, bool):
            raise InvalidDecision("`approved` must be true or false.")
        verdict = ("resume" if ask.kind == "breakpoint" else "approve") if approved else "deny"
        if fields.setdefault("verdict", verdict) != verdict:
            raise InvalidDecision("`approved` and `verdict` disagree. Give one of them.")
    elif "outcome" in fields:
        fields.setdefault("verdict", "resolve")
    elif "text" in fields and ask.kind == "question":
        fields.setdefault("verdict", "answer")
    if "verdict" not in fields:
        raise InvalidDecision(
            f"The payload for interrupt {entry.interrupt_id} decides nothing. "
            'Follow its `responseSchema`, as in {"approved": true}.'
        )
    if fields["verdict"] == "deny":
        # A form sends its fields whichever button is pressed.
        fields.pop("args", None)
        fields.pop("remember", None)
    return fields


def _typed_answer(entry: ResumeEntry) -> str:
    """The payload is the value itself, so no field of the flow's type is mistaken for a verdict."""
    if "payload" not in entry.model_fields_set:
        raise InvalidDecision(
            f"Interrupt {entry.interrupt_id} needs a payload. Follow its `responseSchema`."
        )
    try:
        return canonical(entry.payload)
    except ValueError:
        raise InvalidDecision("The payload must be plain JSON, with no NaN or Infinity.") from None


def _payload_fields(payload: Any, ask: Ask) -> JsonObject:
    if isinstance(payload, bool):
        return {"approved": payload}
    if isinstance(payload, str):
        return {
            {"question": "text", "unknown_outcome": "outcome"}.get(ask.kind, "verdict"): payload
        }
    if not isinstance(payload, dict):
        return {}
    given = [(_ALIASES.get(k) or k, v) for k, v in payload.items() if v is not None]
    if len(dict(given)) < len(given):
        raise InvalidDecision("The payload gives one field under two names. Keep one.")
    return dict(given)
