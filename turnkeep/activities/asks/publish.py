"""`publish`: copies a workflow's asks to the inbox, and tells a running `advance` of new inputs."""

from collections.abc import Mapping

from turnkeep.activities.asks import webhooks
from turnkeep.activities.failures import expected_failure
from turnkeep.activities.worker_context import WorkerContext
from turnkeep.core.asks.models import Ask, ValidatedArgs
from turnkeep.core.asks.webhook import events_of
from turnkeep.core.turn import protocol
from turnkeep.core.turn.protocol import PublishArgs, PublishResult
from turnkeep.core.turn.snapshot import CallRecord, preview_in


async def publish(worker: WorkerContext, args: PublishArgs, activity_attempt: int) -> PublishResult:
    outcome = await _store(worker, args)
    if outcome != "behind":
        events = [event for ask in args.asks for event in events_of(ask)]
        await webhooks.start_deliveries(worker, events, activity_attempt)
    return outcome


async def _store(worker: WorkerContext, args: PublishArgs) -> PublishResult:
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
    records = claim.journal.call_records if claim.journal else {}
    asks = [_with_previews(ask, args, records) for ask in asks]
    await store.journals.publish(claim, asks, args.inputs_version, args.cancel)
    return "done" if len(from_workflow) == len(args.asks) else "ahead"


def _merge(stored: Ask, from_workflow: Ask, edit: ValidatedArgs | None) -> Ask:
    """The workflow's state, with the content that only Redis has."""
    first, was_edited = stored.first_args, stored.opening_args is not None
    asked = stored.original_args if was_edited else first
    return from_workflow.replace(
        args=edit.args if edit else first,
        args_omitted=False,
        original_args=asked if edit or was_edited else None,
        opening_args=stored.opening_args,
        edited_by=from_workflow.edited_by or (stored.edited_by if was_edited else None),
        description=stored.description,
        preview_changed=stored.preview_changed,
        approved_preview=stored.approved_preview,
        approved_preview_kind=stored.approved_preview_kind,
        parameters=stored.parameters,
        answer_schema=stored.answer_schema,
        labels=stored.labels,
        recorded_at=stored.recorded_at,
        decisions=[stored.masked(decision) for decision in from_workflow.decisions],
    )


def _with_previews(ask: Ask, args: PublishArgs, records: Mapping[str, CallRecord]) -> Ask:
    """The journal has the preview that the ask opened with, and that of each edit."""
    shown, replaced = preview_in(records, ask.call), {}
    edits = args.previews.get(ask.id, {})
    for at in sorted(edits):
        earlier, shown = shown, preview_in(records, edits[at])
        if earlier or shown:
            replaced[at] = earlier.text if earlier else None
    # A workflow that runs on release 0.1.0 does not say which preview belongs to its edit.
    if shown is None or (ask.id in args.edits and not edits):
        return ask.replace(preview_kind=None, replaced_previews=replaced)
    return ask.replace(preview=shown.text, preview_kind=shown.kind, replaced_previews=replaced)
