"""One firing of a schedule. It only sends the message; the turn is a workflow of its own.

Replayed by Temporal: see CONTRIBUTING.md before changing its logic.
"""

from temporalio import workflow
from temporalio.common import SearchAttributeKey

from turnkeep.core.schedules import Firing, ScheduleRef
from turnkeep.core.turn import protocol
from turnkeep.workflows import commands

_SCHEDULE = SearchAttributeKey.for_keyword("TemporalScheduledById")
_DUE_AT = SearchAttributeKey.for_datetime("TemporalScheduledStartTime")


@workflow.defn(name=protocol.FIRING)
class FiringWorkflow:
    @workflow.run
    async def run(self) -> None:
        """No result: Temporal gives it to the next firing, whose worker may lack today's key."""
        attributes = workflow.info().typed_search_attributes
        ref = ScheduleRef.parse(attributes[_SCHEDULE])
        firing = Firing(schedule=ref, due_at=attributes[_DUE_AT])
        await commands.start_activity(
            protocol.FIRE, firing, bool, "Send the message", commands.RETRY_SLOWLY
        )
