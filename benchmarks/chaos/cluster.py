"""Servers and workers of the run's own, and the hand that kills them."""

import asyncio
import time
from contextlib import ExitStack
from dataclasses import dataclass

from benchmarks.chaos.app import build
from tests.support.processes import WorkerProcess
from turnkeep.embedded.processes import RedisServer, TemporalServer
from turnkeep.settings import Settings


@dataclass
class Kill:
    victim: str
    pid: int
    at: float
    back_at: float = 0.0


def victims(count, rng):
    """A tenth are Redis and a twentieth Temporal, each at least once."""
    servers = ["redis"] * max(1, count // 10) + ["temporal"] * max(1, count // 20)
    chosen = servers + ["worker"] * (count - len(servers))
    rng.shuffle(chosen)
    return chosen


class Cluster(ExitStack):
    def __init__(self, ledger):
        super().__init__()
        self.kills = []
        self.workers = []
        self._ledger = ledger
        self._servers = {
            "redis": RedisServer(ledger.folder / "redis"),
            "temporal": TemporalServer(ledger.folder / "temporal"),
        }
        self.settings = Settings(
            app="chaos",
            redis_url=self._servers["redis"].url,
            temporal_address=self._servers["temporal"].address,
        )

    async def start(self, workers):
        for server in self._servers.values():
            self.enter_context(server)
        for _ in range(workers):
            self.workers.append(await self._new_worker())

    async def _new_worker(self):
        worker = WorkerProcess(build, self._ledger, self.settings)
        self.callback(worker.kill)
        while not worker.passed("serving"):
            if worker.exit_code is not None:
                raise RuntimeError(f"A worker did not start. See {self._ledger.folder}/workers.log")
            await asyncio.sleep(0.05)
        return worker

    async def kill(self, victim, rng):
        """SIGKILL, and return once the victim has been replaced."""
        if victim == "worker":
            place = rng.randrange(len(self.workers))
            worker = self.workers[place]
            worker.kill()
            self.kills.append(kill := Kill(victim, worker.pid, time.time()))
            self.workers[place] = await self._new_worker()
        else:
            server = self._servers[victim]
            self.kills.append(kill := Kill(victim, server.pid, time.time()))
            server.kill()
            await asyncio.sleep(rng.uniform(0, 1))
            await asyncio.to_thread(server.start)
        kill.back_at = time.time()
