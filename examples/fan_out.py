"""Your own Temporal workflow fans out to several agents, then has another sum up.

python examples/fan_out.py
"""

import asyncio
import os
import uuid

from temporalio import workflow
from temporalio.client import Client
from temporalio.worker import Worker

from turnkeep.orchestration import start_turn

REVIEWERS = ["security", "style", "tests"]


@workflow.defn
class Review:
    @workflow.run
    async def run(self, app: str, change: str) -> str:
        review = workflow.info().workflow_id
        labels = {"review": review}
        turns = [
            await start_turn(f"{review}/{name}", change, app=app, agent=name, labels=labels)
            for name in REVIEWERS
        ]
        results = await asyncio.gather(*(turn.result() for turn in turns))
        findings = "\n".join(str(result.output or result.error) for result in results)
        summary = await start_turn(review, findings, app=app, agent="editor", labels=labels)
        return str((await summary.result()).output)


async def main() -> None:
    # Imported here, since Temporal's sandbox loads this file again for each workflow.
    from turnkeep import Agent, App
    from turnkeep.testing import ScriptedModel

    editor = ScriptedModel.using(lambda messages: f"Summary:\n{messages[-1].parts[-1].content}")
    reviewers = [Agent(name, model=ScriptedModel(f"{name}: looks fine")) for name in REVIEWERS]
    async with App(Agent("editor", model=editor), *reviewers).dev() as tk:
        address = tk.addresses.temporal if tk.addresses else os.environ["TEMPORAL_ADDRESS"]
        temporal, queue = await Client.connect(address), f"{tk.app}-reviews"
        async with Worker(temporal, task_queue=queue, workflows=[Review]):
            review = f"review-{uuid.uuid4().hex[:8]}"
            args = [tk.app, "Review the change to billing.py"]
            print(
                await temporal.execute_workflow(Review.run, args=args, id=review, task_queue=queue)
            )
        print(len(await tk.turns.list(labels={"review": review})), "turns")


if __name__ == "__main__":
    asyncio.run(main())
