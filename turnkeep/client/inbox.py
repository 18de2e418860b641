"""The open asks of every session, and the verbs that decide them."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from typing import Any, Required, TypedDict, Unpack

from turnkeep.client.decisions import decide
from turnkeep.client.listing import only
from turnkeep.client.standing import standing_of
from turnkeep.clock import now
from turnkeep.core.asks.audit import AuditRecord, position_of, records_of
from turnkeep.core.asks.models import Ask, Outcome, Receipt, Verdict
from turnkeep.core.asks.standing import Standing, as_of
from turnkeep.core.errors import NotFound, not_found
from turnkeep.core.ids import is_within
from turnkeep.core.limits import check_limit
from turnkeep.core.reports.queries import AuditQuery, Period, check_texts
from turnkeep.service import reports
from turnkeep.service.backend import Backend
from turnkeep.service.reconcile import reconcile

# Inside the class, `list` is a method.
Records = list[AuditRecord]

# A longer list is left to the sweep, so that its cost does not follow the inbox's size.
_VERIFIED_TURNS = 50


class DecisionFields(TypedDict, total=False):
    """The fields of a `Decision` that its sender sets."""

    ask: Required[str]
    verdict: Required[Verdict]
    by: Required[str]
    roles: Sequence[str]
    args: Mapping[str, Any] | None
    note: str | None
    reason: str | None
    text: str | None
    outcome: Outcome | None
    result: Any
    step: bool
    remember: bool
    digest: str | None


class Inbox:
    """Every session's asks, and the verbs that decide them. It is `Client.inbox`."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._store = backend.store

    async def list(
        self,
        session: str | None = None,
        limit: int | None = None,
        after: str | None = None,
        *,
        labels: Mapping[str, str] | None = None,
        session_prefix: str = "",
        verify: bool = True,
    ) -> list[Ask]:
        """Open asks, oldest first. `after` is the id of the last one of the page before.

        `verify` asks Temporal whether their turns are alive, rather than leave that to the sweep.
        """
        query = session, labels or {}, limit, await self.get(after) if after else None
        asks = await self._store.inbox.list_open(*query, session_prefix)
        if verify and not await self._all_alive(asks):
            asks = await self._store.inbox.list_open(*query, session_prefix)
        return asks

    async def _all_alive(self, asks: Sequence[Ask]) -> bool:
        turns = [*dict.fromkeys((ask.session, ask.turn) for ask in asks)][:_VERIFIED_TURNS]
        checks = (reconcile(self._backend, session, turn) for session, turn in turns)
        with suppress(TimeoutError):
            async with asyncio.timeout(1.5):
                return None not in await asyncio.gather(*checks, return_exceptions=True)
        return True

    async def audit(
        self,
        session: str | None = None,
        limit: int | None = None,
        after: str | None = None,
        *,
        session_prefix: str = "",
        since: date | None = None,
        until: date | None = None,
        by: str | None = None,
        tool: str | None = None,
        newest_first: bool = False,
    ) -> Records:
        """Every decision, expiry and withdrawal of the stored sessions, in the order recorded.

        Args:
            since: with `until`, bounds when they were made. A date starts at midnight UTC.
            by: the person who decided.
        """
        check_limit(limit)
        check_texts(by=by, tool=tool)
        period = Period.of(since, until)
        query = AuditQuery(
            session=session,
            prefix=session_prefix,
            period=period,
            by=by,
            tool=tool,
            newest_first=newest_first,
        )
        start = await self._position_of(after, session_prefix) if after else ""
        return await reports.audit(self._backend, query, limit, start)

    async def _position_of(self, record_id: str, prefix: str) -> str:
        if position := position_of(record_id):
            return position
        # Release 0.1.0's ids hold no time, so their records must still be stored.
        for ask in await self._store.inbox.find(record_id.partition(".")[0]):
            for record in records_of(ask) if is_within(ask.session, prefix) else ():
                if record.id.rpartition(".")[0] == record_id:
                    return position_of(record.id) or ""
        raise NotFound(f"There is no audit record {record_id!r}. Pass the id of the last one read.")

    async def get(self, ask_id: str) -> Ask:
        """An ask, open or closed, with its decisions. One past its deadline is `expired`."""
        return as_of(await self._stored(ask_id), now())

    async def _stored(self, ask_id: str) -> Ask:
        return self._found(await self._store.inbox.find(str(ask_id)), ask_id)

    async def standing(self, ask_id: str) -> Standing:
        """What became of an ask's decisions, and what its call waits for now."""
        return await standing_of(self._store, await self._stored(ask_id))

    async def find(self, prefix: str) -> Ask:
        """The ask whose id starts so."""
        return as_of(self._found(await self._store.inbox.find(prefix, prefix=True), prefix), now())

    def _found(self, matches: Sequence[Ask], prefix: str) -> Ask:
        if ask := only(matches, prefix, "ask"):
            return ask
        app = self._backend.settings.app
        raise not_found(f"App {app!r} has no ask {prefix!r}.", "List the open ones: turnkeep inbox")

    async def approve(
        self,
        ask_id: str,
        *,
        by: str,
        roles: Sequence[str] = (),
        args: Mapping[str, Any] | None = None,
        note: str | None = None,
        remember: bool = False,
    ) -> Receipt:
        """Let the call run; with `args`, on those in place of the model's.

        `remember` allows the tool for the rest of the session.
        """
        return await self.decide(
            ask=ask_id,
            verdict="approve",
            by=by,
            roles=roles,
            args=args,
            note=note,
            remember=remember,
        )

    async def deny(
        self, ask_id: str, *, by: str, roles: Sequence[str] = (), reason: str | None = None
    ) -> Receipt:
        """The call never runs, and the model reads the reason."""
        return await self.decide(ask=ask_id, verdict="deny", by=by, roles=roles, reason=reason)

    async def answer(
        self, ask_id: str, text: str, *, by: str, roles: Sequence[str] = ()
    ) -> Receipt:
        """Answer a question, or give a gated call its result without running it."""
        return await self.decide(ask=ask_id, verdict="answer", by=by, roles=roles, text=text)

    async def resolve(
        self,
        ask_id: str,
        *,
        by: str,
        roles: Sequence[str] = (),
        outcome: Outcome,
        result: Any = None,
        note: str | None = None,
    ) -> Receipt:
        """Say what became of a call that was cut off. `retry` keeps its idempotency key."""
        return await self.decide(
            ask=ask_id,
            verdict="resolve",
            by=by,
            roles=roles,
            outcome=outcome,
            result=result,
            note=note,
        )

    async def resume(
        self,
        ask_id: str,
        *,
        by: str,
        roles: Sequence[str] = (),
        step: bool = False,
        args: Mapping[str, Any] | None = None,
    ) -> Receipt:
        """Go on from a breakpoint; with `step`, only to the next step."""
        return await self.decide(
            ask=ask_id, verdict="resume", by=by, roles=roles, step=step, args=args
        )

    async def decide(self, **fields: Unpack[DecisionFields]) -> Receipt:
        """Any verb, by the fields of Temporal's `decide` signal."""
        return await decide(self._backend, self._stored, fields)
