"""Servers and workers of the run's own, and the faults that strike them."""

import asyncio
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

from benchmarks.chaos.app import build
from benchmarks.chaos.proxy import ProxyProcess
from tests.support.failover import HOST, fail_over
from tests.support.processes import WorkerProcess
from turnkeep.embedded.processes import RedisServer, TemporalServer
from turnkeep.settings import Settings

ARCHIVE_AFTER = 2.0


@dataclass
class Kill:
    victim: str
    """`worker`, `redis`, `temporal`, `failover`, which kills nothing, or `poison`: a worker that a
    turn killed."""
    pid: int
    at: float
    back_at: float = 0.0


def victims(count, rng):
    """A tenth are Redis, a twentieth Temporal and a twentieth failovers, each at least once."""
    servers = ["redis"] * max(1, count // 10) + ["temporal", "failover"] * max(1, count // 20)
    chosen = servers + ["worker"] * (count - len(servers))
    rng.shuffle(chosen)
    return chosen


class ReplicatedRedis(RedisServer):
    """One of a pair. It keeps its role over a restart."""

    primary = None
    """The other one, while this one is the replica."""

    def _prepare(self):
        role = ["--replicaof", HOST, str(self.primary.port)] if self.primary else []
        return [*super()._prepare(), "--repl-diskless-sync-delay", "0", *role]


class Cluster(ExitStack):
    def __init__(self, ledger, mix):
        super().__init__()
        self.kills = []
        self.workers = []
        self.settings = None
        self._ledger = ledger
        self._mix = mix
        self._started = []
        self._servers = {
            "redis": ReplicatedRedis(ledger.folder / "redis-a"),
            "replica": ReplicatedRedis(ledger.folder / "redis-b"),
            "temporal": TemporalServer(ledger.folder / "temporal"),
        }
        self._servers["replica"].primary = self._servers["redis"]
        self._replacing = asyncio.Lock()
        self._proxy = None

    async def start(self, workers):
        for server in self._servers.values():
            self.enter_context(server)
        self._proxy = ProxyProcess(self._servers["redis"].port)
        self.callback(self._proxy.close)
        self.settings = Settings(
            app="chaos",
            redis_url=self._proxy.url,
            temporal_address=self._servers["temporal"].address,
        )
        if self._mix.full:
            url = f"sqlite:///{self._ledger.folder / 'turnkeep.sqlite'}"
            self.settings = replace(self.settings, database_url=url, archive_after=ARCHIVE_AFTER)
        self.callback(self._kill_workers)
        for _ in range(workers):
            self.workers.append(await self._new_worker())

    def _kill_workers(self):
        for worker in self._started:
            worker.kill()

    async def _new_worker(self):
        worker = WorkerProcess(partial(build, full=self._mix.full), self._ledger, self.settings)
        # A dead worker's object holds pipes open, and a long run would use up its files.
        self._started = [*(w for w in self._started if w.exit_code is None), worker]
        while not (worker.passed("serving") or worker.passed("poisoned")):
            if worker.exit_code is not None and not worker.passed("poisoned"):
                raise RuntimeError(f"A worker did not start. See {self._ledger.folder}/workers.log")
            await asyncio.sleep(0.05)
        return worker

    async def supervise(self):
        """Replaces each worker that a poison turn has killed. Any other death stays a fault."""
        while True:
            await asyncio.sleep(0.1)
            async with self._replacing:
                poisoned = {entry["pid"] for entry in self._ledger.entries("poisoned")}
                for place, worker in enumerate(self.workers):
                    if worker.pid in poisoned:
                        self.kills.append(Kill("poison", worker.pid, time.time(), time.time()))
                        self.workers[place] = await self._new_worker()

    async def kill(self, victim, rng):
        """SIGKILL or fail over, and return once the victim has been replaced."""
        # A worker cannot start while a server is down, so the supervisor waits meanwhile.
        async with self._replacing:
            await self._kill(victim, rng)

    async def _kill(self, victim, rng):
        if victim == "worker":
            place = rng.randrange(len(self.workers))
            worker = self.workers[place]
            worker.kill()
            self.kills.append(kill := Kill(victim, worker.pid, time.time()))
            self.workers[place] = await self._new_worker()
        elif victim == "failover":
            old, new = self._servers["redis"], self._servers["replica"]
            self.kills.append(kill := Kill(victim, old.pid, time.time()))
            await fail_over(old.port)
            self._proxy.point_at(new.port)
            old.primary, new.primary = new, None
            self._servers.update(redis=new, replica=old)
        else:
            server = self._servers[victim]
            self.kills.append(kill := Kill(victim, server.pid, time.time()))
            server.kill()
            await asyncio.sleep(rng.uniform(0, 1))
            await asyncio.to_thread(server.start)
        kill.back_at = time.time()
