"""Routes for budgets. A tenant can be any text, so it goes in the query or the body."""

from fastapi import APIRouter
from pydantic import StrictFloat, StrictInt

from turnkeep.core.budgets import Budget, Per
from turnkeep.server.access import Admin, Reader, Tk
from turnkeep.server.errors import Forbidden
from turnkeep.server.identity import Identity
from turnkeep.server.routes import Body

router = APIRouter(prefix="/budgets", tags=["budgets"])


class SetBudget(Body):
    tenant: str
    cost: StrictFloat | None = None
    tokens: StrictInt | None = None
    per: Per = "month"


def _check_unconfined(who: Identity) -> None:
    """A tenant's own admin could otherwise lift the tenant's budget."""
    if who.prefix:
        raise Forbidden("Changing a budget needs an admin's credential that has no prefix.")


@router.post("")
async def set_budget(body: SetBudget, who: Admin, tk: Tk) -> Budget:
    _check_unconfined(who)
    return await tk.budgets.set(**dict(body))


@router.get("")
async def list_budgets(who: Reader, tk: Tk) -> list[Budget]:
    """Those of the tenants whose sessions the credential reaches, all of them."""
    budgets = await tk.budgets.list()
    return [b for b in budgets if who.can_access(f"{b.tenant}/" if b.tenant else "")]


@router.delete("", status_code=204)
async def delete_budget(tenant: str, who: Admin, tk: Tk) -> None:
    _check_unconfined(who)
    await tk.budgets.delete(tenant)
