"""The asks that a workflow holds. Every decision is accepted or refused here, in order.

Replayed by Temporal: see CONTRIBUTING.md before changing its logic.
"""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Annotated

from pydantic import BaseModel, ConfigDict

from turnkeep.core.asks.models import Ask, ClosedAsk, Decision, Edit, ValidatedArgs
from turnkeep.core.errors import InvalidDecision, TurnkeepError
from turnkeep.core.wire import digest, stored_as

CONFIRM_EDIT = (
    "Validation changed the edit, so it is not approved yet. "
    "The ask now shows the arguments that would run. Check them, and decide again."
)
CONFIRM_PREVIEW = (
    "The preview changed, so the edit is not approved yet. "
    "The ask now shows the edit and its preview. Check them, and decide again."
)

# Enough for the clients that are still waiting for a receipt.
_MAX_JUDGED = 16
_MAX_UNMATCHED = 64
_PAYLOAD_BYTES = 2**19


def next_version(previous: int, now: datetime) -> int:
    """A rising number. It follows the clock, so that it still rises after a workflow reset."""
    return max(previous + 1, int(now.timestamp() * 1000))


def _detail(ask: Ask, note: str = "") -> str | None:
    """The ask's detail, with `note` in place of any earlier request to confirm an edit."""
    own = (ask.detail or "").removesuffix(CONFIRM_EDIT).removesuffix(CONFIRM_PREVIEW)
    return f"{own.strip()} {note}".strip() or None


def without_note(ask: Ask) -> str | None:
    """Its detail once no edit waits to be confirmed."""
    return _detail(ask) if ask.unconfirmed else ask.detail


def with_pending_applied(ask: Ask, now: datetime) -> Ask:
    """The ask as it will be if the workflow accepts its pending decisions."""
    pending = PendingAsks(asks={ask.id: ask})
    for decision in ask.pending_decisions:
        with suppress(TurnkeepError):
            if pending.is_new(decision, now):
                edit = None if decision.args is None else Edit(args=decision.args)
                pending.accept(decision, edit, now)
    return pending.asks[ask.id]


def _after(seconds: float | None, now: datetime) -> datetime | None:
    return now + timedelta(seconds=seconds) if seconds else None


