"""The private refs that protect snapshots and saved files from `git gc`.

Each points at a commit, because some git GUIs fail on a ref to a tree. The commits share no history
with the user's, and are dated 1970 so that `git log --all` lists them last. `git fast-import` writes
them: it needs no user.name, signs nothing, and stores bytes without filtering them.
"""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from turnkeep.git.repo import GitError, Repo

ROOT = "refs/turnkeep"
UNWRITTEN = f"{ROOT}/unwritten"
"""For a commit that should have no ref. A script must `reset` it before it ends."""
PRINT_AND_FORGET = f"\nget-mark :1\nreset {UNWRITTEN}\n".encode()
"""Ends such a commit, and prints its id."""


def commit(
    ref: str, subject: str, facts: Mapping[str, Any] | None = None, parent: str | None = None
) -> bytes:
    """The start of a commit in a script, with `parent`'s files or none. `facts` go in its message."""
    message = (f"{subject}\n\n{json.dumps(facts)}\n" if facts else f"{subject}\n").encode()
    header = b"commit %s\nmark :1\ncommitter turnkeep <turnkeep@localhost> 0 +0000\n" % ref.encode()
    start = f"from {parent}" if parent else "deleteall"
    return header + b"data %d\n%s\n%s\n" % (len(message), message, start.encode())


def whole_tree(tree: str) -> bytes:
    return b'M 040000 %s ""\n' % tree.encode()


def file(path: str, mode: str, content: bytes) -> bytes:
    return b"M %s inline %s\ndata %d\n%s\n" % (mode.encode(), quoted(path), len(content), content)


def quoted(path: str) -> bytes:
    name = os.fsencode(path).replace(b"\\", b"\\\\").replace(b'"', b'\\"')
    return b'"%s"' % name.replace(b"\n", b"\\n").replace(b"\r", b"\\r")


def run(repo: Repo, script: bytes, *flags: str) -> str:
    return repo.text("fast-import", "--quiet", "--done", *flags, data=script + b"\ndone\n")


def replace(repo: Repo, ref: str, script: bytes) -> None:
    """Point `ref` at the script's last commit.

    The caller is the ref's only writer, so any lock on it was left by a process that died.
    """
    (repo.common_dir / f"{ref}.lock").unlink(missing_ok=True)
    run(repo, script, "--force")


def facts_in(message: str) -> dict[str, Any]:
    """The facts in a commit's message. A converted commit has none."""
    with suppress(ValueError, TypeError):
        return dict(json.loads(message.strip().rpartition("\n")[2]))
    return {}


def convert_trees(repo: Repo) -> None:
    """Wrap in a commit each tree that release 0.1.0 left a ref to."""
    listed = repo.text("for-each-ref", "--format=%(objecttype) %(objectname) %(refname)", ROOT)
    old = [line.split()[1:] for line in listed.splitlines() if line.startswith("tree ")]
    if not old:
        return
    start = commit(UNWRITTEN, "turnkeep snapshot")
    script = b"".join(start + whole_tree(tree) + PRINT_AND_FORGET for tree, _ in old)
    commits = run(repo, script).split()
    updates = [
        f"update {ref} {new} {tree}\n" for (tree, ref), new in zip(old, commits, strict=True)
    ]
    # It fails if a worker has just moved one of them. The next call tries again.
    with suppress(GitError):
        repo.run("update-ref", "--stdin", data=os.fsencode("".join(updates)))


def drop(repo: Repo, prefix: str) -> None:
    if commands := repo.run("for-each-ref", "--format=delete %(refname)", prefix):
        repo.run("update-ref", "--stdin", data=commands)
