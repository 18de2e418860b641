"""What a hook decided for a commit, kept until the commit's checkpoint is written."""

from turnkeep.git.repo import Repo
from turnkeep.git.state import SessionFiles


def finish(repo: Repo, files: SessionFiles | None = None) -> list[str]:
    return []
