"""What the store needs of the database that archived sessions are in."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Protocol

from turnkeep.core.ids import ticks
from turnkeep.core.wire import digest


@dataclass(frozen=True)
class SessionCopy:
    """All that Redis had of a session and its sub-agents' sessions, decrypted."""

    version: str
    """When it was made, and the hash of its parts. A later one sorts after it."""
    parts: list[bytes]

    @classmethod
    def of(cls, parts: list[bytes], at: datetime) -> "SessionCopy":
        return cls(f"{ticks(at)}:{digest(*parts)}", parts)

    @property
    def is_whole(self) -> bool:
        return self.version.endswith(digest(*self.parts))


class Archive(Protocol):
    """Each method raises `Unavailable` if the database cannot answer."""

    async def copy_of(self, root_hash: str) -> SessionCopy | None: ...

    async def locate(
        self, kind: Literal["turn", "ask"], id_: str, *, prefix: bool
    ) -> list[tuple[str, str]]:
        """A few ids that match, each with its session's hash."""