class PendingAsks(BaseModel):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    asks: dict[str, Ask] = {}
    """Each is kept until the turn machine has acted on it and Redis has its last state."""
    edits: dict[str, ClosedAsk] = {}
    """By ask: its newest accepted edit."""
    unpublished: list[str] = []
    """The asks that have changed since Redis last got them."""
    incoming: Annotated[list[Decision], stored_as("mailbox")] = []
    """Decisions that are still to be checked."""
    unmatched: Annotated[list[Decision], stored_as("strays")] = []
    """Decisions for unknown asks. After a reset, Redis can list an ask before the workflow has it."""

    @property
    def open(self) -> list[Ask]:
        return [ask for ask in self.asks.values() if ask.status == "open"]

    def receive(self, decision: Decision, now: datetime) -> None:
        decision = decision.replace(at=min(decision.at or now, now))
        if decision.ask in self.asks:
            self.incoming.append(decision)
        elif len(self.unmatched) < _MAX_UNMATCHED:
            self.unmatched.append(decision)

    def sync(self, wanted: Sequence[Ask], now: datetime) -> None:
        """Open the snapshot's new asks, and forget those that it no longer has."""
        keep = {ask.id for ask in wanted}.union(self.unpublished)
        self.asks = {id_: ask for id_, ask in self.asks.items() if id_ in keep}
        self.edits = {id_: edit for id_, edit in self.edits.items() if id_ in keep}
        for ask in wanted:
            if ask.id not in self.asks:
                expires_at = _after(ask.policy.expires, now)
                escalates_at = _after(ask.policy.escalate_after, now)
                self._put(
                    ask.replace(status="open", expires_at=expires_at, escalates_at=escalates_at),
                    now,
                )
        # A decision is never kept for an ask that was made after it.
        self.incoming += [
            decision
            for decision in self.unmatched
            if (held := self.asks.get(decision.ask))
            and decision.at
            and held.opened_at <= decision.at
        ]
        self.unmatched = []

    def is_new(self, decision: Decision, now: datetime) -> bool:
        """False for a repeat. Raises if `decision` is refused."""
        ask = self.asks.get(decision.ask)
        if ask is None or decision.id in ask.judged:
            return False
        # A decision made in time still counts, however long it then waited for a worker.
        self._expire(ask, decision.at or now, now)
        new = self.asks[ask.id].check_decision(decision)
        if new and decision.verdict != "deny" and len(ask.encode()) > _PAYLOAD_BYTES:
            raise InvalidDecision(
                f"Ask {ask.id} has been edited too often. Deny it, and start over."
            )
        return new

    def accept(self, decision: Decision, edit: Edit | None, now: datetime) -> None:
        if not (ask := self.asks.get(decision.ask)):
            return
        at, earlier = len(ask.decisions), self.edits.get(ask.id, ClosedAsk())
        shown = earlier.edit.digest if earlier.edit else ask.digest
        if edit and (edit.digest != shown or edit.changes_a_secret):
            # Secrets are masked, and the same arguments may come back with another preview. So
            # from then on, the digest names the edit as well.
            names_edit = edit.changes_a_secret or edit.preview or shown != ask.digest
            self.edits[ask.id] = ClosedAsk(
                edit=ValidatedArgs(args=edit.args, source=edit.source),
                edited_by=decision.by,
                previews={**(earlier.previews or {}), at: edit.preview},
            )
            ask = ask.replace(
                args=edit.args,
                digest=digest(edit.digest, at) if names_edit else edit.digest,
                edited_by=decision.by,
                counted_from=at,
                detail=_detail(ask),
            ).for_temporal()
        if edit and edit.args != decision.args:
            ask = ask.replace(validated_edits={**ask.validated_edits, at: edit.args})
        if edit and (edit.unconfirmed or edit.preview_unseen):
            # The decision is on record, but is no vote: its author has not seen what would run.
            ask = ask.replace(
                decisions=[*ask.decisions, decision],
                counted_from=at + 1,
                unconfirmed=[*ask.unconfirmed, at],
                detail=_detail(ask, CONFIRM_EDIT if edit.unconfirmed else CONFIRM_PREVIEW),
            )
            self._put(ask, now)
            return
        if not ask.agrees(decision) and decision.verdict != "deny":
            ask = ask.replace(counted_from=at)
        elif decision.verdict != "deny" and any(vote.by == decision.by for vote in ask.votes):
            return
        closes = ask.would_close(decision.replace(args=None))
        ask = ask.replace(decisions=[*ask.decisions, decision], detail=without_note(ask))
        self._put(ask.replace(status="decided", closed_at=now) if closes else ask, now)

    def record_receipt(self, ask_id: object, id_: str, refusal: str, now: datetime) -> None:
        """Note on the ask what became of decision `id_`, for the client that waits to hear."""
        ask = self.asks.get(ask_id) if isinstance(ask_id, str) else None
        if ask and id_ not in ask.judged:
            judged = dict([*ask.judged.items(), (id_, refusal)][-_MAX_JUDGED:])
            self._put(ask.replace(judged=judged), now)

    def deadline(self) -> datetime | None:
        times = [ask.expires_at for ask in self.open]
        times += [ask.escalates_at for ask in self.open if not ask.escalated]
        return min(filter(None, times), default=None)

    def tick(self, now: datetime) -> None:
        for ask in self.open:
            self._expire(ask, now, now)
        for ask in self.open:
            if ask.escalates_at and ask.escalates_at <= now and not ask.escalated:
                self._put(ask.replace(escalated=True), now)

    def _expire(self, ask: Ask, as_of: datetime, now: datetime) -> None:
        if ask.expired_by(as_of):
            self._put(ask.replace(status="expired", closed_at=now, detail=without_note(ask)), now)

    def closed(self) -> dict[str, ClosedAsk]:
        """The closed asks that are published, so that a decision is on record before its effect."""
        ready = [
            a for a in self.asks.values() if a.status != "open" and a.id not in self.unpublished
        ]
        return {
            ask.id: self.edits.get(ask.id, ClosedAsk()).replace(
                decision=ask.decisions[-1] if ask.status == "decided" else None,
                remembered_by=[v.by for v in ask.votes if all(v.remember for v in ask.votes)],
            )
            for ask in self._fit_payload(ready)
        }

    def to_publish(self) -> list[Ask]:
        return self._fit_payload([self.asks[id_] for id_ in self.unpublished])

    def _fit_payload(self, asks: list[Ask]) -> list[Ask]:
        """The first of `asks` that Temporal will carry together. The rest go next time."""
        size = 0
        for count, ask in enumerate(asks):
            size += len(ask.encode()) + len(self.edits.get(ask.id, ClosedAsk()).encode())
            if count and size > _PAYLOAD_BYTES:
                return asks[:count]
        return asks

    def has_closed_unpublished(self) -> bool:
        return any(self.asks[id_].status != "open" for id_ in self.unpublished)

    def republish(self, now: datetime) -> None:
        for ask in list(self.asks.values()):
            self._put(ask, now)

    def published(self, asks: Sequence[Ask]) -> None:
        done = {ask.id for ask in asks if self.asks[ask.id].version == ask.version}
        self.unpublished = [id_ for id_ in self.unpublished if id_ not in done]

    def _put(self, ask: Ask, now: datetime) -> None:
        self.asks[ask.id] = ask.replace(version=next_version(ask.version, now))
        if ask.id not in self.unpublished:
            self.unpublished.append(ask.id)
