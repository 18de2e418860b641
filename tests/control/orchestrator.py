"""A user's own workflow. The sandbox imports this module afresh, so it holds nothing else."""

from temporalio import workflow

from turnkeep.orchestration import TurnResult, start_turn


@workflow.defn
class Orchestrator:
    def __init__(self):
        self.turn = None
        self.leaving = False

    @workflow.run
    async def run(self, options: dict) -> TurnResult | None:
        assert workflow.unsafe.in_sandbox()
        self.turn = await start_turn(**options)
        if options.get("labels") == {"parent": "leaves"}:
            await workflow.wait_condition(lambda: self.leaving)
            return None
        result = await self.turn.result()
        # An ended turn is left as it is.
        await self.turn.cancel()
        await self.turn.decide("late", "approve", by="flow")
        return result

    @workflow.query
    def turn_id(self) -> str | None:
        return self.turn and self.turn.id

    @workflow.signal
    async def decide(self, fields: dict):
        await self.turn.decide(**fields)

    @workflow.signal
    async def cancel(self):
        await self.turn.cancel(by="flow", reason="too late")

    @workflow.signal
    def leave(self):
        self.leaving = True
