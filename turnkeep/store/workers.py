"""Which workers are up and what they have deployed, so that a client can tell without their code."""

from typing import NamedTuple

from turnkeep.core.catalog import AgentInfo, Catalog
from turnkeep.core.wire import Wire
from turnkeep.store.database import Database
from turnkeep.store.script import Script, pairs

ALIVE_SECONDS = 6.0


class WorkerInfo(Wire):
    id: str
    task_queue: str
    agents: list[str]
    tools: list[str] | None = None
    """None if some are only known once an outside server has been asked."""
    guards_messages: bool = False
    marks_rows: bool = False
    """Its writes reach the SQL database."""
    checks_budgets: bool = False
    """It has seen that the app has budgets. Until then its model requests skip the round trip."""
    combines_activities: bool = False
    """It can replay a turn in which one activity did the work of two. Release 0.1.0 cannot."""
    seen_at: float = 0


class Conditions(NamedTuple):
    """What a worker learns when it reports."""

    has_budgets: bool
    all_combine_activities: bool


class WorkerRegistry:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._key = db.keys.shared + "workers"

    async def report(self, worker: WorkerInfo, *, starting: bool = False) -> Conditions:
        # Redis's clock, since those of workers and clients may differ.
        seconds, micros = await self._db.ask_node("TIME") or (0, 0)
        script = Script()
        # Never encrypted: it holds no user's text, and is read by processes with other keys.
        script.do(
            "HSET", self._key, worker.id, worker.replace(seen_at=seconds + micros / 1e6).encode()
        )
        script.do("EXPIRE", self._key, 60)
        # This outlasts the worker, since messages are sent while none is up. During a deploy,
        # a worker that has a guard sets it again.
        flag = self._db.keys.about, self._db.keys.guards_messages(worker.task_queue)
        if worker.guards_messages:
            script.do("HSET", *flag, 1)
        elif starting:
            script.do("HDEL", *flag)
        script.read("budgets", "EXISTS", self._db.keys.budgets)
        script.read("all", "HGETALL", self._key)
        read = await self._db.run(script)
        peers = [w for w in self._parse(read["all"]) if w.task_queue == worker.task_queue]
        return Conditions(bool(read["budgets"]), all(peer.combines_activities for peer in peers))

    def _parse(self, flat: list[bytes]) -> list[WorkerInfo]:
        return [self._db.unpack(WorkerInfo, value) for value in pairs(flat).values()]

    async def guard_messages(self, task_queue: str) -> bool:
        keys = self._db.keys
        return bool(await self._db.read("HEXISTS", keys.about, keys.guards_messages(task_queue)))

    async def record_catalog(self, task_queue: str, catalog: Catalog) -> None:
        """It outlasts the worker. Never encrypted: it holds only what the app's code says."""
        keys, script = self._db.keys, Script()
        script.allow_when_full(keys.about)
        script.do("HSET", keys.about, keys.catalog(task_queue), catalog.encode())
        await self._db.run(script)

    async def catalog(self, task_queue: str) -> Catalog:
        """The agents of the workers that are up, or else of the last one to start."""
        keys = self._db.keys
        data = await self._db.read("HGET", keys.about, keys.catalog(task_queue))
        recorded = self._db.unpack(Catalog, data) if data else Catalog()
        workers = await self.alive(task_queue)
        # Workers may differ during a deploy, and those of 0.1.0 record only names.
        names = list(dict.fromkeys(name for worker in workers for name in worker.agents))
        if not names:
            return recorded
        known = {agent.name: agent for agent in recorded.agents}
        return Catalog(
            agents=[known.get(name) or AgentInfo(name=name) for name in names], default=names[0]
        )

    async def leave(self, *ids: str) -> None:
        script = Script()
        script.do("HDEL", self._key, *ids)
        await self._db.run(script)

    async def alive(
        self, task_queue: str | None = None, *, prune: bool = False
    ) -> list[WorkerInfo]:
        seconds, micros = await self._db.ask_node("TIME") or (0, 0)
        script = Script()
        script.read("all", "HGETALL", self._key)
        workers = self._parse((await self._db.run(script))["all"])
        dead = [w.id for w in workers if w.seen_at < seconds + micros / 1e6 - ALIVE_SECONDS]
        if dead and prune:
            await self.leave(*dead)
        return [w for w in workers if w.id not in dead and task_queue in (None, w.task_queue)]
