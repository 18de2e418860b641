"""The activities that serve a workflow's desk, and the one in which it waits for its session."""

from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from turnkeep.activities import tooling
from turnkeep.activities.engine import Engine, NotDeployed
from turnkeep.client.reconcile import reconcile
from turnkeep.core import protocol
from turnkeep.core.asks import Ask, Checked
from turnkeep.core.batch import Refusal
from turnkeep.core.errors import InvalidInput, Unavailable
from turnkeep.core.protocol import Address, CheckEdit, EditChecked, Publish, Published

BEHIND = (
    "Redis lacks writes of this turn that it had acknowledged, so the turn is parked. "
    "Restore Redis's newest data, or cancel the turn."
)


async def publish(engine: Engine, args: Publish) -> Published:
    store = engine.backend.store
    claim = await store.journals.read(args.session, args.turn)
    if claim.record is None and args.mark is None:
        raise waiting(protocol.QUEUED, "The turn is not in its session's queue yet.")
    if claim.record and claim.record.state.ended:
        return "ahead"
    if await store.journals.is_behind(claim, args.mark):
        return "behind"
    # After a reset, the journal may be past asks that the workflow holds again.
    current = {ask.id for ask in claim.snapshot.asks} if claim.snapshot else set()
    held = {ask.id: ask for ask in args.asks if ask.id in current}
    asks = [
        _merge(stored, held[stored.id], args.edits.get(stored.id))
        for stored in await store.inbox.load(args.session, list(held))
    ]
    await store.journals.publish(claim, asks, args.serial, args.cancel)
    return "done" if len(held) == len(args.asks) else "ahead"


def _merge(stored: Ask, held: Ask, edit: Checked | None) -> Ask:
    """The workflow's state, with the content that only Redis has."""
    first = stored.args if stored.original_args is None else stored.original_args
    ask = held.but(
        args=first, args_omitted=False, parameters=stored.parameters, labels=stored.labels
    )
    return ask.but(args=edit.args, original_args=first) if edit else ask


async def check_edit(engine: Engine, args: CheckEdit, attempt: int) -> EditChecked:
    try:
        app = await engine.equipment.equip(engine.app, args.agent)
    except (Unavailable, InvalidInput) as error:
        return EditChecked(error=f"The edit cannot be checked: {error} The ask is still open.")
    tool = tooling.find(app, args.agent, args.tool)
    if tool is None:
        missing = f"No worker has the tool {args.tool} to check the edit. Deploy it, or deny."
        if attempt < engine.tuning.deploy_tries:
            raise NotDeployed(missing)
        return EditChecked(error=missing)
    plan = await tooling.plan(app, tool, args.args)
    if isinstance(plan, Refusal):
        return EditChecked(error=f"The edit was refused: {plan.text} The ask is still open.")
    return EditChecked(edit=plan.checked)


async def stand_by(engine: Engine, args: Address) -> bool:
    """Fails for as long as the turn cannot go on."""
    store = engine.backend.store
    claim = await store.journals.read(args.session, args.turn)
    if claim.record and claim.record.state.ended:
        return True
    if await store.journals.is_behind(claim, args.mark):
        raise waiting(protocol.BEHIND, BEHIND)
    holder = claim.holder
    if holder and holder != args.turn:
        await reconcile(engine.backend, args.session, holder)
        await store.journals.refresh(claim)
    if claim.holder not in (None, args.turn):
        raise waiting(protocol.QUEUED, f"Queued behind turn {claim.holder}.")
    return True


def waiting(kind: str, message: str) -> ApplicationError:
    return ApplicationError(message, type=kind, category=ApplicationErrorCategory.BENIGN)
