"""`check_edit`: validates the arguments that a person has edited, or their answer to a flow."""

import secrets

from turnkeep.activities.asks.check_answer import why_refused
from turnkeep.activities.scope import Scope
from turnkeep.activities.tools.preview import preview_of
from turnkeep.activities.tools.validation import tool_for, validate_call
from turnkeep.activities.worker_context import NotDeployed, WorkerContext
from turnkeep.agents.tools import Tool
from turnkeep.core.asks import edits
from turnkeep.core.asks.models import Edit, ValidatedArgs
from turnkeep.core.asks.previews import Preview, differ, has_failed
from turnkeep.core.errors import InvalidDecision, InvalidInput, Unavailable
from turnkeep.core.limits import MAX_DECISION_BYTES
from turnkeep.core.turn.gates import InvalidCall
from turnkeep.core.turn.protocol import CheckEditArgs, CheckEditResult
from turnkeep.core.turn.snapshot import preview_in
from turnkeep.store import Claim

# It passes through Temporal, as shown and as given to the validator.
_LARGEST_EDIT_BYTES = 3 * MAX_DECISION_BYTES


async def check_edit(worker: WorkerContext, args: CheckEditArgs, attempt: int) -> CheckEditResult:
    claim = await worker.backend.store.journals.read(args.session, args.turn)
    calls = claim.snapshot.calls if claim.snapshot else []
    call = next((call for call in calls if call.ask and call.ask.id == args.ask), None)
    if not (claim.journal and call):
        return CheckEditResult(error="The edit cannot be checked: Redis no longer has its call.")
    if args.answer is not None:
        return CheckEditResult(error=await why_refused(worker, claim.journal, call, args.answer))
    try:
        scope, tool = await tool_for(worker, claim.journal, call)
    except (Unavailable, InvalidInput) as error:
        return CheckEditResult(error=f"The edit cannot be checked: {error} The ask is still open.")
    if tool is None:
        missing = f"No worker has the tool {args.tool} to check the edit. Deploy it, or deny."
        if attempt < worker.tuning.deploy_tries:
            raise NotDeployed(missing)
        return CheckEditResult(error=missing)
    records = claim.journal.call_records
    as_asked = records[call.key].validated or ValidatedArgs(args={})
    before, schema = args.earlier_edit or as_asked, tool.spec.schema
    try:
        given = edits.input_for(args.args, before, schema)
        if isinstance(found := await validate_call(scope, tool, given), InvalidCall):
            raise InvalidDecision(found.text)
    except InvalidDecision as error:
        return CheckEditResult(error=f"The edit was refused: {error} The ask is still open.")
    edit = edits.reviewed(args.args, before, found.validated, schema)
    if len(edit.encode()) > _LARGEST_EDIT_BYTES:
        return CheckEditResult(error="These arguments are too large to edit. Approve or deny them.")
    shown = preview_in(records, args.earlier_preview if args.earlier_edit else call.key)
    if (tool.preview or shown) and (edit.digest != before.digest or edit.changes_a_secret):
        edit = await _with_preview(scope, claim, tool, edit, before, shown)
    return CheckEditResult(edit=edit)


async def _with_preview(
    scope: Scope, claim: Claim, tool: Tool, edit: Edit, before: ValidatedArgs, shown: Preview | None
) -> Edit:
    """Store the edit's preview, and note whether its author must look at that before it counts.

    They need not if the preview that they were shown still holds, since they know what they changed.
    """
    assert scope.call
    new = await preview_of(scope, tool, edit)
    # After the new one, so that a change between the two is noticed.
    is_stale = differ(shown, await preview_of(scope, tool, before))
    name = f"{scope.call.key}:edit-{secrets.token_hex(6)}"
    await scope.worker.backend.store.attempts.keep_preview(claim, name, new)
    return edit.replace(
        preview=name, preview_unseen=is_stale or has_failed(new) != has_failed(shown)
    )
