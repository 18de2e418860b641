"""The link follows the agent's lines, wherever a person or the agent takes them."""

import pytest

from tests.git.repos import Coder, Direct, Sandbox
from turnkeep.git.checkpoints.explanations import explain

pytestmark = pytest.mark.seam

BASE = "".join(f"line_{n} = {n}\n" for n in range(9))
AGENTS = BASE + "agent = 1\n"


@pytest.fixture
def box(box):
    box.commit("Base", {"a.py": BASE})
    return Direct(box.root)


def share(box):
    found = explain(box.repo, "HEAD")
    return found.agent_lines, found.changed_lines


def test_stashed_work_links_its_own_commit_and_not_a_fix_on_another_branch(box):
    Coder(box).turn({"a.py": AGENTS})
    box.git("stash")
    box.git("switch", "-qc", "fix")
    assert box.commit("Fix", {"a.py": "fix = 1\n" + BASE}) == []
    box.git("stash", "pop")
    assert box.commit("The agent's", add=["a.py"])
    assert share(box) == (1, 1)


def test_the_stashed_half_of_a_file_stays_pending_without_the_persons_lines(box):
    coder = Coder(box).turn({"a.py": "first = 1\n" + AGENTS})
    box.git("stash")
    assert box.commit("Half", {"a.py": "first = 1\nmine = 1\n" + BASE})
    assert box.commit("Not mine after all", {"a.py": "first = 1\n" + BASE}) == []
    box.git("stash", "pop")
    assert box.commit("The rest", add=["a.py"])
    assert coder.pending == []


@pytest.mark.parametrize("discarded", [False, True])
def test_a_persons_lines_between_two_of_the_agents_edits_stay_theirs(box, discarded):
    first = BASE.replace("= 3", "= 33").replace("line_6 = 6\n", "")
    coder = Coder(box).turn({"a.py": first})
    between = "mine = 1\n" + (BASE if discarded else first)
    box.write({"a.py": between})
    coder.turn({"a.py": between + "agent = 1\n"})
    assert box.commit("Mine", {"a.py": "mine = 1\n" + BASE}) == []
    assert box.commit("The agent's", {"a.py": between + "agent = 1\n"})
    assert share(box) == ((1, 1) if discarded else (4, 4))


def test_discarded_work_links_nothing(box):
    Coder(box).turn({"a.py": BASE.replace("= 3", "= 33")})
    box.git("restore", ".")
    assert box.commit("Mine", {"a.py": BASE.replace("= 3", "= 34")}) == []
    assert box.tip() is None


def test_autocrlf_changes_nothing(box):
    box.git("config", "core.autocrlf", "true")
    coder = Coder(box).turn({"a.py": AGENTS.replace("\n", "\r\n")})
    assert box.commit("CRLF", add=["a.py"])
    assert (share(box), coder.pending) == ((1, 1), [])


@pytest.mark.parametrize("name", ["a.py", "new.py"])
def test_a_moved_file_is_linked(box, name):
    coder = Coder(box).turn({name: AGENTS})
    (box.root / name).rename(box.root / "moved.py")
    [checkpoint] = box.commit("Moved", add=["."])
    assert box.metadata(checkpoint)["files_touched"] == ["moved.py"]
    assert (share(box)[0], coder.pending) == (1 if name == "a.py" else 10, [])


def test_a_deletion_counts_in_a_moved_file(box):
    Coder(box).turn({"a.py": BASE.replace("line_3 = 3\n", "")})
    box.git("mv", "a.py", "moved.py")
    assert box.commit("Moved", add=["."])
    assert share(box)[0] == 1


def test_a_file_that_is_moved_without_the_agents_lines_is_not_linked(box):
    Coder(box).turn({"a.py": AGENTS})
    box.git("restore", ".")
    box.git("mv", "a.py", "moved.py")
    assert box.commit("Moved") == []


