"""What the checkpoint branch takes from a remote's copy, and what it gives to it."""

import re
from collections.abc import Iterator, Set

from turnkeep.git.checkpoints import branch, folders, forgotten
from turnkeep.git.checkpoints.branch import Layout
from turnkeep.git.repo import Repo

_IN_CHECKPOINT = re.compile("([0-9a-f]{2})/([0-9a-f]{10})/")


def merge(repo: Repo, layout: Layout, theirs: str) -> None:
    """Bring another clone's checkpoints into the branch, except those that were forgotten here."""
    with branch.writing(repo):
        ours = repo.text("rev-parse", layout.ref)
        base = repo.maybe("merge-base", ours, theirs)
        if base == theirs:
            return
        unwanted = forgotten.ids(repo)
        # A history that holds a forgotten checkpoint must not become part of ours.
        joins = not (unwanted and unwanted & ids_in_history(repo, theirs, ours))
        if base == ours and joins:
            repo.run("update-ref", layout.ref, theirs, ours)
            return
        files: dict[str, bytes | str] = {}
        shared = set()
        for checkpoint_id, path, blob, is_new in _differences(repo, ours, theirs):
            if is_new and checkpoint_id not in unwanted:
                files[path] = blob
            elif checkpoint_id and checkpoint_id not in unwanted:
                shared.add(checkpoint_id)
        for checkpoint_id in shared:
            files.update(_merge_checkpoint(repo, ours, theirs, checkpoint_id))
        if joins or files:
            parents = [ours, theirs] if joins else [ours]
            branch.commit(repo, layout, parents, "Merge checkpoints", files)


def outgoing(
    repo: Repo, layout: Layout, theirs: str | None, named: Set[str], ref: str
) -> str | None:
    """The commit to push: `theirs`, which is merged already, and the `named` checkpoints.

    None if the remote lacks nothing. A commit that has to be made is put at `ref`.
    """
    ours = repo.text("rev-parse", layout.ref)
    if ours == theirs:
        return None
    named = named - forgotten.ids(repo)
    descends = not theirs or repo.maybe("merge-base", ours, theirs) == theirs
    if descends and ids_in_history(repo, ours, theirs) <= named:
        return ours
    changes = _differences(repo, theirs or repo.text("mktree"), ours)
    files = {path: blob for checkpoint_id, path, blob, _ in changes if checkpoint_id in named}
    if not files:
        return None
    branch.commit(repo, layout, [theirs] if theirs else [], "Share checkpoints", files, ref=ref)
    return repo.text("rev-parse", ref)


def ids_in_history(repo: Repo, tip: str, beyond: str | None = None) -> set[str]:
    """The checkpoints that have a file in any commit of `tip`, leaving out what `beyond` has."""
    rows = repo.text("rev-list", "--objects", tip, *([f"^{beyond}"] if beyond else []), "--")
    return {_id_of(row.partition(" ")[2]) for row in rows.splitlines()} - {""}


def _id_of(path: str) -> str:
    return found[1] + found[2] if (found := _IN_CHECKPOINT.match(path)) else ""


def _differences(repo: Repo, old: str, new: str) -> Iterator[tuple[str, str, str, bool]]:
    """Each file that `new` adds or changes: its checkpoint, path and blob, and whether it is added."""
    fields = repo.text("diff-tree", "-r", "-z", "--diff-filter=AM", old, new).split("\0")
    for change, path in zip(fields[::2], fields[1::2], strict=False):
        *_, blob, kind = change.split()
        yield _id_of(path), path, blob, kind == "A"


def _merge_checkpoint(repo: Repo, ours: str, theirs: str, checkpoint_id: str) -> dict[str, bytes]:
    """Merge the files of a checkpoint that both clones have, as after one amended its commit."""
    summary, sessions = folders.read(repo, ours, checkpoint_id) or ({}, [])
    _, others = folders.read(repo, theirs, checkpoint_id) or ({}, [])
    for other in others:
        for index, own in enumerate(sessions):
            pair = own.transcript, other.transcript
            related = folders.continues(*pair) or folders.continues(*pair[::-1])
            if own.identity == other.identity and related:
                sessions[index] = folders.merge_versions(own, other)
                break
        else:
            # A new session, or one with the same identity whose transcript diverged.
            sessions.append(other)
    return folders.files_of(checkpoint_id, summary, sessions)
