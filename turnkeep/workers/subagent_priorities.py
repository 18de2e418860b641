"""Counts a sub-agent as a new turn of its tenant, so that a fan-out ranks as the burst it is."""

from typing import Any

from temporalio import workflow
from temporalio.worker import (
    Interceptor,
    StartChildWorkflowInput,
    WorkflowInboundInterceptor,
    WorkflowInterceptorClassInput,
    WorkflowOutboundInterceptor,
)

from turnkeep.service.priorities import Priorities


class SubagentPriorities(Interceptor):
    """Replay does not compare priorities."""

    def __init__(self, priorities: Priorities) -> None:
        class Outbound(WorkflowOutboundInterceptor):
            async def start_child_workflow(
                self,
                input: StartChildWorkflowInput,  # noqa: A002
            ) -> workflow.ChildWorkflowHandle[Any, Any]:
                if not workflow.unsafe.is_replaying():
                    input.priority = priorities.for_new_turn(input.args[0]["session"])
                return await super().start_child_workflow(input)

        class Inbound(WorkflowInboundInterceptor):
            def init(self, outbound: WorkflowOutboundInterceptor) -> None:
                super().init(Outbound(outbound))

        self._inbound = Inbound

    def workflow_interceptor_class(
        self, _: WorkflowInterceptorClassInput
    ) -> type[WorkflowInboundInterceptor]:
        return self._inbound
