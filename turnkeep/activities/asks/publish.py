"""`publish`: copies a workflow's asks to the inbox, and tells a running `advance` of new inputs."""

from turnkeep.activities.failures import expected_failure
from turnkeep.activities.worker_context import WorkerContext
from turnkeep.core.asks.models import Ask, ValidatedArgs
from turnkeep.core.turn import protocol
from turnkeep.core.turn.protocol import PublishArgs, PublishResult


async def publish(worker: WorkerContext, args: PublishArgs) -> PublishResult:
    store = worker.backend.store
    claim = await store.journals.read(args.session, args.turn)
    if claim.record is None and await store.tombstones.has(args.turn):
        return "ahead"
    if claim.record is None and args.snapshot_ref is None:
        raise expected_failure(protocol.QUEUED, "The turn is not in its session's queue yet.")
    if claim.record and claim.record.state.ended:
        return "ahead"
    if await store.journals.has_lost_writes(claim, args.snapshot_ref):
        return "behind"
    # After a reset, the journal may be past asks that the workflow holds again.
    current = {ask.id for ask in claim.snapshot.asks} if claim.snapshot else set()
    from_workflow = {ask.id: ask for ask in args.asks if ask.id in current}
    asks = [
        _merge(stored, from_workflow[stored.id], args.edits.get(stored.id))
        for stored in await store.inbox.load(args.session, list(from_workflow))
    ]
    await store.journals.publish(claim, asks, args.inputs_version, args.cancel)
    return "done" if len(from_workflow) == len(args.asks) else "ahead"


def _merge(stored: Ask, from_workflow: Ask, edit: ValidatedArgs | None) -> Ask:
    """The workflow's state, with the content that only Redis has."""
    first = stored.args if stored.original_args is None else stored.original_args
    ask = from_workflow.replace(
        args=first,
        args_omitted=False,
        parameters=stored.parameters,
        answer_schema=stored.answer_schema,
        labels=stored.labels,
        recorded_at=stored.recorded_at,
        decisions=[stored.masked(decision) for decision in from_workflow.decisions],
    )
    return ask.replace(args=edit.args, original_args=first) if edit else ask
