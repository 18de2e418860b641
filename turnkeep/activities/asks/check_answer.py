"""Validates an answer to a flow's question with the type that the flow gave."""

from turnkeep.activities.flow_replay import resumed
from turnkeep.activities.tools.secrets import secrets_of
from turnkeep.activities.worker_context import WorkerContext
from turnkeep.agents.flows.flow import Flow
from turnkeep.agents.flows.results import as_type
from turnkeep.agents.user_code import invoke
from turnkeep.core.errors import FlowChanged, InvalidInput, describe
from turnkeep.core.flows.answers import refusal
from turnkeep.core.turn.snapshot import Call
from turnkeep.core.turn.transaction import Journal


async def why_refused(worker: WorkerContext, journal: Journal, call: Call, text: str) -> str | None:
    ask, flow = call.ask, worker.app.agents.get(call.agent)
    assert ask
    if ask.secret:
        values = await secrets_of(worker, journal.request, journal.record.state.id)
        if text not in values:
            return "A secret must not come through Temporal. Answer with the client or HTTP."
        text = values[text]
    if not isinstance(flow, Flow):
        return None
    try:
        async with resumed(worker, flow, journal) as run:
            type_ = run.open_calls[call.position].answer_type
    except FlowChanged:
        # The answer met the schema, and is kept for when the code is put back.
        return None
    try:
        await invoke(as_type, type_, text)
    except Exception as error:
        return refusal(ask, str(error) if isinstance(error, InvalidInput) else describe(error))
    return None
