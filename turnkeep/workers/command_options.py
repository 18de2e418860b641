"""Adds to the workflows' commands the options that depend on the worker. Replay ignores them."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.worker import (
    Interceptor,
    StartActivityInput,
    StartChildWorkflowInput,
    WorkflowInboundInterceptor,
    WorkflowInterceptorClassInput,
    WorkflowOutboundInterceptor,
)

from turnkeep.service.priorities import Priorities


class CommandOptions(Interceptor):
    def __init__(self, heartbeat_timeout: Callable[[], timedelta], priorities: Priorities) -> None:
        class Outbound(WorkflowOutboundInterceptor):
            def start_activity(self, input: StartActivityInput) -> workflow.ActivityHandle[Any]:  # noqa: A002
                input.heartbeat_timeout = heartbeat_timeout()
                return super().start_activity(input)

            async def start_child_workflow(
                self,
                input: StartChildWorkflowInput,  # noqa: A002
            ) -> workflow.ChildWorkflowHandle[Any, Any]:
                # A sub-agent counts as a new turn of its tenant, so a fan-out loses priority too.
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
