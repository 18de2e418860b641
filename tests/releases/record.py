"""`make record`: plays every scenario on throwaway servers, into this version's folder."""

import asyncio
import tempfile
from contextlib import AsyncExitStack
from importlib.metadata import version
from pathlib import Path

from tests.releases import checkpoints, fixtures
from tests.releases.scenarios import SCENARIOS, keys_for
from tests.support.waiting import eventually
from turnkeep import Settings, connect, embedded
from turnkeep.client import backend_of
from turnkeep.workers import Tuning, running


async def at_rest(tk):
    """No workflow is in a task, and each has closed, waits for a person or stands in a queue."""
    for state in await tk.turns.list():
        described = await backend_of(tk).temporal.describe(state.id)
        raw = described.raw_description
        pending = [activity.activity_type.name for activity in raw.pending_activities]
        if state.status == "queued":
            resting = any("stand" in name.lower() for name in pending)
        else:
            resting = described.close_time if state.ended else not pending
        if not resting or raw.HasField("pending_workflow_task"):
            return False
    return True


async def record(name, home):
    settings = Settings(app=name, home=home, encryption_keys=keys_for(name))
    async with connect(settings=settings) as tk, AsyncExitStack() as workers:

        async def serve(app, **tuning):
            await workers.enter_async_context(running(app, tk, Tuning(**tuning)))

        await SCENARIOS[name](tk, serve)
        await eventually(lambda: at_rest(tk))
        runs = [run for t in await tk.turns.list() for run in await fixtures.histories(tk, t.id)]
        return {"redis": await fixtures.dump(tk), "runs": runs, **await fixtures.readings(tk)}


async def main():
    folder = fixtures.FOLDER / version("turnkeep")
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as home:
        async with embedded.running(Path(home)):
            recorded = {name: await record(name, Path(home)) for name in SCENARIOS}
            async with connect(settings=Settings(app="git", home=Path(home))) as tk:
                await checkpoints.record(tk, Path(home), folder / "git")
    for stale in folder.glob("*.json"):
        stale.unlink()
    for name, sections in recorded.items():
        fixtures.write(folder / f"{name}.json", sections)
    print(f"Recorded {len(recorded)} scenarios and a repository in tests/releases/{folder.name}.")


if __name__ == "__main__":
    asyncio.run(main())
