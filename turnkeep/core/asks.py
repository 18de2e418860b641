"""Asks, and the decisions that close them."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal

from pydantic import AwareDatetime, ValidationError

from turnkeep.core import limits
from turnkeep.core.errors import AlreadyDecided, InvalidDecision
from turnkeep.core.messages import ToolResult
from turnkeep.core.requests import check_size
from turnkeep.core.wire import JsonObject, Wire, canonical, digest, explain

AskKind = Literal["approval", "unknown_outcome", "question", "breakpoint"]
Verdict = Literal["approve", "deny", "answer", "resolve", "resume"]
Outcome = Literal["happened", "did_not_happen", "retry"]

VERDICTS: dict[AskKind, tuple[Verdict, ...]] = {
    "approval": ("approve", "deny", "answer"),
    "question": ("answer", "deny"),
    "unknown_outcome": ("resolve",),
    "breakpoint": ("resume",),
}


class Policy(Wire):
    """`Approval` as it is stored."""

    expires: float | None = None


class Decision(Wire):
    """A person's reply to an ask."""

    id: str | None = None
    ask: str
    verdict: Verdict
    by: str
    door: str = "signal"
    """How it came: `client`, `cli`, `http` or `signal`."""
    args: JsonObject | None = None
    note: str | None = None
    reason: str | None = None
    text: str | None = None
    outcome: Outcome | None = None
    result: Any = None
    step: bool = False
    at: AwareDatetime | None = None

    @property
    def meaning(self) -> str:
        """Equal for a decision and its repeat."""
        said = [self.verdict, self.args, self.text, self.outcome, self.result, self.step]
        return digest(self.ask, self.by, canonical(said))


def parse_decision(fields: object) -> Decision:
    if not isinstance(fields, Mapping):
        raise InvalidDecision("A decision is an object with `ask`, `verdict` and `by`.")
    # A misspelt `args` must not pass as a plain approval.
    if unknown := fields.keys() - Decision.model_fields.keys():
        raise InvalidDecision(f"A decision has no field {min(unknown)!r}; check its spelling.")
    try:
        decision = Decision.model_validate({k: v for k, v in fields.items() if v is not None})
        size = len(canonical(decision.model_dump(exclude={"at"})).encode())
    except ValidationError as error:
        raise InvalidDecision(f"Invalid decision: {explain(error)}.") from None
    except (TypeError, ValueError) as error:
        raise InvalidDecision(f"A decision must be plain JSON: {error}.") from None
    check_size("The decision", size, limits.MAX_DECISION_BYTES, "Shorten it.")
    if not decision.by.strip():
        raise InvalidDecision("Say who decides, with `by`.")
    if decision.verdict == "answer" and not (decision.text or "").strip():
        raise InvalidDecision("An answer needs `text`.")
    if decision.verdict == "resolve" and decision.outcome is None:
        raise InvalidDecision("Give an `outcome`: happened, did_not_happen or retry.")
    if decision.args is not None and decision.verdict not in ("approve", "resume"):
        raise InvalidDecision("Only `approve` and `resume` can edit arguments.")
    return decision


class LaterMessage(Wire):
    """A message that was sent while an ask's turn held the session."""

    turn: str
    text: str
    by: str | None = None
    sent_at: datetime


class Ask(Wire):
    """Something that a turn waits on a person for."""

    id: str
    kind: AskKind
    session: str
    turn: str
    agent: str
    tool: str | None = None
    """None for a breakpoint before a model call."""
    args: JsonObject = {}
    """The validated arguments: exactly what will run."""
    args_omitted: bool = False
    """In Temporal's copy: they are too large for it. Read them from the inbox."""
    original_args: JsonObject | None = None
    """What the model asked for, if a person edited it."""
    parameters: JsonObject | None = None
    """The JSON schema that an edit must meet."""
    detail: str | None = None
    """The question, why an outcome is unknown, or the model's next input."""
    call: str | None = None
    """The call's idempotency key."""
    attempt: str | None = None
    """The try whose outcome is unknown."""
    checkpoint: str | None = None
    policy: Policy = Policy()
    parents: list[str] = []
    """The turns above a sub-agent's, the outermost first."""
    labels: dict[str, str] = {}
    requested_by: str | None = None
    status: Literal["draft", "open", "decided", "expired", "withdrawn"] = "draft"
    opened_at: datetime
    expires_at: datetime | None = None
    closed_at: datetime | None = None
    decisions: list[Decision] = []
    """Those that counted, in order."""
    later_messages: list[LaterMessage] = []
    late_result: ToolResult | None = None
    """What a call with an unknown outcome returned after all."""
    version: int = 0
    judged: dict[str, str] = {}
    """The latest decisions' ids, each with why it was refused, or "" if it was not."""

    def slim(self) -> "Ask":
        """The copy that passes through Temporal."""
        fits = len(canonical(self.args).encode()) <= limits.INLINE_ARGS_BYTES
        return self.but(
            args=self.args if fits else {}, args_omitted=not fits, parameters=None, labels={}
        )

    def expired_by(self, now: datetime) -> bool:
        return self.status == "open" and self.expires_at is not None and self.expires_at <= now

    def judge(self, decision: Decision) -> bool:
        """Whether `decision` is news to this ask. Raises if the ask does not take it."""
        if any(earlier.meaning == decision.meaning for earlier in self.decisions):
            return False
        if self.status != "open":
            raise AlreadyDecided(f"Ask {self.id} {self._ending()}. Nothing was changed.")
        if decision.verdict not in VERDICTS[self.kind]:
            raise InvalidDecision(
                f"Ask {self.id} is of kind {self.kind}, which takes "
                f"{' or '.join(VERDICTS[self.kind])}, not {decision.verdict}."
            )
        if decision.args is not None and self.tool is None:
            raise InvalidDecision(
                f"Ask {self.id} stops before a model call, so it has no arguments to edit."
            )
        return True

    def _ending(self) -> str:
        if self.status == "decided":
            last = self.decisions[-1]
            return f"was already decided by {last.by} ({last.verdict})"
        return "has expired" if self.status == "expired" else "was withdrawn when its turn ended"


class Receipt(Wire):
    """What became of a decision."""

    status: Literal["applied", "pending"]
    """`pending`: no worker answered. The decision is safe in Temporal; the first valid one wins."""
    ask: str
    decision: str


class Checked(Wire):
    """Arguments that a tool has accepted."""

    args: JsonObject
    """Validated: what a person is shown."""
    source: JsonObject | None = None
    """What to validate to get `args` again, where validating `args` would change them."""

    @property
    def digest(self) -> str:
        return digest(canonical(self.args))

    @property
    def input(self) -> JsonObject:
        return self.args if self.source is None else self.source


class Ruling(Wire):
    """How an ask closed, as the turn machine is told."""

    decision: Decision | None = None
    """None if it expired."""
    edit: Checked | None = None
    edited_by: str | None = None
