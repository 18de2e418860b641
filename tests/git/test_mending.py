"""`git status`, `git link`, and the short form of `git explain`."""

import json
import shlex
import time

import pytest

from tests.cli.driving import Command
from tests.git.parts import linked, part, turn
from tests.git.repos import Coder, Direct, Sandbox
from tests.support.waiting import finished
from turnkeep import Agent, Workspace
from turnkeep.git.checkpoints import links, lookup
from turnkeep.git.checkpoints.explanations import explain
from turnkeep.git.doctor import doctor
from turnkeep.git.hooks import installer
from turnkeep.git.mending import link
from turnkeep.git.status import status
from turnkeep.git.workspace.tracker import Tracker
from turnkeep.testing import ScriptedModel

pytestmark = pytest.mark.seam


@pytest.fixture(autouse=True)
def _inside(box, monkeypatch):
    monkeypatch.chdir(box.root)


def everything(box):
    return {path: path.read_bytes() for path in box.root.rglob("*") if path.is_file()}


async def test_status_says_where_each_files_lines_are_and_changes_nothing(box):
    Coder(box.enable()).turn({"README": "agent\n", "a": "a\n", "[b]\x1b": "b\n"})
    Coder(box, "s2").turn({"c": "c\n"})
    box.write({"README": "mine\n"})
    box.git("add", "a")
    before = everything(box)
    found = (await Command("git", "status", "--json")).json
    assert (found["hooks"], found["links"]) == ("installed", ["s1"])
    assert [(each["reason"], each["files"]) for each in found["sessions"] if each["reason"]] == [
        ("lines", {"README": "absent", "[b]\x1b": "unstaged", "a": "staged"})
    ]
    shown = (await Command("git", "status")).out
    assert "The next commit would link s1." in shown
    assert "Session s2 (idle): none of its lines are staged\n  not staged  c\n" in shown
    assert "\x1b" not in shown
    assert everything(box) == before


def test_status_knows_a_running_call_a_reset_and_no_hooks(box):
    coder = Coder(box).turn({"a": "a\n"})
    Direct(box.root).commit("A", add=["a"])
    box.git("reset", "--soft", "HEAD~")
    found = status(box.repo)
    assert (found.hooks, found.links, found.sessions[0].reason) == ("disabled", [], "lines")
    assert coder.pending == []
    box.enable()
    coder.begin()
    with coder.call():
        found = status(box.repo)
    assert (found.links, found.sessions[0].reason) == (["s1"], "running")


def test_doctor_renews_an_earlier_releases_hooks(box):
    hook = box.enable().root / ".git/hooks/prepare-commit-msg"
    hook.write_text(hook.read_text().replace("was_reset;", "false;"))
    assert (status(box.repo).hooks, installer.warning(box.repo)) == ("outdated", None)
    doctor(box.repo)
    assert status(box.repo).hooks == "installed"


async def test_a_worker_warns_when_the_hooks_no_longer_run(box, tk, serve, caplog):
    box.enable().git("config", "core.hooksPath", ".husky/_")
    await serve(Agent("coder", model=ScriptedModel("Done."), workspace=Workspace(box.root)))
    await finished(await tk.session("s").send("Hello"))
    assert caplog.text.count("Git no longer runs turnkeep's hooks") == 1


