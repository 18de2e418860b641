"""An empty workflow: what Temporal itself costs."""

from contextlib import asynccontextmanager

from temporalio import workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker


@workflow.defn
class Empty:
    @workflow.run
    async def run(self) -> None:
        pass


class Floor:
    stored = None

    def __init__(self, client):
        self._client = client

    async def seed(self, session, size):
        pass

    async def turn(self, session):
        await self._client.execute_workflow(
            Empty.run, id=f"floor-{session}", task_queue="floor", request_eager_start=True
        )


@asynccontextmanager
async def engine(servers):
    client, runner = await Client.connect(servers["temporal"]), UnsandboxedWorkflowRunner()
    async with Worker(client, task_queue="floor", workflows=[Empty], workflow_runner=runner):
        yield Floor(client)
