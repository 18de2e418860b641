"""The asks that a workflow holds. Every decision, from any door, is judged here, in order."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from pydantic import BaseModel

from turnkeep.core.asks import Ask, Checked, Decision, Ruling
from turnkeep.core.errors import InvalidDecision

# Enough for the clients that are still waiting for a receipt.
_JUDGED = 16
_STRAYS = 64
_PAYLOAD_BYTES = 2**19


def stamp(previous: int, now: datetime) -> int:
    """A rising number that follows the clock, so a reset workflow's pass the earlier run's."""
    return max(previous + 1, int(now.timestamp() * 1000))


def _after(seconds: float | None, now: datetime) -> datetime | None:
    return now + timedelta(seconds=seconds) if seconds else None


class Desk(BaseModel):
    asks: dict[str, Ask] = {}
    """Until the turn machine has taken their rulings and Redis has their last state."""
    edits: dict[str, Ruling] = {}
    unpublished: list[str] = []
    mailbox: list[Decision] = []
    strays: list[Decision] = []
    """For asks that are not held. After a reset, Redis may know them before the workflow does."""

    @property
    def open(self) -> list[Ask]:
        return [ask for ask in self.asks.values() if ask.status == "open"]

    def receive(self, decision: Decision, now: datetime) -> None:
        decision = decision.but(at=min(decision.at or now, now))
        if decision.ask in self.asks:
            self.mailbox.append(decision)
        elif len(self.strays) < _STRAYS:
            self.strays.append(decision)

    def hold(self, wanted: Sequence[Ask], now: datetime) -> None:
        """Open the asks that the turn has come to, and forget those that it has passed."""
        keep = {ask.id for ask in wanted}.union(self.unpublished)
        self.asks = {id_: ask for id_, ask in self.asks.items() if id_ in keep}
        self.edits = {id_: edit for id_, edit in self.edits.items() if id_ in keep}
        for ask in wanted:
            if ask.id not in self.asks:
                expires_at = _after(ask.policy.expires, now)
                escalates_at = _after(ask.policy.escalate_after, now)
                self._put(
                    ask.but(status="open", expires_at=expires_at, escalates_at=escalates_at), now
                )
        # A decision is never kept for an ask that was made after it.
        self.mailbox += [
            stray
            for stray in self.strays
            if (held := self.asks.get(stray.ask)) and stray.at and held.opened_at <= stray.at
        ]
        self.strays = []

    def is_news(self, decision: Decision, now: datetime) -> bool:
        """Raises if `decision` is refused."""
        ask = self.asks.get(decision.ask)
        if ask is None or decision.id in ask.judged:
            return False
        # One made in time still counts, however long it then waited for a worker.
        self._expire(ask, decision.at or now, now)
        news = self.asks[ask.id].judge(decision)
        if news and decision.verdict != "deny" and len(ask.encode()) > _PAYLOAD_BYTES:
            raise InvalidDecision(
                f"Ask {ask.id} has been edited too often. Deny it, and start over."
            )
        return news

    def accept(self, decision: Decision, edit: Checked | None, now: datetime) -> None:
        if not (ask := self.asks.get(decision.ask)):
            return
        if edit and edit.digest != ask.digest:
            self.edits[ask.id] = Ruling(edit=edit, edited_by=decision.by)
            ask = ask.but(
                args=edit.args, digest=edit.digest, counted_from=len(ask.decisions)
            ).slim()
        elif not ask.agrees(decision) and decision.verdict != "deny":
            ask = ask.but(counted_from=len(ask.decisions))
        elif decision.verdict != "deny" and any(vote.by == decision.by for vote in ask.votes):
            return
        closes = ask.would_close(decision.but(args=None))
        ask = ask.but(decisions=[*ask.decisions, decision])
        self._put(ask.but(status="decided", closed_at=now) if closes else ask, now)

    def record(self, ask_id: object, id_: str, refusal: str, now: datetime) -> None:
        ask = self.asks.get(ask_id) if isinstance(ask_id, str) else None
        if ask and id_ not in ask.judged:
            judged = dict([*ask.judged.items(), (id_, refusal)][-_JUDGED:])
            self._put(ask.but(judged=judged), now)

    def deadline(self) -> datetime | None:
        times = [ask.expires_at for ask in self.open]
        times += [ask.escalates_at for ask in self.open if not ask.escalated]
        return min(filter(None, times), default=None)

    def tick(self, now: datetime) -> None:
        for ask in self.open:
            self._expire(ask, now, now)
        for ask in self.open:
            if ask.escalates_at and ask.escalates_at <= now and not ask.escalated:
                self._put(ask.but(escalated=True), now)

    def _expire(self, ask: Ask, as_of: datetime, now: datetime) -> None:
        if ask.expired_by(as_of):
            self._put(ask.but(status="expired", closed_at=now), now)

    def rulings(self) -> dict[str, Ruling]:
        """Closed asks that Redis knows of, so that no effect comes before its record."""
        closed = [
            a for a in self.asks.values() if a.status != "open" and a.id not in self.unpublished
        ]
        return {
            ask.id: self.edits.get(ask.id, Ruling()).but(
                decision=ask.decisions[-1] if ask.status == "decided" else None,
                remembered_by=[v.by for v in ask.votes if all(v.remember for v in ask.votes)],
            )
            for ask in self._one_payload(closed)
        }

    def to_publish(self) -> list[Ask]:
        return self._one_payload([self.asks[id_] for id_ in self.unpublished])

    def _one_payload(self, asks: list[Ask]) -> list[Ask]:
        """The first of `asks` that Temporal will carry together. The rest go next time."""
        size = 0
        for count, ask in enumerate(asks):
            size += len(ask.encode()) + len(self.edits.get(ask.id, Ruling()).encode())
            if count and size > _PAYLOAD_BYTES:
                return asks[:count]
        return asks

    def republish(self, now: datetime) -> None:
        for ask in list(self.asks.values()):
            self._put(ask, now)

    def published(self, asks: Sequence[Ask]) -> None:
        done = {ask.id for ask in asks if self.asks[ask.id].version == ask.version}
        self.unpublished = [id_ for id_ in self.unpublished if id_ not in done]

    def _put(self, ask: Ask, now: datetime) -> None:
        self.asks[ask.id] = ask.but(version=stamp(ask.version, now))
        if ask.id not in self.unpublished:
            self.unpublished.append(ask.id)
