"""The ids that users choose, and how a sub-agent's session id is made from its parent's."""

from datetime import UTC, datetime, timedelta
from functools import lru_cache

from turnkeep.core import limits
from turnkeep.core.errors import InvalidInput, TooLarge
from turnkeep.core.text import storable
from turnkeep.core.wire import digest

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
SUBSESSION = "/~sub/"
"""Joins a session's id to the suffix that names one of its sub-agents' sessions."""


def root_of(session: str) -> str:
    """The session that a sub-agent's belongs to. Any other is its own root."""
    return session.partition(SUBSESSION)[0]


def tenant_of(session: str) -> str:
    tenant, slash, _ = root_of(session).partition("/")
    return tenant if slash else ""


def is_within(session: str, prefix: str) -> bool:
    """`acme/` does not reach the sub-agents of the session `acme`, though their ids start so."""
    return (session if SUBSESSION in prefix else root_of(session)).startswith(prefix)


def root_hash(session: str) -> str:
    return session_hash(root_of(session))


def ticks(at: datetime) -> str:
    """A time as text that sorts."""
    return f"{max(0, (at - EPOCH) // timedelta(microseconds=1)):017d}"


def sort_key(at: datetime, hashed: str, id_: str) -> str:
    """Orders turns or asks by time, in Redis's indexes and in the database alike."""
    return f"{ticks(at)}:{hashed}:{id_}"


@lru_cache(maxsize=4096)
def session_hash(session: str) -> str:
    """A short name that is safe in any key or id. A sub-agent's starts with its root's."""
    root, marker, _ = session.partition(SUBSESSION)
    slot = digest(root)[:24]
    return f"{slot}.{digest(session)[:16]}" if marker else slot


def check_id(value: object, what: str) -> str:
    if not isinstance(value, str) or not value:
        raise InvalidInput(f"The {what} must be non-empty text, not {value!r}.")
    # A sub-agent's session id is its parent's plus a suffix, which is not the user's doing.
    length = len(root_of(value))
    if length > limits.MAX_ID_CHARS or len(value) > 2 * limits.MAX_ID_CHARS:
        raise TooLarge(
            f"The {what} has {len(value):,} characters; shorten it to {limits.MAX_ID_CHARS}."
        )
    if storable(value) != value:
        raise InvalidInput(f"The {what} {value!r} is not valid Unicode; decode it properly.")
    return value


def check_not_subsession(session: str) -> None:
    """Such a session would share its root's asks, and so its root's approvers."""
    if SUBSESSION in session:
        raise InvalidInput(f"{SUBSESSION!r} marks sub-agents' sessions. Choose another id.")
