"""Where an ask stands for a reader, who may know more than a worker has yet recorded."""

from datetime import datetime
from typing import Literal

from turnkeep.core.asks.models import Ask, Decision, Verdict
from turnkeep.core.asks.pending import with_pending_applied
from turnkeep.core.messages import ToolResult
from turnkeep.core.wire import Wire

StandingStatus = Literal["open", "pending", "decided", "expired", "withdrawn"]
NextReason = Literal["terms", "preview", "unknown_outcome", "question", "breakpoint"]
WaitsFor = Literal[
    "worker", "check", "ask", "earlier_call", "subagent", "event", "repair", "result"
]


class Sent(Wire):
    """A decision that was sent to a worker, without its content."""

    id: str
    by: str
    verdict: Verdict
    edits: bool
    at: datetime | None = None

    @classmethod
    def of(cls, made: Decision) -> "Sent":
        edits = made.args is not None
        return cls(id=made.id or "", by=made.by, verdict=made.verdict, edits=edits, at=made.at)


class Refusal(Sent):
    reason: str


class Standing(Wire):
    status: StandingStatus
    """`pending`: decisions that would close it are saved, and no worker has checked them yet."""
    escalated: bool = False
    """Its time to escalate has come, whether or not a worker has recorded that."""
    cancelling: bool = False
    """Its turn is to be cancelled, so a call that has not started never will."""
    refusals: list[Refusal] = []
    """Each person's last decision, if a worker refused it."""
    waits_for: WaitsFor | None = None
    """`worker`: none is up. `check`: one is, and has yet to act on the decisions.
    `ask`: another decision on the same call. `repair`: the turn is stuck, as its `blocked`
    says. `result`: the call is running."""
    next_ask: str | None = None
    """The call's next ask, or with `earlier_call` the one that holds that call."""
    next_reason: NextReason | None = None
    """Why the same call asked again. `terms`: it needs a further approval."""
    earlier_tool: str | None = None
    subagent_turn: str | None = None
    result: ToolResult | None = None


def status_of(ask: Ask, now: datetime) -> StandingStatus:
    """A decision made in time counts, however long it then waits for a worker."""
    assert ask.status != "draft"
    if ask.status != "open":
        return ask.status
    if ask.pending_decisions and with_pending_applied(ask, now).status == "decided":
        return "pending"
    return "expired" if ask.expired_by(now) else "open"


def is_escalated(ask: Ask, now: datetime) -> bool:
    is_due = ask.status == "open" and ask.escalates_at is not None and ask.escalates_at <= now
    return ask.escalated or is_due


def as_of(ask: Ask, now: datetime) -> Ask:
    """Expired once its deadline has passed, though no worker may be up to record that."""
    if ask.status == "open" and status_of(ask, now) == "expired":
        return ask.replace(status="expired", closed_at=ask.expires_at, pending_decisions=[])
    return ask


def refusals_of(ask: Ask, sent: list[Sent]) -> list[Refusal]:
    latest = {each.by: each for each in sent}
    return [
        Refusal(**dict(each), reason=reason)
        for each in latest.values()
        if (reason := ask.judged.get(each.id))
    ]
