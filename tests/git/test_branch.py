import hashlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.git.parts import linked, part, turn
from tests.git.repos import BRANCH
from turnkeep.git.checkpoints import branch, links
from turnkeep.git.checkpoints.branch import exists
from turnkeep.git.checkpoints.folders import store
from turnkeep.git.repo import GitError

ID = "0123456789ab"


def test_a_checkpoint_has_the_documented_layout_and_leaves_the_index_alone(box, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    box.git("config", "user.useConfigOnly", "true")
    index = (box.repo.git_dir / "index").read_bytes()
    first = part(messages=turn("Old") + turn("New"), start=4)
    store(box.repo, ID, "main", [first, part("t", files=["b é.py"])])

    summary = box.metadata(ID)
    assert (summary["checkpoint_id"], summary["branch"]) == (ID, "main")
    assert summary["files_touched"] == ["a.py", "b é.py"]
    assert list(summary["token_usage"].values()) == [140, 0, 60, 14, 2]
    assert summary["sessions"][1] == {
        "metadata": "/01/23456789ab/1/metadata.json",
        "transcript": "/01/23456789ab/1/full.jsonl",
        "prompt": "/01/23456789ab/1/prompt.txt",
        "content_hash": "/01/23456789ab/1/content_hash.txt",
    }
    assert box.repo.run("show", f"{BRANCH}:01/23456789ab/0/full.jsonl") == first.transcript
    digest = hashlib.sha256(first.transcript).hexdigest()
    assert box.stored(ID, "0/content_hash.txt") == f"sha256:{digest}"
    assert box.stored(ID, "0/prompt.txt") == "New"
    assert box.run("merge-base", "HEAD", BRANCH).returncode == 1
    assert (box.repo.git_dir / "index").read_bytes() == index


def test_completing_keeps_the_commits_facts_and_a_late_writer_shortens_nothing(box):
    lines = {"a.py": {"agent": 1, "changed": 2}}
    early = part(messages=turn()[:2], start=1, lines=lines)
    store(box.repo, ID, "main", [early])
    for late in part(files=[], start=4), early:
        store(box.repo, ID, "other", [late])
        said = box.metadata(ID, "0/metadata.json")
        assert (said["files_touched"], said["agent_lines"]) == (["a.py"], lines)
        assert (said["checkpoint_transcript_start"], said["branch"]) == (1, "main")
        assert "Done." in box.stored(ID, "0/full.jsonl")
        assert len(box.metadata(ID)["sessions"]) == 1


def test_writers_at_once_lose_nothing(box):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: store(box.repo, ID, "main", [part(f"s{n}")]), range(6)))
    stored = {box.metadata(ID, f"{n}/metadata.json")["session_id"] for n in range(6)}
    assert stored == {f"s{n}" for n in range(6)}


def test_a_locked_or_moved_ref_is_an_error_and_keeps_the_branch(box):
    linked(box)
    stale = box.tip()
    linked(box)
    tip = box.tip()
    with pytest.raises(GitError, match="cannot be written"):
        branch.commit(box.repo, branch.layout_of(box.repo), [stale], "Late", {"x": b""})
    (box.repo.common_dir / f"refs/heads/{BRANCH}.lock").touch()
    with pytest.raises(GitError, match="lock"):
        store(box.repo, ID, "main", [part()])
    assert box.tip() == tip
    assert not exists(box.repo, ID)


@pytest.mark.parametrize(
    "line", ["Turnkeep-Checkpoint: ../../README", f"See Turnkeep-Checkpoint: {ID}"]
)
def test_only_an_id_on_a_line_of_its_own_links(line):
    message = f"Fix\n\n{line}\nEntire-Checkpoint: {'f' * 12}"
    assert list(links.in_message(message)) == ["f" * 12]
