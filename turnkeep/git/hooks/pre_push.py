"""Sends the checkpoint branch along with a push to the one remote that the user chose."""

import os
import re
import signal
import subprocess
import time
from contextlib import suppress

from turnkeep.git.checkpoints import branch, folders
from turnkeep.git.checkpoints.branch import Layout
from turnkeep.git.hooks.invocation import Invocation
from turnkeep.git.repo import GitError, Repo

TIMEOUT_SECONDS = 20.0
"""The most that pushing checkpoints may add to the user's push."""

_TRIES = 3
_FETCHED = "refs/turnkeep/fetched"
_IN_CHECKPOINT = re.compile("([0-9a-f]{2})/([0-9a-f]{10})/")
_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "LC_ALL": "C",
}


def on_push(repo: Repo, remote: str, url: str, updates: str = "") -> str | None:
    """Push the branch, or return a warning. `updates` is the pre-push hook's stdin."""
    if repo.maybe("config", "--get", "turnkeep.remote") != remote or _is_dry_run():
        return None
    try:
        layout = branch.layout_of(repo)
        # If the user's push holds the branch too, moving it first would make theirs fail.
        if repo.resolve(layout.ref) and layout.ref not in updates.split():
            _push(repo, layout, url, time.monotonic() + TIMEOUT_SECONDS)
    except (GitError, OSError) as error:
        return f"Checkpoints were not pushed to {remote}, and go with the next push: {error}"
    return None


def _is_dry_run() -> bool:
    git = Invocation.find()
    short = any(re.fullmatch("-[a-z]*n[a-z]*", word) for word in git.args)
    return short or git.has("--dry-run", "--dr")


def _push(repo: Repo, layout: Layout, url: str, deadline: float) -> None:
    common = "--quiet", "--recurse-submodules=no"
    push = "push", *common, "--no-verify", "--no-follow-tags", "--no-signed", "--", url
    fetch = "fetch", *common, "--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--", url
    for _ in range(_TRIES):
        if not (refusal := _run_remote(repo, deadline, *push, f"{layout.ref}:{layout.ref}")):
            return
        if _run_remote(repo, deadline, *fetch, f"+{layout.ref}:{_FETCHED}"):
            break
        if not merge(repo, layout, repo.text("rev-parse", _FETCHED)):
            break
    raise GitError(refusal)


def _run_remote(repo: Repo, deadline: float, *args: str) -> str | None:
    """Run a git command that uses the network. Returns why it failed, or None."""
    # In a new process session, git has no terminal to prompt at, and is killed with its children.
    with subprocess.Popen(
        ["git", f"--git-dir={repo.git_dir}", *args],
        cwd=repo.root,
        env=os.environ | _NO_PROMPTS,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        try:
            stderr = process.communicate(timeout=max(deadline - time.monotonic(), 0))[1]
        except subprocess.TimeoutExpired:
            raise GitError(f"the remote took more than {TIMEOUT_SECONDS:g} seconds.") from None
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
    if not process.returncode:
        return None
    first = stderr.decode(errors="replace").strip().partition("\n")[0]
    return "".join(filter(str.isprintable, first)) or f"git {args[0]} failed."


def merge(repo: Repo, layout: Layout, theirs: str) -> bool:
    """Bring another clone's checkpoints into the branch. False if it held them already."""
    with branch.writing(repo):
        ours = repo.text("rev-parse", layout.ref)
        base = repo.maybe("merge-base", ours, theirs)
        if base == theirs:
            return False
        if base == ours:
            repo.run("update-ref", layout.ref, theirs, ours)
            return True
        files: dict[str, bytes | str] = {}
        shared = set()
        fields = repo.text("diff-tree", "-r", "-z", "--diff-filter=AM", ours, theirs).split("\0")
        for change, path in zip(fields[::2], fields[1::2], strict=False):
            *_, blob, kind = change.split()
            if kind == "A":
                files[path] = blob
            elif found := _IN_CHECKPOINT.match(path):
                shared.add(found[1] + found[2])
        for checkpoint_id in shared:
            files.update(_merge_checkpoint(repo, ours, theirs, checkpoint_id))
        branch.commit(repo, layout, [ours, theirs], "Merge checkpoints", files)
        return True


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
