"""Sends checkpoints along with their commits, to the one remote that the user chose."""

import os
import re
import signal
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass

from turnkeep.git.checkpoints import branch, exchange, links
from turnkeep.git.checkpoints.branch import Layout
from turnkeep.git.hooks import remotes
from turnkeep.git.hooks.invocation import Invocation
from turnkeep.git.repo import GitError, Repo

TIMEOUT_SECONDS = 20.0
"""The most that pushing checkpoints may add to the user's push."""

_TRIES = 3
_QUIET = "--quiet", "--recurse-submodules=no"
_PUSH = "push", *_QUIET, "--no-verify", "--no-follow-tags", "--no-signed", "--"
_FETCH = "fetch", *_QUIET, "--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--"
_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "LC_ALL": "C",
}


def on_push(repo: Repo, remote: str, url: str, updates: str = "") -> str | None:
    """Push checkpoints, or return a warning. `updates` is the pre-push hook's stdin."""
    rows = [line.split()[-3:] for line in updates.splitlines() if line.strip()]
    sent = {ref: commit for commit, ref, _ in rows}
    written = {ref for ref, commit in sent.items() if commit.strip("0")}
    if any(ref.startswith("refs/turnkeep/") for ref in written):
        return (
            "You are pushing refs/turnkeep/, which holds your untracked files, not redacted, and "
            "perhaps every transcript. List what the remote has with: git ls-remote"
        )
    chosen = repo.maybe("config", "--get", "turnkeep.remote")
    if not chosen or not (chosen == remote or remotes.is_address_of(repo, chosen, url)):
        return _warn_of_branch(remote, written)
    if _is_dry_run():
        return None
    try:
        layout = branch.layout_of(repo)
        push = _Push(repo, layout, url, time.monotonic() + TIMEOUT_SECONDS)
        # If the user's push holds the branch too, moving it first would make theirs fail.
        if layout.ref in sent:
            return push.warn_of_unnamed(sent)
        if repo.resolve(layout.ref):
            push.send(sent)
    except (GitError, OSError) as error:
        return f"Checkpoints were not pushed to {chosen}, and go with the next push: {error}"
    return None


def _warn_of_branch(remote: str, refs: set[str]) -> str | None:
    """`git push --all` sends the branch to any remote, chosen or not."""
    name = remote if re.fullmatch(r"[\w.-]+", remote) else "REMOTE"  # A URL may hold a password.
    for layout in branch.LAYOUTS.values():
        if layout.ref in refs:
            return (
                f"You are pushing all of {layout.branch}, so this remote's readers can read every "
                f"transcript. To take it back: git push {name} --delete {layout.branch}"
            )
    return None


def _is_dry_run() -> bool:
    git = Invocation.find()
    short = any(re.fullmatch("-[a-z]*n[a-z]*", word) for word in git.args)
    return short or git.has("--dry-run", "--dr")


@dataclass
class _Push:
    """In its methods, `sent` is what the user is pushing: a commit for each of the remote's refs."""

    repo: Repo
    layout: Layout
    url: str
    deadline: float

    def send(self, sent: dict[str, str]) -> None:
        fetched, outgoing = (
            f"refs/turnkeep/{use}-{os.getpid()}" for use in ("fetched", "outgoing")
        )
        refs = self._remote_refs()
        named, theirs = self._named(refs, sent), refs.get(self.layout.ref)
        try:
            for tries_left in reversed(range(_TRIES)):
                if theirs:
                    if not self.repo.is_ancestor(theirs, self.layout.ref):
                        self._remote(*_FETCH, self.url, f"+{self.layout.ref}:{fetched}")
                        theirs = self.repo.text("rev-parse", fetched)
                    exchange.merge(self.repo, self.layout, theirs)
                self.repo.run("update-ref", "-d", outgoing)
                commit = exchange.outgoing(self.repo, self.layout, theirs, named, outgoing)
                try:
                    if commit:
                        self._remote(*_PUSH, self.url, f"{commit}:{self.layout.ref}")
                    return
                except GitError:
                    # Try again only if another clone pushed first.
                    before, theirs = theirs, self._remote_refs().get(self.layout.ref)
                    if theirs == before or not tries_left:
                        raise
        finally:
            self.repo.run(
                "update-ref", "--stdin", data=f"delete {fetched}\ndelete {outgoing}\n".encode()
            )

    def warn_of_unnamed(self, sent: dict[str, str]) -> str | None:
        if not (tip := sent[self.layout.ref]).strip("0"):
            return None
        refs = self._remote_refs()
        theirs = refs.get(self.layout.ref)
        new = exchange.ids_in_history(self.repo, tip, theirs and self.repo.resolve(f"{theirs}^0"))
        if not (unnamed := sorted(new - self._named(refs, sent))):
            return None
        return (
            f"You are pushing all of {self.layout.branch}, with checkpoints that no commit on the "
            f"remote names: {', '.join(unnamed[:5])}{' and more' if unnamed[5:] else ''}. "
            "To take one back, start with: turnkeep git forget CHECKPOINT"
        )

    def _remote_refs(self) -> dict[str, str]:
        listed = self._remote("ls-remote", "--heads", "--tags", "--refs", "--", self.url)
        return {ref: commit for commit, ref in (row.split("\t") for row in listed.splitlines())}

    def _named(self, refs: dict[str, str], sent: dict[str, str]) -> set[str]:
        """The ids named by the commits that the remote will have after the user's push."""
        commits = {each for ref, each in (refs | sent).items() if ref != self.layout.ref}
        return links.ids_named_by(self.repo, self._present(commits))

    def _present(self, commits: set[str]) -> list[str]:
        asked = "".join(f"{each}\n" for each in commits).encode()
        # A partial clone would fetch the missing ones, with no time limit.
        offline = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}
        rows = self.repo.text("cat-file", "--batch-check", data=asked, env=offline).splitlines()
        return [row.split()[0] for row in rows if row.split()[1] in ("commit", "tag")]

    def _remote(self, *args: str) -> str:
        return _run_remote(self.repo, self.deadline, *args)


def _run_remote(repo: Repo, deadline: float, *args: str) -> str:
    """Run a git command that uses the network, and return its output."""
    # In a new process session, git has no terminal to prompt at, and is killed with its children.
    with subprocess.Popen(
        ["git", f"--git-dir={repo.git_dir}", *args],
        cwd=repo.root,
        env=os.environ | _NO_PROMPTS,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        try:
            stdout, stderr = process.communicate(timeout=max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            raise GitError(f"the remote took more than {TIMEOUT_SECONDS:g} seconds.") from None
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
    if not process.returncode:
        return os.fsdecode(stdout)
    first = stderr.decode(errors="replace").strip().partition("\n")[0]
    raise GitError("".join(filter(str.isprintable, first)) or f"git {args[0]} failed.")
