"""Checkpoints that stay in their clone, and those that are forgotten."""

import json
from contextlib import chdir

import pytest

from tests.cli.driving import Command
from tests.git.parts import linked, part, turn
from tests.git.repos import BRANCH, Coder, Sandbox
from turnkeep.core.errors import NotFound
from turnkeep.git.checkpoints import branch, exchange
from turnkeep.git.checkpoints.explanations import explain
from turnkeep.git.checkpoints.folders import store
from turnkeep.git.doctor import doctor
from turnkeep.git.forget import forget
from turnkeep.git.hooks import remotes
from turnkeep.git.hooks.pre_push import on_push
from turnkeep.git.repo import GitError

pytestmark = pytest.mark.seam


@pytest.fixture
def origin(box, origin):
    box.git("config", "turnkeep.remote", "origin")
    return origin


@pytest.fixture
def other(box, origin):
    path = origin.with_name("clone")
    box.git("clone", "-q", "-c", "turnkeep.remote=origin", str(origin), str(path))
    Sandbox(path).git("switch", "-qc", "theirs")
    return Sandbox(path)


def push(box, origin):
    """Push the current branch as git and the hook would, without starting Python."""
    ref, commit = box.git("symbolic-ref", "HEAD"), box.git("rev-parse", "HEAD")
    assert on_push(box.repo, "origin", str(origin), f"{ref} {commit} {ref} {'0' * 40}\n") is None
    box.git("push", "-q", "origin", ref)


def said(box, prompt):
    return linked(box, part(prompt, turn(prompt)))


def objects(box, git_dir=None):
    """Every object in a repository, reachable or not."""
    where = [f"--git-dir={git_dir}"] if git_dir else []
    return box.repo.run(*where, "cat-file", "--batch", "--batch-all-objects")


def test_a_checkpoint_whose_trailer_was_removed_never_reaches_the_remote(box, origin):
    said(box, "Unwanted")
    box.git("commit", "-q", "--amend", "-m", "Add a")
    push(box, origin)
    assert not box.git("ls-remote", "origin", BRANCH)
    said(box, "Wanted")
    push(box, origin)
    assert (b"Wanted" in objects(box, origin), b"Unwanted" in objects(box, origin)) == (True, False)
    assert not box.git("for-each-ref", "refs/turnkeep")


@pytest.mark.thorough
def test_with_real_hooks_a_trailer_deleted_in_the_editor_keeps_its_checkpoint_here(box, origin):
    Coder(box.enable(remote="origin")).turn({"a.py": "x = 1\n"})
    assert box.commit("Add a", add=["a.py"])
    box.git("commit", "-q", "--amend", env={"GIT_EDITOR": "sed -i.old /Checkpoint/d"})
    box.git("push", "-q", "origin", "main")
    assert (box.ids(), box.git("ls-remote", "origin", BRANCH)) == ([], "")


def test_a_private_branchs_checkpoint_goes_when_its_commit_does(box, origin, other):
    box.git("switch", "-qc", "private")
    said(box, "Private")
    box.git("switch", "-q", "main")
    said(box, "Public")
    theirs = said(other, "Theirs")
    for each in other, box, other:
        push(each, origin)
    assert b"Private" not in objects(box, origin)
    assert branch.exists(box.repo, theirs)
    assert b"Public" in objects(other)
    box.git("switch", "-q", "private")
    push(box, origin)
    assert b"Private" in objects(box, origin)


def test_a_checkpoint_completed_after_its_commit_was_pushed_goes_with_any_push(box, origin):
    checkpoint = linked(box, part(messages=turn()[:2]))
    push(box, origin)
    store(box.repo, checkpoint, "main", [part()])
    assert on_push(box.repo, "origin", str(origin)) is None
    assert b"Done." in objects(box, origin)


