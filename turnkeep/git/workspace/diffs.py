"""Diffs of contents held in memory. Git makes them, since difflib can take minutes on a big file."""

from collections.abc import Mapping

from turnkeep.git.repo import Repo
from turnkeep.git.workspace import refs, snapshots


def hunks(repo: Repo, pairs: Mapping[str, tuple[bytes, bytes]]) -> dict[str, list[str]]:
    """The lines of a unified diff, without its header, for each pair that differs."""
    if not pairs:
        return {}
    keys, script = list(pairs), []
    for side in 0, 1:
        script.append(refs.commit(refs.UNWRITTEN, ""))
        # Files are named by number, so that no odd name has to be parsed back.
        script += [refs.file(str(n), snapshots.REGULAR, pairs[k][side]) for n, k in enumerate(keys)]
        script.append(refs.PRINT_AND_FORGET)
    commits = refs.run(repo, b"".join(script)).split()
    patch = repo.run("diff-tree", "-p", "--text", "--no-renames", *commits)
    found = {}
    for part in f"\n{patch.decode(errors='backslashreplace')}".split("\ndiff --git a/")[1:]:
        found[keys[int(part.partition(" ")[0])]] = part.removesuffix("\n").split("\n")[4:]
    return found