def test_a_commit_that_is_reset_and_split_links_each_part_of_the_agents(box):
    coder = Coder(box).turn({"a.py": AGENTS, "b.py": "b = 1\n"}, "Write both")
    box.commit("All", {"mine": "mine\n"}, add=["."])
    box.git("reset", "HEAD~")
    box.git("switch", "-qc", "split")
    assert box.commit("Mine", add=["mine"]) == []
    for name in ("a.py", "b.py"):
        [checkpoint] = box.commit(name, add=[name])
        assert box.metadata(checkpoint)["files_touched"] == [name]
        assert box.stored(checkpoint, "0/prompt.txt") == "Write both"
    assert coder.pending == []


@pytest.mark.parametrize("name", ["a.py", "new.py"])
def test_work_that_is_reset_and_stashed_is_linked_after_another_commit(box, name):
    Coder(box).turn({name: AGENTS})
    box.commit("Too early", add=["."])
    box.git("reset", "HEAD~")
    box.git("stash", "--include-untracked")
    assert box.commit("Mine", {"mine": "mine\n"}) == []
    box.git("stash", "pop")
    assert box.commit("Again", add=["."])


def test_a_hard_reset_leaves_nothing_pending(box):
    coder = Coder(box).turn({"a.py": AGENTS})
    box.commit("A", add=["."])
    box.git("reset", "--hard", "HEAD~")
    assert box.commit("Mine", {"a.py": BASE + "mine = 1\n"}) == []
    assert coder.pending == []


def test_the_installed_hooks_link_after_a_soft_reset_and_with_a_reused_message(box):
    box = Sandbox(box.root).enable()
    coder = Coder(box).turn({"a.py": AGENTS})
    box.commit("A", add=["."])
    box.git("reset", "--soft", "HEAD~")
    [first] = box.commit("Again")
    box.git("reset", "--soft", "HEAD~")
    box.git("commit", "-C", "ORIG_HEAD")
    assert (box.ids(), share(box), coder.pending) == ([first], (1, 1), [])
    coder.turn({"README": "more\n"})
    box.git("commit", "-aC", "HEAD")
    [second] = box.ids()
    assert box.metadata(second)["files_touched"] == ["README"]
    box.write({"README": "mine\n"})
    box.git("commit", "-aC", "HEAD")
    assert box.ids() == []


def test_the_agents_commits_in_a_work_tree_that_it_made_are_linked(box, tmp_path):
    box.git("worktree", "add", "-q", str(tmp_path / "persons"))
    coder = Coder(box).turn({"a.py": AGENTS})
    coder.begin()
    with coder.call():
        box.git("worktree", "add", "-q", str(tmp_path / "agents"))
        agents = Direct(tmp_path / "agents")
        [first] = agents.commit("At once", {"a.py": AGENTS})
        agents.write({"b.py": "b = 1\n"})
    with coder.call():
        [second] = agents.commit("In a later call", add=["b.py"])
        assert Direct(tmp_path / "persons").commit("Mine", {"x": "x\n"}) == []
    coder.say("All done", "assistant")
    coder.tracker.end_turn()
    assert "All done" in box.stored(first, "0/full.jsonl")
    assert box.metadata(second)["files_touched"] == ["b.py"]
    assert agents.commit("Mine", {"x": "x\n"}) == []
    assert coder.pending == ["a.py"]


@pytest.mark.parametrize("lead", ["", "    ", "* ", "  - "])
def test_explain_finds_the_ids_in_a_forges_squash(box, lead):
    ids = []
    for name in "bc":
        Coder(box, name).turn({name: f"{name} = 1\n"})
        ids += box.commit(name, add=[name])
    parts = "".join(f"* Part\r\n\r\n{lead}Turnkeep-Checkpoint: {each}\r\n\r\n" for each in ids)
    quoted = "See Turnkeep-Checkpoint: 0123456789ab"
    message = f"All (#1)\n\n{parts}{quoted}\n\n---------\n\nCo-authored-by: A <a@example.com>"
    box.git("commit", "--allow-empty", "--cleanup=verbatim", "-m", message)
    found = explain(box.repo, "HEAD")
    assert ([each.checkpoint for each in found.sessions], found.warnings) == (ids, [])
