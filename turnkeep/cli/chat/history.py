"""The messages that the arrow keys recall, kept between runs."""

import re
from contextlib import suppress
from functools import cache

from platformdirs import user_state_path
from prompt_toolkit.history import FileHistory, History, InMemoryHistory

from turnkeep.core.errors import InvalidInput
from turnkeep.embedded.home import DefaultHome, Home
from turnkeep.git.checkpoints import scanner
from turnkeep.git.checkpoints.secrets import tokens, values
from turnkeep.git.repo import GitError
from turnkeep.settings import Settings

_LONGEST_CHARS = 10_000


class _SavedHistory(FileHistory):
    def store_string(self, string: str) -> None:
        if string.startswith(" ") or len(string) > _LONGEST_CHARS:
            return
        with suppress(OSError, UnicodeError, GitError):
            if not _holds_a_secret(string):
                super().store_string(string)


def history_for(settings: Settings) -> History:
    """It lasts only for this run if it cannot be saved, or if sessions are stored encrypted."""
    if settings.encryption_keys:
        return InMemoryHistory()
    # With configured servers the project has no store, and a folder here would pass for one.
    has_no_store = isinstance(settings.home, DefaultHome)
    home = Home(user_state_path("turnkeep") if has_no_store else settings.home)
    folder = home.path / "chat"
    try:
        home.create()
        folder.mkdir(mode=0o700, exist_ok=True)
        # The home folder may be one of the user's own, which git tracks.
        (folder / ".gitignore").write_text("*\n")
        (folder / "history").touch(0o600)
    except (OSError, InvalidInput):
        return InMemoryHistory()
    return _SavedHistory(folder / "history")


def _holds_a_secret(text: str) -> bool:
    return any(values.spans(text)) or any(tokens.spans(text, _token_formats()))


@cache
def _token_formats() -> list[re.Pattern[str]]:
    return scanner.token_formats()
