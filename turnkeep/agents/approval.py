"""A tool's approval policy, and the result of its `lookup` after an unknown outcome."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any, get_args

from turnkeep.core.asks.models import Outcome, Policy, Requesters
from turnkeep.core.errors import InvalidInput
from turnkeep.core.wire import Duration, seconds

_LARGEST_QUORUM = 16


class Approval:
    """Says who may approve a tool call, how many must, and by when. Pass it as `approval=`.

    Args:
        expires: how long to wait. If nobody has decided by then, the call never runs.
        roles: whoever approves or denies must have one of these roles, or `admin`.
        quorum: how many different people must approve the same arguments. One denial is final.
        allow_self: whether a requester, someone whose message led to the call, may approve it.
        requesters: "request" counts those who have written since the agent last gave a final
            answer, and whoever retried the turn. "session" counts all who ever wrote in the session.
        escalate_after: after this long, the ask is marked as escalated and announced again.
        escalate_to: more roles that may decide once the ask is escalated.
        allow_remember: whether approvers may allow the tool for the rest of the session.
    """

    def __init__(
        self,
        expires: Duration | None = None,
        *,
        roles: str | Iterable[str] = (),
        quorum: int = 1,
        allow_self: bool = True,
        escalate_after: Duration | None = None,
        escalate_to: str | Iterable[str] = (),
        allow_remember: bool = True,
        requesters: Requesters = "request",
    ) -> None:
        if requesters not in get_args(Requesters):
            raise InvalidInput(
                f'Approval(requesters=) is {requesters!r}; use "request" or "session".'
            )
        if requesters == "session" and allow_self:
            raise InvalidInput("Approval(requesters=) has no effect without allow_self=False.")
        if not isinstance(quorum, int) or not 1 <= quorum <= _LARGEST_QUORUM:
            raise InvalidInput(f"Approval(quorum=) is {quorum!r}; give 1 to {_LARGEST_QUORUM}.")
        policy = self.policy = Policy(
            expires=_seconds(expires, "expires"),
            roles=_roles(roles, "roles"),
            quorum=quorum,
            allow_self=allow_self,
            escalate_after=_seconds(escalate_after, "escalate_after"),
            escalate_to=_roles(escalate_to, "escalate_to"),
            allow_remember=allow_remember,
            requesters=requesters,
        )
        if policy.escalate_to and not policy.escalate_after:
            raise InvalidInput("Approval(escalate_to=) needs escalate_after= to say when.")
        if policy.expires and (policy.escalate_after or 0) >= policy.expires:
            raise InvalidInput("The approval would expire first. Make escalate_after= shorter.")


def _seconds(duration: Duration | None, name: str) -> float | None:
    return None if duration is None else seconds(duration, f"Approval({name}=)")


def _roles(given: str | Iterable[str], name: str) -> list[str]:
    roles = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(role, str) and role for role in roles):
        raise InvalidInput(f'Approval({name}=) is {given!r}; give names, like ["finance"].')
    return sorted(set(roles))


ApprovalRule = bool | Approval | Callable[..., bool | Approval | Awaitable[bool | Approval]]
"""A function takes `(args)` or `(ctx, args)`."""


@dataclass(frozen=True)
class Resolution:
    """What a tool's `lookup` function found out about a call with an unknown outcome."""

    outcome: Outcome
    """`happened`, `did_not_happen`, or `retry` to run the call again."""
    result: Any = None
    """If the call happened, the result that the model reads."""

    def __post_init__(self) -> None:
        if self.outcome not in get_args(Outcome):
            raise InvalidInput(
                f"{self.outcome!r} is not an outcome. Use happened, did_not_happen or retry."
            )