async def test_a_link_that_husky_lost_is_mended_for_every_clone(box, tmp_path):
    box.git("init", "-q", "--bare", str(tmp_path / "remote"))
    box.git("remote", "add", "origin", str(tmp_path / "remote"))
    coder = Coder(box.enable(remote="origin")).turn({"a": "a = 1\n"}, "Write a")
    box.git("config", "core.hooksPath", ".husky/_")
    assert box.commit("A", {"mine": "x\n"}, add=["a"]) == []
    box.git("push", "-q", "origin", "main")
    commit = box.git("rev-parse", "HEAD")
    assert "turnkeep git doctor" in installer.warning(box.repo)
    found = status(box.repo)
    assert (found.hooks, [each.commit for each in found.lost]) == ("displaced", [commit])
    assert any(found.lost[0].command in each.text for each in doctor(box.repo))

    words = shlex.split(found.lost[0].command)[1:]
    assert "now linked" in (await Command(*words)).out
    assert "already linked" in (await Command(*words)).out
    assert (box.git("rev-parse", "HEAD"), coder.pending, status(box.repo).lost) == (commit, [], [])
    box.git("push", "-q", "origin", "main")
    box.git("clone", "-q", str(tmp_path / "remote"), str(tmp_path / "clone"))
    clone = Sandbox(tmp_path / "clone").repo
    told = explain(clone, commit)
    assert (told.agent_lines, told.changed_lines, told.sessions[0].prompts) == (1, 2, ["Write a"])
    assert lookup.session_of(clone, commit).intact


def test_an_amend_turns_a_link_made_by_hand_into_a_trailer(box):
    coder = Coder(box).turn({"a": "a\n"})
    box.commit("A", add=["a"])
    checkpoint = link(box.repo, "HEAD", "s1").checkpoint
    assert links.ids_named_by(box.repo, ["HEAD"]) == {checkpoint}
    coder.turn({"b": "b\n"})
    first, second = Direct(box.root).commit("A and B", add=["b"], options=["--amend"])
    assert (first, box.metadata(second)["files_touched"]) == (checkpoint, ["b"])


def test_a_commit_that_was_linked_by_hand_is_linked_again_after_a_reset(box):
    Coder(box).turn({"a": "a\n"})
    box.commit("A", add=["a"])
    link(box.repo, "HEAD", "s1")
    box.git("reset", "--soft", "HEAD~")
    assert Direct(box.root).commit("Again")


async def test_a_commit_after_a_kill_says_how_to_link_it(box):
    coder = Coder(box.enable())
    coder.begin("Write a")
    # What a killed worker leaves: a call's marker that nothing has locked.
    marker = coder.tracker.files.folder / "calls/0-0"
    marker.parent.mkdir()
    marker.write_text(json.dumps({"started": time.time() - 60}))
    box.write({"README": "agent\n"})
    marker.touch()
    [warning] = box.run("commit", "-qam", "A").stderr.splitlines()
    assert box.ids() == []
    done = await Command(*shlex.split(warning.rpartition(": turnkeep ")[2]))
    assert "share is unknown" in done.err
    told = explain(box.repo, "HEAD")
    assert (told.agent_lines, told.sessions[0].prompts) == (None, ["Write a"])


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["nowhere", "--session", "s1"], "no commit 'nowhere'"),
        (["HEAD", "--session", "s9"], "'s1' of app 'other'"),
        (["HEAD", "--session", "s1"], "Choose one with --app"),
        (["HEAD", "--session", "s1", "--app", "other"], "no transcript"),
    ],
)
async def test_a_bad_link_names_the_way_out(box, words, said):
    Coder(box).begin()
    Tracker(box.repo, "other", "s1").begin_turn("turn")
    done = await Command("git", "link", *words)
    assert done.status
    assert said in done.err
    assert box.tip() is None


async def test_explain_is_short_in_a_terminal_and_whole_in_a_pipe_or_a_pager(box, monkeypatch):
    messages = [each for n in range(40) for each in turn(f"Prompt {n}\nand more")]
    linked(box, part(messages=messages, files=[f"f{n}" for n in range(30)]))
    monkeypatch.setenv("GIT_PAGER", "cat > paged")
    short = (await Command("git", "explain", width=80, typed="")).out
    assert len(short.splitlines()) < 24
    assert all(each in short for each in ("and 37 more", "40 write", "explain --full"))
    piped = (await Command("git", "explain")).out
    assert "Prompt 39" in piped
    assert not (box.root / "paged").exists()
    assert (await Command("git", "explain", "--full", width=80, typed="")).out == ""
    assert "Prompt 39" in (box.root / "paged").read_text()
