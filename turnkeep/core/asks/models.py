"""Asks, and the decisions that close them.

Replayed by Temporal: see CONTRIBUTING.md before changing its logic.
"""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any, Literal

from pydantic import AwareDatetime, ValidationError

from turnkeep.core import arguments, limits
from turnkeep.core.errors import AlreadyDecided, InvalidDecision, NotAllowed
from turnkeep.core.ids import root_of
from turnkeep.core.limits import check_size
from turnkeep.core.messages import ToolResult
from turnkeep.core.wire import JsonObject, Wire, canonical, check_depth, digest, explain

AskKind = Literal["approval", "unknown_outcome", "question", "breakpoint"]
Verdict = Literal["approve", "deny", "answer", "resolve", "resume"]
Outcome = Literal["happened", "did_not_happen", "retry"]
PreviewKind = Literal["text", "diff", "failed"]

Requesters = Literal["request", "session"]
"""Whom `allow_self=False` bars: who has written since the agent last answered, or ever."""

VERDICTS: dict[AskKind, tuple[Verdict, ...]] = {
    "approval": ("approve", "deny", "answer"),
    "question": ("answer", "deny"),
    "unknown_outcome": ("resolve",),
    "breakpoint": ("resume",),
}


class Policy(Wire):
    """`Approval` as it is stored."""

    expires: float | None = None
    roles: list[str] = []
    """Who decides must hold one of them, or `admin`. With none, anyone may."""
    quorum: int = 1
    allow_self: bool = True
    escalate_after: float | None = None
    escalate_to: list[str] = []
    allow_remember: bool = True
    requesters: Requesters = "request"

    def covers(self, other: "Policy") -> bool:
        """Whether an approval under this policy also meets `other`."""
        return (
            self.quorum >= other.quorum
            and (other.allow_self or not self.allow_self)
            and (other.allow_self or other.requesters in ("request", self.requesters))
            and (not other.roles or (bool(self.roles) and set(self.roles) <= set(other.roles)))
        )


class Grant(Wire):
    """An approval that lets a tool run without asking for the rest of the session."""

    ask: str
    agent: str
    tool: str
    policy: Policy
    by: list[str]
    connection: str | None = None

    def allows(
        self,
        agent: str,
        tool: str,
        connection: str | None,
        policy: Policy,
        requesters: Collection[str],
    ) -> bool:
        return (
            (self.agent, self.tool, self.connection) == (agent, tool, connection)
            and policy.allow_remember
            and self.policy.covers(policy)
            and (policy.allow_self or not set(self.by).intersection(requesters))
        )


class Decision(Wire):
    """A person's reply to an ask."""

    id: str | None = None
    ask: str
    verdict: Verdict
    by: str
    roles: list[str] = []
    door: str = "signal"
    """The entry point that it came through: `client`, `cli`, `http` or `signal`."""
    args: JsonObject | None = None
    note: str | None = None
    reason: str | None = None
    text: str | None = None
    outcome: Outcome | None = None
    result: Any = None
    step: bool = False
    remember: bool = False
    """Allow the tool for the rest of the session."""
    digest: str | None = None
    """The ask's `digest` as the person saw it, so that an unseen edit is never approved."""
    at: AwareDatetime | None = None

    @property
    def meaning(self) -> str:
        """Equal for a decision and its repeat."""
        said = [
            self.verdict,
            self.args,
            self.text,
            self.outcome,
            self.result,
            self.step,
            self.remember,
        ]
        return digest(self.ask, self.by, canonical(said))


