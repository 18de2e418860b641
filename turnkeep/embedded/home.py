"""The embedded servers' folder: what lies where, and the record that the keeper publishes."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from turnkeep.core.errors import InvalidInput


@dataclass(frozen=True)
class Record:
    """The servers' ports by role, kept between runs, and why the servers are down if they are."""

    ports: dict[str, int] = field(default_factory=dict)
    error: str | None = None


class Home:
    def __init__(self, path: Path) -> None:
        self.path = path = Path(path).expanduser().absolute()
        # Held by whoever joins, leaves, starts or stops, so that these never overlap.
        self.gate_lock = path / "gate.lock"
        # Shared by every user. Whoever can take it alone knows that none is left.
        self.users_lock = path / "users.lock"
        # Held by the keeper for as long as it lives.
        self.keeper_lock = path / "keeper.lock"
        self.log = path / "keeper.log"
        self.redis = path / "redis"
        self.temporal = path / "temporal"
        self._record = path / "servers.json"

    def create(self) -> None:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            # A folder that holds the user's own files keeps its mode and its place in git.
            if not any(self.path.iterdir()):
                self.path.chmod(0o700)
                (self.path / ".gitignore").write_text("*\n")
            self.gate_lock.touch(0o600)
        except OSError as error:
            raise InvalidInput(
                f"Cannot keep the servers' data in {self.path}: {error.strerror}. "
                "Set TURNKEEP_HOME to a folder that you can write to."
            ) from error

    def read(self) -> Record:
        try:
            stored = json.loads(self._record.read_bytes())
            return Record({k: int(v) for k, v in stored["ports"].items()}, stored["error"])
        except (OSError, ValueError, TypeError, KeyError, AttributeError):
            return Record()  # the next keeper writes it anew

    def write(self, record: Record) -> None:
        draft = self._record.with_suffix(".tmp")
        draft.write_text(json.dumps(asdict(record)))
        draft.replace(self._record)
