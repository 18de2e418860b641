"""Fresh servers, a client, and workers that are real `turnkeep worker` processes."""

import asyncio
import os
import secrets
import signal
import statistics
import subprocess
import sys
from contextlib import ExitStack, asynccontextmanager

import psutil

import turnkeep
from benchmarks.servers import durable_pair
from turnkeep.client import backend_of


class Worker:
    def __init__(self, env, app, tuning):
        command = [sys.executable, "-m", "turnkeep", "worker", app]
        command += [f"--tuning={pair}" for pair in tuning]
        self._process = subprocess.Popen(command, env=env, stdout=subprocess.PIPE)
        self.pid = self._process.pid
        if b"Worker ready" not in self._process.stdout.readline():
            sys.exit("A worker did not start; its error is above.")

    def megabytes(self):
        """Resident memory."""
        return psutil.Process(self.pid).memory_info().rss / 2**20

    def cpu_seconds(self):
        used = psutil.Process(self.pid).cpu_times()
        return used.user + used.system

    async def peak_during(self, work):
        """The result of `work`, and the most memory that was seen meanwhile."""
        task, peak = asyncio.ensure_future(work), 0
        while not task.done():
            await asyncio.wait([task], timeout=1)
            peak = max(peak, await asyncio.to_thread(self.megabytes))
        return task.result(), peak

    def stop(self, how=signal.SIGKILL):
        self._process.send_signal(how)
        self._process.wait()


class Rig(ExitStack):
    def __init__(self, tk, env):
        super().__init__()
        self.tk = tk
        self.env = env
        self.backend = backend_of(tk)

    def worker(self, app="benchmarks.scale.app", tuning=()):
        worker = Worker(self.env, app, tuning)
        self.callback(worker.stop)
        return worker

    async def send(self, agent, text="Go", session=None):
        return await self.tk.session(session or secrets.token_hex(8)).send(text, agent)

    async def run(self, agent, text="Go", session=None):
        state = await (await self.send(agent, text, session)).result()
        assert state.status == "completed", state.error
        return state

    async def history(self, turn):
        """Temporal's events, once the workflow has closed."""
        handle = (await self.backend.temporal.client()).get_workflow_handle(turn)
        await handle.result()
        return (await handle.fetch_history()).events


@asynccontextmanager
async def rig(**variables):
    with durable_pair() as servers:
        env = {
            **{name: value for name, value in os.environ.items() if "TURNKEEP" not in name},
            "TURNKEEP_APP": "scale",
            "TURNKEEP_REDIS_URL": servers["redis"],
            "TEMPORAL_ADDRESS": servers["temporal"],
            **variables,
        }
        settings = turnkeep.Settings(
            app="scale",
            redis_url=servers["redis"],
            temporal_address=servers["temporal"],
            database_url=variables.get("TURNKEEP_DATABASE_URL"),
        )
        async with turnkeep.connect(settings=settings) as tk:
            with Rig(tk, env) as made:
                yield made


async def in_lanes(lanes, count, work):
    """The results of `work(n)` for each n below `count`, with `lanes` at once."""
    numbers, results = iter(range(count)), [None] * count

    async def lane():
        for n in numbers:
            results[n] = await work(n)

    await asyncio.gather(*(lane() for _ in range(lanes)))
    return results


def spread(seconds):
    low, middle, high = statistics.quantiles([1000 * s for s in seconds], method="inclusive")
    return f"{middle:.0f} ms ({low:.0f}-{high:.0f})"
