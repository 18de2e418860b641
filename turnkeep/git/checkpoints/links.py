"""Which checkpoints a commit names: by a line of its message, or by `turnkeep git link`.

A link made by hand is the file `commits/COMMIT` in the checkpoint's folder, so it is pushed,
fetched and forgotten with the checkpoint.
"""

import re
from collections.abc import Sequence

from turnkeep.git.checkpoints import branch
from turnkeep.git.checkpoints.branch import LAYOUTS, Layout
from turnkeep.git.repo import Repo

# A squash indents its parts' messages, or makes a list of them.
_LINE = re.compile(
    rf"^[ \t]*(?:[-*+][ \t]+)*((?i:{'|'.join(LAYOUTS)}))-(?i:checkpoint)[ \t]*:"
    r"[ \t]*([0-9a-f]{12})[ \t\r]*$",
    re.MULTILINE | re.ASCII,
)
_LINK_FILE = re.compile(r"^([0-9a-f]{2})/([0-9a-f]{10})/commits/([0-9a-f]{40,64})$", re.MULTILINE)


def in_message(message: str) -> dict[str, Layout]:
    """Every id that is on a line of its own, with the layout that the line names."""
    return {found: LAYOUTS[name.lower()] for name, found in _LINE.findall(message)}


def made_by_hand(repo: Repo) -> dict[str, list[str]]:
    """The ids that `git link` gave to each commit, on any copy of the branch."""
    links: dict[str, list[str]] = {}
    for tip in branch.tips(repo):
        for start, rest, commit in _LINK_FILE.findall(
            repo.text("ls-tree", "-r", "--name-only", tip)
        ):
            if start + rest not in links.setdefault(commit, []):
                links[commit].append(start + rest)
    return links


def add(repo: Repo, checkpoint_id: str, commit: str) -> None:
    """Link a commit to a checkpoint that is on the branch."""
    layout = branch.layout_of(repo)
    files = {f"{branch.folder_of(checkpoint_id)}/commits/{commit}": b""}
    with branch.writing(repo):
        tip = repo.text("rev-parse", layout.ref)
        branch.commit(repo, layout, [tip], f"Link: {checkpoint_id}", files)


def of_commit(repo: Repo, commit: str) -> dict[str, Layout]:
    """The ids that one commit names. `commit` is its full hash."""
    found = in_message(repo.text("log", "-1", "--no-show-signature", "--format=%B", commit, "--"))
    for each in made_by_hand(repo).get(commit, ()):
        found.setdefault(each, branch.layout_of(repo))
    return found


def ids_named_by(repo: Repo, revisions: Sequence[str]) -> set[str]:
    """The ids named by the commits that are reachable from `revisions`.

    Each is an argument of `git rev-list`, such as a hash, `^HASH` or `--branches`.
    """
    if not revisions:
        return set()
    # Options go on the command line. The rest may be too many for it.
    options = [each for each in revisions if each.startswith("-")]
    names = "".join(f"{each}\n" for each in revisions if not each.startswith("-"))
    shown = repo.text(
        "rev-list", "--format=%B%x00", "--stdin", *options, "--",
        data=names.encode(errors="surrogateescape"),
    )  # fmt: skip
    by_hand, ids = made_by_hand(repo), set[str]()
    for entry in shown.split("\0"):
        header, _, message = entry.lstrip("\n").partition("\n")
        ids.update(in_message(message), by_hand.get(header.removeprefix("commit "), ()))
    return ids
