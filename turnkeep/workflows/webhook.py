"""One webhook delivery. It has its own workflow, so that no turn waits for a receiver."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

from turnkeep.core import protocol
from turnkeep.core.webhook import Notice
from turnkeep.workflows import calls

# Twelve doublings from a second, then hourly for three days. Tries are counted rather than timed,
# so that time with no worker spends none.
_FOR_DAYS = RetryPolicy(
    initial_interval=timedelta(seconds=1), maximum_interval=timedelta(hours=1), maximum_attempts=84
)


@workflow.defn(name=protocol.WEBHOOK)
class WebhookWorkflow:
    @workflow.run
    async def run(self, notice: Notice) -> bool:
        """False if the ask was deleted first. Fails once the tries are spent."""
        return await calls.start(protocol.DELIVER, notice, bool, notice.type, _FOR_DAYS)
