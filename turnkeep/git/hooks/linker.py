"""Decides, once, which sessions a commit links, and puts the trailer in its message."""

import os
import re
from pathlib import Path

from turnkeep.git import overlap
from turnkeep.git.checkpoints import branch
from turnkeep.git.checkpoints.links import made_by_hand
from turnkeep.git.hooks import matching, plans, resets
from turnkeep.git.hooks.invocation import Invocation
from turnkeep.git.hooks.message import Message
from turnkeep.git.hooks.plans import CheckpointPlan, WrittenCheckpoint
from turnkeep.git.repo import GitError, Repo

# While one of these exists, git is replaying or merging commits that were already made.
_REPLAYING = "rebase-apply", "MERGE_HEAD", "MERGE_MSG", "CHERRY_PICK_HEAD", "REVERT_HEAD"


def is_replaying(repo: Repo) -> bool:
    """Whether the next commit is made of earlier ones, and so gets no new id."""
    if (repo.git_dir / "rebase-merge").exists() and not _has_stopped_for_edits(repo):
        return True
    return any((repo.git_dir / name).exists() for name in _REPLAYING) or bool(_squashed(repo))


def _has_stopped_for_edits(repo: Repo) -> bool:
    """Whether a rebase is at an `edit` or a `break`, where commits are made by hand."""
    done = repo.git_dir / "rebase-merge" / "done"
    last = done.read_bytes().rstrip().rpartition(b"\n")[2] if done.exists() else b""
    return last.partition(b" ")[0] in (b"edit", b"e", b"break", b"b")


def prepare_commit_msg(repo: Repo, git: Invocation, path: Path, source: str) -> None:
    """prepare-commit-msg. If a session cannot be read, this links the others and then raises."""
    trailer = branch.layout_of(repo).trailer
    edited = os.environ.get("GIT_EDITOR") != ":"
    message = Message(repo, path, trailer, edited=edited)
    if not edited and (source == "template" or not message.words()):
        return
    amending = git.has("--amend", "--am")
    squashed = _squashed(repo)
    parts = ["HEAD", *squashed] if amending else squashed
    inherited = _ids(repo, trailer, parts) if parts else []
    # A link made by hand names the old commit's hash, so the new commit needs it as a trailer.
    by_hand = _ids_by_hand(repo, parts) if parts else []
    if {*inherited, *by_hand} - set(message.ids()):
        message.add(list(dict.fromkeys([*inherited, *by_hand])))
        message.save()
    if is_replaying(repo):
        return

    head = repo.resolve("HEAD")
    changes = overlap.staged(repo, head, os.environ.get("GIT_INDEX_FILE"))
    undone = resets.undone(repo, changes)
    resets.make_pending(repo, undone)
    present = [each for each in message.ids() if each not in by_hand]
    # `commit -C` copies a message. Unless git's arguments are known, it may be an amend.
    copied = source == "commit" and bool(git.pid) and not amending
    if copied and head and (repeated := _repeated(repo, trailer, present)):
        for each in repeated:
            message.remove(each)
            present.remove(each)
        message.save()
    retried = next(filter(None, (_aborted_plan(repo, each) for each in present)), None)
    redone = next((each for each in present if each in undone.ids), None)
    written = None
    if amending and inherited:
        own = ((each, _written_for_head(repo, trailer, each)) for each in reversed(inherited))
        checkpoint, written = next((each for each in own if each[1]), ("", None))
        if not written:
            return
    elif retried:
        checkpoint = retried.id
    elif redone:
        checkpoint = redone
    elif present and not copied:
        return
    else:
        checkpoint = os.urandom(6).hex()

    links, failures = matching.sessions_for(repo, changes)
    if links:
        name = repo.maybe("symbolic-ref", "--quiet", "--short", "HEAD") or ""
        taken = {path: changes[path] for link in links.values() for path in link.state.pending}
        plan = CheckpointPlan(
            checkpoint, trailer, name, head, git.pid, taken, links, amends=amending
        )
        if written or checkpoint == redone:
            plan.carriers = [commit for commit, _ in plans.find_commits(repo, plan)]
        if written and head:
            plan.carriers.append(head)
            for key, link in links.items():
                if written.created.get(key) == link.state.created_at:
                    link.start, link.earlier = written.starts[key], written.agent[key]
        if source == "template":
            plan.blank = message.words()
        # Save the plan first: one with no trailer is harmless, but a trailer alone would dangle.
        plan.save(repo)
        plan.path(repo, "unused").unlink(missing_ok=True)
        if checkpoint not in present:
            message.add([checkpoint])
            message.save()
    elif (retried or redone) and not written:
        message.remove(checkpoint)
        message.save()
    if failures:
        raise failures[0]


