"""Senders and an approver. They retry as any caller should, and remember what was acknowledged."""

import asyncio
from collections import deque
from contextlib import suppress

from benchmarks.chaos.app import FLOW, POISON
from benchmarks.chaos.orders import is_denied, receipt
from turnkeep import NotFound, Unavailable


async def patiently(action):
    while True:
        with suppress(Unavailable):
            return await action()
        await asyncio.sleep(0.25)


class People:
    def __init__(self, tk, ledger, cluster, mix):
        self.turns = {}
        """By order: the sends that were acknowledged."""
        self.unread = deque()
        """The turns whose end nobody has waited for yet, oldest first."""
        self.poison = []
        """The turns whose tool kills its worker."""
        self.decisions = []
        """Those that were acknowledged."""
        self._tk = tk
        self._ledger = ledger
        self._cluster = cluster
        self._mix = mix

    async def send(self, order, session):
        session = self._tk.session(session)
        agent = FLOW if self._mix.is_flow(order) else "shop" if self._mix.full else None
        was_archived = await self._is_archived(session)
        turn = await patiently(lambda: session.send(str(order), agent=agent, key=f"order-{order}"))
        self.turns[order] = turn
        self.unread.append(turn)
        if was_archived and not await self._is_archived(session):
            self._ledger.note("restored", session=session.id)

    async def _is_archived(self, session):
        if not self._mix.full:
            return False
        # `session.info()` would restore it, and `sessions.list` reads every session.
        describe = self._tk._backend.store.sessions.describe
        (info,) = await patiently(lambda: describe([session.id], restore=False))
        return bool(info and info.archived)

    async def send_poison(self, number):
        session = self._tk.session(f"{POISON}-{number}")
        turn = await patiently(lambda: session.send("Parse", agent=POISON, key="1"))
        self.poison.append(turn)
        self.unread.append(turn)

    async def wait_for_oldest(self):
        with suppress(NotFound):
            await patiently(self.unread.popleft().result)

    async def approve(self):
        """Decides each ask once, so a lost decision leaves its turn stuck."""
        seen = set()
        async with asyncio.TaskGroup() as deciding:
            while True:
                for ask in await patiently(lambda: self._tk.inbox.list(verify=False)):
                    if ask.id not in seen:
                        seen.add(ask.id)
                        deciding.create_task(self._decide(ask))
                await asyncio.sleep(0.25)

    async def _decide(self, ask):
        is_question = ask.kind == "question"
        order = int(ask.args["question"].split()[-1]) if is_question else ask.args["order"]
        self._ledger.note("asked", order=order, kind=ask.kind, ask=ask.id, preview=ask.preview)
        if is_question:
            fields = {"verdict": "answer", "text": str(order)}
        elif ask.kind == "approval":
            fields = {"verdict": "deny" if is_denied(order) else "approve"}
        else:
            while self._is_refunding(order):  # noqa: ASYNC110 - the ledger is a file
                await asyncio.sleep(0.1)
            fields = {"verdict": "resolve", "outcome": "retry"}
            if any(entry["key"] == ask.call for entry in self._ledger.story(order, "paid")):
                fields |= {"outcome": "happened", "result": receipt(order)}
        fields |= {"ask": ask.id, "by": "approver"}
        await patiently(lambda: self._tk.inbox.decide(**fields))
        self.decisions.append(fields)

    def _is_refunding(self, order):
        """A tool that a live worker is still inside has no outcome to report yet."""
        tries = [e for e in self._ledger.story(order, "began", "ended") if e["step"] == "refund"]
        dead = {kill.pid for kill in self._cluster.kills}
        return bool(tries) and tries[-1]["point"] == "began" and tries[-1]["pid"] not in dead