def test_a_clone_that_pushes_in_between_loses_nothing(box, origin, other, monkeypatch):
    ours, theirs, outgoing = said(box, "Ours"), said(other, "Theirs"), exchange.outgoing

    def overtaken(*args):
        monkeypatch.setattr(exchange, "outgoing", outgoing)
        push(other, origin)
        return outgoing(*args)

    monkeypatch.setattr(exchange, "outgoing", overtaken)
    push(box, origin)
    tip = box.git("ls-remote", "origin", BRANCH).split()[0]
    assert exchange.ids_in_history(box.repo, tip) == {ours, theirs}


def test_a_push_by_url_sends_the_checkpoints_and_pushing_the_branch_itself_warns(box, origin):
    said(box, "Wanted")
    box.enable(remote="origin").git("push", "-q", f"file://{origin}/", "main")
    assert b"Wanted" in objects(box, origin)
    unnamed = said(box, "Unwanted")
    assert unnamed in box.run("push", "-q", "origin", BRANCH).stderr


def test_an_address_is_the_remotes_only_if_it_is_the_same_repository(box):
    box.git("remote", "add", "hub", "git@example.com:acme/app.git")
    same = ["https://me@example.com/acme/app", "ssh://git@example.com:22/acme/app.git/"]
    others = ["https://example.com/me/app", "ssh://example.com:2222/acme/app", "acme/app"]
    assert [url for url in same + others if remotes.is_address_of(box.repo, "hub", url)] == same


def test_a_forgotten_checkpoint_is_in_no_object_and_no_merge_brings_it_back(box, origin, other):
    before, gone, after = said(box, "Before"), said(box, "Regretted"), said(box, "After")
    push(box, origin)
    box.git("fetch", "-q", "origin")
    forget(box.repo, gone)
    box.git("gc", "-q", "--prune=now")
    assert b"Regretted" not in objects(box)

    theirs, ours = said(other, "Theirs"), said(box, "Ours")
    push(other, origin)
    push(box, origin)
    store(box.repo, gone, "main", [part()])
    assert exchange.ids_in_history(box.repo, BRANCH) == {before, after, theirs, ours}
    assert b"Ours" in objects(box, origin)

    box.git("fetch", "-q", "origin")
    box.git("push", "-q", "origin", "--delete", BRANCH)
    push(box, origin)
    box.git(f"--git-dir={origin}", "gc", "-q", "--prune=now")
    assert (b"Theirs" in objects(box, origin), b"Regretted" in objects(box, origin)) == (
        True,
        False,
    )


def test_neither_the_turns_end_nor_doctor_writes_a_forgotten_checkpoint_again(box):
    coder = Coder(box.enable())
    coder.begin()
    with coder.call():
        [gone] = box.commit("Add a", {"a.py": "1\n"})
    forget(box.repo, gone)
    coder.tracker.end_turn()
    findings = doctor(box.repo)
    assert not exchange.ids_in_history(box.repo, BRANCH)
    assert all(each.ok for each in findings)
    assert any("forgotten" in each.text for each in findings)
    with pytest.raises(NotFound, match="was forgotten"):
        explain(box.repo, "HEAD")


def test_a_branch_that_is_checked_out_is_not_rewritten(box):
    checkpoint = linked(box)
    box.git("switch", "-q", BRANCH)
    with pytest.raises(GitError, match="checked out"):
        forget(box.repo, checkpoint)
    assert json.loads(box.stored(checkpoint, "metadata.json"))


async def test_forget_needs_consent_and_says_what_it_cannot_recall(box, origin):
    gone, later = linked(box), linked(box)
    with chdir(box.root):
        for bad in "HEAD", "0" * 12:
            assert (await Command("git", "forget", bad, "--yes")).status
        assert (await Command("git", "forget", gone)).status == 1
        assert branch.exists(box.repo, gone)
        done = await Command("git", "forget", gone, "--yes")
    assert (done.status, branch.exists(box.repo, gone)) == (0, False)
    for advice in f"forget {later}", "origin --delete", "delete -- s", "trailer", "reflogs":
        assert advice in done.out
