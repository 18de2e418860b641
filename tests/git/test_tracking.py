import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import pytest

from tests.git.repos import Sandbox
from turnkeep.git.workspace import points, rewinder, snapshots
from turnkeep.git.workspace.tracker import Tracker

pytestmark = pytest.mark.seam


def work(box, files, folder=""):
    tracker = Tracker(box.repo, "app", "s", folder)
    with tracker.call("key", "1-a"):
        box.write(files)
    return tracker.files.read()


def users_side(box):
    files = {
        p: p.read_bytes() for p in box.root.rglob("*") if ".git" not in p.parts and p.is_file()
    }
    index = box.repo.git_dir / "index"
    locks = list(box.repo.git_dir.glob("*.lock"))
    return files, index.read_bytes(), index.stat().st_mtime_ns, box.git("rev-parse", "HEAD"), locks


@pytest.mark.parametrize("kind", ["plain", "unborn", "detached", "linked"])
def test_a_snapshot_is_the_tree_that_adding_everything_would_give(box, tmp_path, kind):
    box.commit("More", {"gone": "1", "swap/x": "2", "staged": "3", "file": "4", "untrack": "5"})
    if kind == "unborn":
        box.git("checkout", "-q", "--orphan", "new")
    elif kind == "detached":
        box.git("checkout", "-q", "--detach")
    elif kind == "linked":
        box.git("worktree", "add", "-q", str(tmp_path / "other"))
        box = Sandbox(tmp_path / "other")
    shutil.rmtree(box.root / "swap")
    box.write({"gone": None, "file": None, "file/in": "", "swap": "file", "staged": "first"})
    box.git("add", "staged")
    box.git("rm", "-q", "--cached", "untrack")
    box.write({"staged": "second", ".gitignore": "*.log\n", "a.log": "no", 'é "q"\n\\ *': "odd"})
    (box.root / "link").symlink_to("./nowhere/")
    (box.root / "swap").chmod(0o755)
    nested = Sandbox.init(box.root / "nested")
    nested.write({"theirs": "x"})
    tree = snapshots.take(box.repo).tree
    shutil.rmtree(nested.root)
    box.git("add", "-A")
    assert tree == box.git("write-tree")


def test_only_the_calls_own_uncommitted_changes_in_its_folder_are_pending(box):
    box.write({"sub/persons": "x", ".gitignore": "*.log\n"})
    tracker = Tracker(box.repo, "app", "s", "sub")
    with tracker.call("key", "1-a"):
        box.commit("Own", {"sub/committed": "c"})
        box.write({"sub/new": "n", "sub/a.log": "ignored", "subway": "outside"})
    state = tracker.files.read()
    assert list(state.pending) == ["sub/new"]
    assert state.created == ["sub/committed", "sub/new"]


def test_an_edit_that_is_undone_is_no_longer_pending(box):
    assert list(work(box, {"README": "changed"}).pending) == ["README"]
    assert work(box, {"README": "hello\n"}).pending == {}


def test_snapshots_are_bounded_and_pending_blobs_outlive_them(box, monkeypatch):
    monkeypatch.setattr(points, "KEPT", 2)
    box.write({"a": "the person's"})
    for number in range(4):
        state = work(box, {"a": str(number)})
    box.git("gc", "-q", "--prune=now")
    assert len(box.git("for-each-ref", "refs/turnkeep/snapshots").splitlines()) == 2
    assert box.git("cat-file", "blob", state.pending["a"].before) == "the person's"
    assert box.git("cat-file", "blob", state.pending["a"].after) == "3"
    assert box.git("rev-list", "--branches", "--count") == "1"


def test_a_transcript_takes_repeats_and_replaces_an_end_that_was_never_stored(box):
    tracker, (one, two) = Tracker(box.repo, "app", "s"), ({"rev": n} for n in (1, 2))
    assert tracker.extend([one, two, {"rev": 3}]) == tracker.extend([one, two]) == 3
    assert tracker.extend([{"rev": 2, "other": True}]) == 2
    assert tracker.last_entry() == {"rev": 2, "other": True}


