"""Links and transcripts through what developers do every day: stops in a rebase, stashes, pushes."""

import pytest

from tests.git.repos import BRANCH, Coder, Direct
from turnkeep.git.checkpoints.explanations import explain
from turnkeep.git.doctor import doctor
from turnkeep.git.status import status

pytestmark = pytest.mark.seam

BASE = "".join(f"line_{n} = {n}\n" for n in range(9))


@pytest.fixture
def direct(box):
    box.commit("Base", {"a.py": BASE})
    return Direct(box.root)


def stop_at_head(box, edit="s/^pick/edit/"):
    box.git("rebase", "-i", "HEAD~", env={"GIT_SEQUENCE_EDITOR": f"sed -i.old '1{edit}'"})


def run(coder, *command, then=None):
    coder.begin()
    with coder.call():
        coder.box.git(*command)
        coder.box.write(then or {})
    coder.tracker.end_turn()


def test_the_parts_of_a_commit_that_is_split_in_a_rebase_are_linked(direct, box):
    Coder(box).turn({"b.py": "b = 1\n", "c.py": "c = 1\n"})
    direct.commit("Both", add=["b.py", "c.py"])
    stop_at_head(box.enable())
    box.git("reset", "-q", "HEAD~")
    assert box.commit("One", add=["b.py"])
    assert box.commit("Other", add=["c.py"])
    box.git("rebase", "--continue")
    assert explain(box.repo, "HEAD").agent_lines == 1


@pytest.mark.parametrize("edit", ["s/^pick/e/", "s/^pick.*/break/"])
def test_work_that_is_committed_where_a_rebase_stopped_is_linked(direct, edit):
    stop_at_head(direct.enable(), edit)
    Coder(direct).turn({"b.py": "b = 1\n"})
    direct.git("add", "b.py")
    assert status(direct.repo).links == ["s1"]


def test_a_commit_that_a_rebase_replays_before_it_stops_gets_no_id(direct, box):
    box.git("switch", "-qc", "other", "HEAD~")
    box.commit("Other", {"b.py": "b = 1\n"})
    coder = Coder(box.enable())
    coder.begin()
    with coder.call():  # A running call would link any new commit.
        box.git("rebase", "-i", "main", env={"GIT_SEQUENCE_EDITOR": "sed -i.old 1s/^pick/edit/"})
        box.git("rebase", "--continue")
    assert (box.ids(), box.tip()) == ([], None)


@pytest.mark.parametrize("name", ["a.py", "new.py"])
def test_a_persons_work_stays_theirs_when_the_agent_stashes_and_pops_it(direct, name):
    coder = Coder(direct)
    direct.write({name: BASE + "mine = 1\n"})
    run(coder, "stash", "-u")
    run(coder, "stash", "pop")
    assert coder.tracker.files.read().created == []
    assert direct.commit("Mine", add=[name]) == []


def test_only_what_a_call_adds_after_a_pop_is_the_agents(direct):
    direct.write({"a.py": BASE + "mine = 1\n"})
    direct.git("stash")
    run(Coder(direct), "stash", "pop", then={"a.py": BASE + "mine = 1\nagent = 1\n"})
    assert direct.commit("Both", add=["a.py"])
    found = explain(direct.repo, "HEAD")
    assert (found.agent_lines, found.changed_lines) == (1, 2)


@pytest.mark.parametrize("pops", ["agent", "person"])
def test_work_that_the_agent_stashed_is_still_its_own(direct, pops):
    coder = Coder(direct).turn({"a.py": BASE + "agent = 1\n", "new.py": "new = 1\n"})
    run(coder, "stash", "-u")
    run(coder, "stash", "pop") if pops == "agent" else direct.git("stash", "pop")
    assert coder.tracker.files.read().created == ["new.py"]
    assert direct.commit("One", add=["a.py"])
    assert direct.commit("Other", add=["new.py"])


def test_pushing_the_whole_branch_warns_for_a_remote_that_was_never_named(direct, tmp_path):
    Coder(direct).turn({"b.py": "b = 1\n"})
    direct.commit("B", add=["b.py"])
    direct.git("init", "-q", "--bare", str(remote := tmp_path / "public.git"))
    direct.enable()
    assert direct.run("push", "-q", str(remote), "main").stderr == ""
    done = direct.run("push", "-q", "--all", str(remote))
    assert (done.returncode, f"--delete {BRANCH}" in done.stderr) == (0, True)
    assert direct.run("push", "-q", str(remote), "--delete", BRANCH).stderr == ""
    assert "untracked files" in direct.run("push", "-q", "--mirror", str(remote)).stderr


def test_doctor_says_how_to_get_back_a_deleted_checkpoint_branch(direct):
    Coder(direct).turn({"b.py": "b = 1\n"})
    direct.commit("B", add=["b.py"])
    tip = direct.tip()
    direct.git("branch", "-D", BRANCH)
    [failed] = [each.text for each in doctor(direct.enable().repo) if not each.ok]
    assert f"git branch {BRANCH} {tip[:12]}" in failed