def commit_msg(repo: Repo, git: Invocation, path: Path) -> None:
    """commit-msg. Remove the trailer from an otherwise empty message, so that git aborts.

    If editing left the trailer in the body, move it back to the end.
    """
    if not (plan := _plan_of(repo, git)):
        return
    message = Message(repo, path, plan.trailer, edited=True)
    if not message.mentions(plan.id):
        return
    in_place = plan.id in message.ids()
    message.remove(plan.id)
    if message.words() in ([], plan.blank):
        message.save()
    elif not in_place:
        message.add([plan.id])
        message.save()


def post_commit(repo: Repo, git: Invocation) -> None:
    """post-commit. Undo a commit whose whole message is the trailer, or else write checkpoints."""
    edited = os.environ.get("GIT_EDITOR") != ":"
    if edited and not git.has("--allow-empty-message") and (plan := _plan_of(repo, git)):
        # `--no-verify` skips commit-msg, so git may have accepted the trailer as the message.
        shown = repo.text("log", "-1", "--no-show-signature", "--format=%H%n%B", "HEAD", "--")
        commit, *words = re.sub(r"(?m)^Signed-off-by: .*$", "", shown).split()
        if words == [f"{plan.trailer}:", plan.id] and commit != plan.head:
            back = ("HEAD", plan.head) if plan.head else ("-d", "HEAD")
            repo.run("update-ref", "-m", "turnkeep: empty commit message", *back, commit)
            plan.path(repo).unlink()
            raise GitError(
                "The message was empty, so the commit is undone. Its changes are staged."
            )
    plans.finish(repo, committer=git.pid)


def _repeated(repo: Repo, trailer: str, ids: list[str]) -> list[str]:
    """Those of `ids` that an ancestor has. Their work is in that commit, and not in this one."""
    return [each for each in ids if plans.commits_with(repo, trailer, each, "HEAD")]


def _squashed(repo: Repo) -> list[str]:
    """The commits that are being squashed into this one."""
    for name, pattern, first in (
        ("rebase-merge/current-fixups", rb"^(?:squash|fixup) ([0-9a-f]{40,})", ["HEAD"]),
        ("SQUASH_MSG", rb"^commit ([0-9a-f]{40,})", []),
    ):
        if (path := repo.git_dir / name).exists():
            found = [each.decode() for each in re.findall(pattern, path.read_bytes(), re.MULTILINE)]
            if found:
                return [*first, *found] if first else found[::-1]
    return []


def _ids(repo: Repo, trailer: str, commits: list[str]) -> list[str]:
    log_format = f"--format=%(trailers:key={trailer},valueonly)"
    options = "--no-walk=unsorted", "--no-show-signature", "--ignore-missing", "--stdin"
    found = repo.text("log", log_format, *options, data="\n".join([*commits, ""]).encode())
    return list(dict.fromkeys(re.findall(r"(?m)^[0-9a-f]{12}$", found)))


def _ids_by_hand(repo: Repo, commits: list[str]) -> list[str]:
    links = made_by_hand(repo)
    hashes = [repo.resolve(each) if each == "HEAD" else each for each in commits] if links else []
    return [found for commit in hashes for found in links.get(commit or "", ())]


def _written_for_head(repo: Repo, trailer: str, checkpoint: str) -> WrittenCheckpoint | None:
    """The checkpoint's record, if this clone made the id for HEAD and it was not pasted in."""
    if (repo.home / "stamps" / f"{checkpoint}.json").exists():
        plans.finish(repo)
    if not (written := WrittenCheckpoint.read(repo, checkpoint)):
        return None
    found = plans.commits_with(repo, trailer, checkpoint, f"--max-age={written.authored}", "HEAD")
    return written if [authored for _, authored in found] == [written.authored] else None


def _aborted_plan(repo: Repo, checkpoint: str) -> CheckpointPlan | None:
    """The checkpoint's plan, if this clone made the id for a commit that was then aborted."""
    for folder in ("stamps", "unused"):
        plan = CheckpointPlan.read(repo.home / folder / f"{checkpoint}.json")
        if plan and not plan.carriers and not plans.find_commits(repo, plan):
            return plan
    return None


def _plan_of(repo: Repo, git: Invocation) -> CheckpointPlan | None:
    for path in plans.saved_paths(repo):
        try:
            if (plan := CheckpointPlan.read(path)) and plan.pid == git.pid:
                return plan
        except GitError:
            continue  # `finish` reports it.
    return None