DYING = """
import os, signal, sys
from turnkeep.git import repo
from turnkeep.git.workspace import tracker
left, real = int(sys.argv[1]), repo._git
def git(*args):
    global left
    done = real(*args)
    if not (left := left - 1):
        os.kill(os.getpid(), signal.SIGKILL)
    return done
tracker = tracker.Tracker(repo.Repo.find(), "app", "s")
repo._git = git
with tracker.call("key", "1-a"):
    with open("agents", "w") as file:
        file.write(sys.argv[1])
    if left < 0:
        os.kill(os.getpid(), signal.SIGKILL)
"""


def die(box, at):
    done = subprocess.run([sys.executable, "-c", DYING, str(at)], cwd=box.root, check=False)
    assert done.returncode in (0, -signal.SIGKILL)
    return done.returncode != 0


def test_a_kill_at_any_git_call_leaves_the_users_side_alone_and_loses_no_file(box):
    box.write({"staged": "1", "README": "edited"})
    box.git("add", "staged")
    tracker, before, own = Tracker(box.repo, "app", "s"), users_side(box), box.root / "agents"
    at = 1
    while die(box, at):
        tracker.end_turn()
        assert not tracker.files.is_executing()
        if own.exists():
            assert tracker.files.read().pending["agents"].after == box.git("hash-object", "agents")
            own.unlink()
        assert users_side(box) == before
        at += 1
    assert at > 8
    box.git("fsck", "--no-dangling")


def test_a_dead_calls_files_are_recorded_without_a_persons_later_edits(box, monkeypatch):
    assert die(box, -1)
    tracker = Tracker(box.repo, "app", "s")
    (marker,) = (tracker.files.folder / "calls").iterdir()
    died = (box.root / "agents").stat().st_ctime
    os.utime(marker, (died, died + 1e-4))
    monkeypatch.setattr("turnkeep.git.workspace.tracker.GRACE_SECONDS", 0)
    box.write({"persons": "x"})
    while (box.root / "persons").stat().st_ctime <= died + 1e-3:
        box.write({"persons": "x"})
    tracker.end_turn()
    assert list(tracker.files.read().pending) == ["agents"]


def rewind(box, point):
    history = rewinder.choose(rewinder.histories(box.repo))
    plan = rewinder.preview(history, history.find(point))
    rewinder.apply(plan)
    return plan


def test_a_rewind_never_deletes_a_file_that_the_agent_did_not_create(box):
    box.write({".gitignore": ".env\n", ".env": "secret"})
    work(box, {"made/deep": "x"})
    work(box, {"persons": "the agent's, for a while"})
    work(box, {"persons": None})
    box.write({"persons": "mine"})
    work(box, {"persons": "edited by the agent", ".gitignore": ""})
    assert set(rewind(box, "0").kept) == {"persons", ".env"}
    names = {path.name for path in box.root.iterdir()}
    assert names == {".git", ".gitignore", ".env", "README", "persons"}


def test_a_rewind_does_not_write_through_a_link_that_took_a_folders_place(box, tmp_path):
    box.commit("More", {"folder/file": "x"})
    work(box, {"folder/file": None})
    (box.root / "folder").rmdir()
    (box.root / "folder").symlink_to(tmp_path)
    assert list(rewind(box, "0").kept) == ["folder/file"]
    assert not (tmp_path / "file").exists()


def test_no_earlier_commit_covers_a_transcript_that_was_replaced(box):
    tracker = Tracker(box.repo, "app", "s")
    tracker.extend([{"rev": n} for n in (1, 2, 3)])
    tracker.files.write(replace(tracker.files.read(), transcript_start=3))
    tracker.extend([{"rev": n, "anew": True} for n in (1, 2, 3, 4)])
    assert tracker.files.read().transcript_start == 0
