"""The checkpoints that this clone was told to forget. Each is an empty file in forgotten/."""

from turnkeep.git.repo import Repo
from turnkeep.git.state import write_atomically


def ids(repo: Repo) -> set[str]:
    return {path.name for path in (repo.home / "forgotten").glob("[0-9a-f]" * 12)}


def add(repo: Repo, checkpoint_id: str) -> None:
    write_atomically(repo.home / "forgotten" / checkpoint_id, b"")
