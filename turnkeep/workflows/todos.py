"""A session's todo passes, one at a time. A nudge starts it, and it ends when none waits."""

from temporalio import workflow
from temporalio.exceptions import ActivityError

from turnkeep.core import protocol
from turnkeep.core.todos.passes import Backlog, Nudge
from turnkeep.workflows import calls

_PASSES_A_RUN = 100


@workflow.defn(name=protocol.TODOS)
class TodosWorkflow:
    @workflow.init
    def __init__(self, backlog: Backlog) -> None:
        self._backlog = backlog

    @workflow.signal(name=protocol.NUDGE)
    def nudge(self, nudge: Nudge) -> None:
        self._backlog = self._backlog.adding(nudge)

    @workflow.run
    async def run(self, backlog: Backlog) -> None:
        passes = 0
        while self._backlog.nudges:
            if passes >= _PASSES_A_RUN or (
                passes and workflow.info().is_continue_as_new_suggested()
            ):
                workflow.continue_as_new(self._backlog)
            nudge, *rest = self._backlog.nudges
            self._backlog = Backlog(nudges=rest)
            passes += 1
            try:
                await calls.start(protocol.TODO_PASS, nudge, bool, "Todo list")
            except ActivityError:
                workflow.logger.warning("A todo pass of turn %s was given up", nudge.turn)
