"""The layout of the embedded servers' folder, and the status file that the supervisor writes."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from turnkeep.core.errors import InvalidInput
from turnkeep.embedded.repository import NAME


@dataclass(frozen=True)
class Status:
    """The servers' ports by role, kept between runs, and why the servers are down if they are."""

    ports: dict[str, int] = field(default_factory=dict)
    error: str | None = None


class DefaultHome(type(Path())):  # type: ignore[misc]
    """Tells the default `.turnkeep`, which is searched for, from one that the user named."""


DEFAULT_HOME: Path = DefaultHome(NAME)


class Home:
    def __init__(self, path: Path) -> None:
        self.path = path = Path(path).expanduser().absolute()
        # Release 0.1.0 uses the same files, so their names stay.
        # Held to join, leave, start or stop the servers, so that these never overlap.
        self.lifecycle_lock = path / "gate.lock"
        # Each process that uses the servers holds it shared. An exclusive lock means none is left.
        self.users_lock = path / "users.lock"
        # Held by the supervisor for as long as it lives.
        self.supervisor_lock = path / "keeper.lock"
        self.log = path / "keeper.log"
        self.redis = path / "redis"
        self.temporal = path / "temporal"
        self.database = path / "turnkeep.sqlite"
        self._ignore = path / ".gitignore"
        self._status_file = path / "servers.json"

    def locks(self) -> list[Path]:
        """All are free only while no process uses the folder, and no server runs in it."""
        servers = [*self.redis.glob("*.lock"), *self.temporal.glob("*.lock")]
        return [self.lifecycle_lock, self.users_lock, self.supervisor_lock, *servers]

    def is_all_ours(self) -> bool:
        """Whether turnkeep made the folder, or it holds nothing of the user's."""
        if self._ignore.is_file():
            return self._ignore.read_bytes() == b"*\n"
        names = [each.name for each in self.path.iterdir()]
        ours = "gate.lock", "users.lock", "keeper.", "servers.", "turnkeep.sqlite"
        folders = ("redis", "temporal", "chat")
        return all(name in folders or name.startswith(ours) for name in names)

    def create(self) -> None:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            # A folder that holds the user's own files keeps its mode and its place in git.
            if not self._ignore.exists() and self.is_all_ours():
                self.path.chmod(0o700)
                self._ignore.write_text("*\n")
            self.lifecycle_lock.touch(0o600)
        except OSError as error:
            raise InvalidInput(
                f"Cannot keep the servers' data in {self.path}: {error.strerror}. "
                "Set TURNKEEP_HOME to a folder that you can write to."
            ) from error

    def read(self) -> Status:
        try:
            stored = json.loads(self._status_file.read_bytes())
            return Status({k: int(v) for k, v in stored["ports"].items()}, stored["error"])
        except (OSError, ValueError, TypeError, KeyError, AttributeError):
            return Status()  # the next supervisor rewrites it

    def write(self, status: Status) -> None:
        draft = self._status_file.with_suffix(".tmp")
        draft.write_text(json.dumps(asdict(status)))
        draft.replace(self._status_file)
