"""Tells whether a push goes to a named remote, however its address is written."""

import re
from urllib.parse import unquote

from turnkeep.git.repo import Repo

_URL = re.compile(r"[a-z+]+://(?:[^/]*@)?([^/]+?)(?::(?:22|80|443))?/(.*)")
_SCP = re.compile(r"(?:[^/:]*@)?([^/:]+):(.*)")


def is_address_of(repo: Repo, remote: str, url: str) -> bool:
    known = repo.maybe("remote", "get-url", "--push", "--all", "--", remote) or ""
    return _place(repo, url) in {_place(repo, each) for each in known.splitlines()}


def _place(repo: Repo, url: str) -> tuple[str, str]:
    """The host and the path, which are the same over SSH and HTTPS."""
    if url.startswith("file://"):
        url = unquote(url.removeprefix("file://"))
    if found := _URL.fullmatch(url) or _SCP.fullmatch(url):
        return found[1].lower(), found[2].strip("/").removesuffix(".git")
    path = (repo.root / url).resolve()
    # Git adds `.git` only to a path that is not a repository itself.
    path = path if path.exists() else path.with_name(f"{path.name}.git")
    return "", str(path).removesuffix("/.git")
