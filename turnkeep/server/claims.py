"""Reads a person's name, roles and prefix from what an identity provider says of them."""

import os
from dataclasses import dataclass, fields
from typing import Any

from turnkeep.core.text import storable
from turnkeep.server.errors import Unauthenticated
from turnkeep.server.identity import Identity


@dataclass(frozen=True, kw_only=True)
class ClaimNames:
    roles_claim: str = "roles"
    name_claim: str = "sub"
    prefix_claim: str = "session_prefix"
    agents_claim: str = "agents"


def variable_of(field: str) -> str:
    return f"TURNKEEP_JWT_{field.upper()}"


def given_in_env(kind: type[ClaimNames]) -> dict[str, str]:
    names = [field.name for field in fields(kind)]
    return {name: value for name in names if (value := os.environ.get(variable_of(name)))}


def identity_from(claims: dict[str, Any], names: ClaimNames) -> Identity:
    name, prefix = _claim(claims, names.name_claim), _claim(claims, names.prefix_claim)
    if not (isinstance(name, str) and name.strip()):
        raise Unauthenticated(
            f"The identity provider gave no name as text in the claim {names.name_claim!r}. "
            f"An administrator can have it sent, or change {variable_of('name_claim')}."
        )
    if not isinstance(prefix, str | None):
        raise Unauthenticated(
            f"The identity provider's claim {names.prefix_claim!r} must be text. "
            f"An administrator can change it, or {variable_of('prefix_claim')}."
        )
    agents = _claim(claims, names.agents_claim)
    return Identity(
        name=storable(name),
        roles=_names(_claim(claims, names.roles_claim)),
        prefix=storable(prefix or ""),
        agents=None if agents is None else _names(agents),
    )


def _names(claim: object) -> list[str]:
    """A list, or names with spaces between. Anything else grants nothing."""
    names = claim.split() if isinstance(claim, str) else claim if isinstance(claim, list) else []
    return [storable(name) for name in names if isinstance(name, str) and name]


def _claim(claims: dict[str, Any], name: str) -> Any:
    """A claim by its whole name, which may be a URL, or else by a dotted path."""
    if name in claims:
        return claims[name]
    value: Any = claims
    for part in name.split("."):
        value = value.get(part) if isinstance(value, dict) else None
    return value