def parse_decision(fields: object) -> Decision:
    if not isinstance(fields, Mapping):
        raise InvalidDecision("A decision is an object with `ask`, `verdict` and `by`.")
    # A misspelt `args` must not pass as a plain approval.
    if unknown := fields.keys() - Decision.model_fields.keys():
        raise InvalidDecision(f"A decision has no field {min(unknown)!r}; check its spelling.")
    try:
        check_depth(dict(fields))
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
    if decision.remember and decision.verdict != "approve":
        raise InvalidDecision("Only `approve` can allow a tool for the rest of the session.")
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
    description: str | None = None
    """The tool's."""
    preview: str | None = None
    """What the tool says that a call with `args` will do, or why it could not say."""
    preview_kind: PreviewKind | None = None
    preview_changed: bool = False
    """The call was let through before, and stopped because its preview was no longer the same."""
    approved_preview: str | None = None
    """The preview that it was let through on, if it had one."""
    approved_preview_kind: PreviewKind | None = None
    replaced_previews: dict[int, str | None] = {}
    """By a decision's index: the preview that was shown until that decision's edit."""
    args: JsonObject = {}
    """The validated arguments: exactly what will run."""
    digest: str | None = None
    """Changes whenever the arguments do, even if only a secret, and so whenever the preview does."""
    args_omitted: bool = False
    """In Temporal's copy: they are too large for it. Read them from the inbox."""
    original_args: JsonObject | None = None
    """What the model asked for, if a person edited it, on this ask or an earlier one."""
    edited_by: str | None = None
    """Who made the latest edit."""
    opening_args: JsonObject | None = None
    """The arguments that it opened with, if they were edited on an earlier ask."""
    parameters: JsonObject | None = None
    """The JSON schema that an edit must meet."""
    answer_schema: JsonObject | None = None
    """For a flow's question of a type other than text: the JSON schema that an answer must meet."""
    secret: bool = False
    """The answer must not be shown. A decision's `text` is only a handle to it."""
    checks_answer: bool = False
    """A worker checks an answer before it is accepted."""
    detail: str | None = None
    """The question, why an outcome is unknown, the model's next input, or why it asks again."""
    call: str | None = None
    """The call's idempotency key."""
    position: int | None = None
    """The call's index in its reply."""
    attempt: str | None = None
    """The attempt whose outcome is unknown."""
    checkpoint: str | None = None
    policy: Policy = Policy()
    parents: list[str] = []
    """The turns above a sub-agent's, the outermost first."""
    labels: dict[str, str] = {}
    requested_by: str | None = None
    """Who sent the turn."""
    requesters: list[str] = []
    """Where the policy bars them: everyone whose message or retry led to the call."""
    status: Literal["draft", "open", "decided", "expired", "withdrawn"] = "draft"
    opened_at: datetime
    expires_at: datetime | None = None
    escalates_at: datetime | None = None
    escalated: bool = False
    closed_at: datetime | None = None
    withdrawn_by: str | None = None
    """Who cancelled its turn."""
    decisions: list[Decision] = []
    """Those that were accepted, in order."""
    pending_decisions: list[Decision] = []
    """Those that Temporal has, and that no worker has accepted or refused yet."""
    recorded_at: list[datetime] = []
    """When each of its audit records was stored."""
    counted_from: int = 0
    """Decisions before this one were about other arguments, and no longer count."""
    validated_edits: dict[int, JsonObject] = {}
    """By a decision's index: its edit as validated, where that differs from what was typed."""
    unconfirmed: list[int] = []
    """The indexes of the edits that were never votes, because their authors had to look again."""
    later_messages: list[LaterMessage] = []
    late_result: ToolResult | None = None
    """What a call with an unknown outcome returned after all."""
    version: int = 0
    """Rises with each change, so that an older copy never replaces a newer."""
    judged: dict[str, str] = {}
    """The latest decisions' ids, each with why it was refused, or "" if it was not."""

    def for_temporal(self, room: int = limits.INLINE_ARGS_BYTES) -> "Ask":
        """A copy small enough for a snapshot. Redis has the whole."""
        fits = len(canonical(self.args).encode()) <= min(room, limits.INLINE_ARGS_BYTES)
        return self.replace(
            args=self.args if fits else {},
            args_omitted=not fits,
            parameters=None,
            answer_schema=None,
            labels={},
            description=None,
            preview=None,
            approved_preview=None,
            original_args=None,
            opening_args=None,
        )

    @property
    def first_args(self) -> JsonObject:
        """As they were when it opened."""
        earlier = self.original_args if self.opening_args is None else self.opening_args
        return self.args if earlier is None else earlier

    @property
    def is_edited(self) -> bool:
        """Whether its arguments have changed since it opened."""
        if self.opening_args is None:
            return self.original_args is not None
        return any(decision.args is not None for decision in self.decisions)

    def preview_after(self, decisions: int) -> str | None:
        """The preview that it showed once it had this many decisions."""
        later = [at for at in self.replaced_previews if at >= decisions]
        return self.replaced_previews[min(later)] if later else self.preview

    def masked(self, decision: Decision) -> Decision:
        """The decision as readers may see it."""
        if decision.args is None or self.parameters is None:
            return decision
        return decision.replace(args=arguments.masked(decision.args, self.parameters))

    def belongs_to(self, session: str) -> bool:
        """A sub-agent's ask also shows in its root's session."""
        return session in (self.session, root_of(self.session))

    def expired_by(self, now: datetime) -> bool:
        return self.status == "open" and self.expires_at is not None and self.expires_at <= now

    @property
    def votes(self) -> list[Decision]:
        """The decisions that count toward the quorum."""
        return self.decisions[self.counted_from :]

    def would_close(self, decision: Decision) -> bool:
        restarts = decision.args not in (None, self.args) or not self.agrees(decision)
        votes = 1 if restarts else len({vote.by for vote in (*self.votes, decision)})
        return decision.verdict == "deny" or votes >= self.policy.quorum

    def agrees(self, decision: Decision) -> bool:
        """Whether the votes so far say the same as `decision`."""
        return all((v.verdict, v.text) == (decision.verdict, decision.text) for v in self.votes)

    def why_not_allowed(
        self, by: str, roles: Collection[str], at: datetime | None, verdict: str
    ) -> str | None:
        """Why this person may not give this verdict, if they may not."""
        policy = self.policy
        escalated = self.escalated or bool(self.escalates_at and at and self.escalates_at <= at)
        wanted = [*policy.roles, *(policy.escalate_to if escalated else ())]
        if policy.roles and not {"admin", *wanted}.intersection(roles):
            return f"Ask {self.id} needs the role {' or '.join(wanted)}, which {by} lacks."
        if not policy.allow_self and verdict != "deny":
            if by == self.requested_by:
                return f"{by} started this turn, so someone else must decide ask {self.id}."
            if by in self.requesters:
                return f"{by} asked for this call, so someone else must decide ask {self.id}."
        return None

    def check_decision(self, decision: Decision) -> bool:
        """False if `decision` repeats one that was accepted. Raises if it is refused."""
        if any(earlier.meaning == decision.meaning for earlier in self.votes):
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
        if why := self.why_not_allowed(decision.by, decision.roles, decision.at, decision.verdict):
            raise NotAllowed(why)
        if decision.remember and not self.policy.allow_remember:
            raise NotAllowed(f"{self.tool} must be approved each time. Approve this call alone.")
        if decision.verdict != "deny" and decision.digest not in (None, self.digest):
            raise InvalidDecision(
                f"The arguments of ask {self.id} were edited after you saw them. Look again."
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
    note: str | None = None
    """Set if the edit was taken but must be confirmed. The ask's `detail` says why."""


class ValidatedArgs(Wire):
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


class Edit(ValidatedArgs):
    """A person's edit, validated."""

    unconfirmed: bool = False
    """Validation gave a value that the person did not type and was not shown."""
    changes_a_secret: bool = False
    """`digest` cannot tell, since it is of the masked arguments."""
    preview: str | None = None
    """The name under which the journal has its preview."""
    preview_unseen: bool = False
    """The preview that the person was shown no longer holds, so they must look at this one."""


class ClosedAsk(Wire):
    """How an ask closed, for the turn machine to act on."""

    decision: Decision | None = None
    """None if it expired."""
    edit: ValidatedArgs | None = None
    edited_by: str | None = None
    remembered_by: list[str] = []
    """Everyone who approved, if they all allowed the tool for the rest of the session."""
    previews: dict[int, str | None] | None = None
    """By the index of each decision that changed the arguments: its `Edit.preview`."""

    @property
    def preview(self) -> str | None:
        return self.previews[max(self.previews)] if self.previews else None
