"""One webhook delivery. It has its own workflow, so that no turn waits for a receiver.

Replayed by Temporal: see CONTRIBUTING.md before changing its logic.
"""

from temporalio import workflow
from temporalio.common import RetryPolicy

from turnkeep.core.asks.webhook import FIRST_WAIT, LONGEST_WAIT, WebhookEvent
from turnkeep.core.turn import protocol
from turnkeep.workflows import commands

# Twelve doublings from a second, then hourly for three days. Tries are counted rather than timed,
# so that time with no worker spends none.
_FOR_DAYS = RetryPolicy(
    initial_interval=FIRST_WAIT, maximum_interval=LONGEST_WAIT, maximum_attempts=84
)


@workflow.defn(name=protocol.WEBHOOK)
class WebhookWorkflow:
    @workflow.run
    async def run(self, event: WebhookEvent) -> bool:
        """False if its subject was deleted first. Fails on a 410, or once the tries are spent."""
        return await commands.start_activity(protocol.DELIVER, event, bool, event.type, _FOR_DAYS)
