"""Joins the approval policies that a call's tool and its guards demand."""

from collections.abc import Sequence
from functools import reduce

from turnkeep.core.asks.models import Policy


def combined(policies: Sequence[Policy]) -> list[Policy]:
    """One policy for each ask to open, in order. Policies that name the same roles are merged."""
    by_roles: dict[tuple[str, ...], list[Policy]] = {}
    for policy in policies:
        by_roles.setdefault(tuple(policy.roles), []).append(policy)
    # The narrowest roles first, since their approval may meet the wider ones too.
    groups = [by_roles[roles] for roles in sorted(by_roles, key=len)]
    if len(groups) > 1 and () in by_roles:
        anyone = groups.pop(0)
        groups[0] += anyone
    return [reduce(_strictest, group) for group in groups]


def _strictest(first: Policy, other: Policy) -> Policy:
    """`other` has the same roles, or none."""
    barring = [policy.requesters for policy in (first, other) if not policy.allow_self]
    return first.replace(
        expires=min(filter(None, [first.expires, other.expires]), default=None),
        quorum=max(first.quorum, other.quorum),
        allow_self=not barring,
        requesters="session" if "session" in barring else "request",
        allow_remember=first.allow_remember and other.allow_remember,
        escalate_after=first.escalate_after or other.escalate_after,
        escalate_to=[r for r in first.escalate_to if not other.roles or r in other.escalate_to],
    )
