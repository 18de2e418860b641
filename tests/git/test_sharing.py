"""Checkpoints on their way to other clones, and read there."""

import json
import shlex
import subprocess
import sys
from contextlib import chdir

import pytest

from tests.cli.driving import Command
from tests.git.parts import linked, part, turn
from tests.git.repos import BRANCH, Sandbox
from tests.support.provider import Provider, Say
from tests.support.waiting import finished
from turnkeep import Agent
from turnkeep.git.checkpoints import branch, lookup
from turnkeep.git.checkpoints.branch import exists
from turnkeep.git.checkpoints.explanations import explain
from turnkeep.git.checkpoints.folders import read, store
from turnkeep.git.hooks import pre_push
from turnkeep.git.hooks.pre_push import on_push
from turnkeep.git.repo import GitError

pytestmark = pytest.mark.seam


def clone(box, origin):
    box.git("clone", "-q", "--single-branch", str(origin), str(origin.with_name("clone")))
    return Sandbox(origin.with_name("clone"))


def push(box, origin):
    box.git("config", "turnkeep.remote", "origin")
    sent = f"HEAD {box.git('rev-parse', 'HEAD')} refs/heads/work {'0' * 40}\n"
    return on_push(box.repo, "origin", str(origin), sent)


def cli(box, *words):
    command = [sys.executable, "-m", "turnkeep", "git", *words]
    return subprocess.run(command, cwd=box.root, capture_output=True, text=True, check=False)


def test_sessions_go_only_to_the_remote_that_was_named(box, origin):
    linked(box)
    on_push(box.repo, "origin", str(origin))
    box.git("config", "turnkeep.remote", "private")
    on_push(box.repo, "origin", str(origin))
    assert not box.git("ls-remote", "origin", BRANCH)
    push(box, origin)
    assert box.tip() in box.git("ls-remote", "origin", BRANCH)


def test_two_clones_checkpoints_merge_without_loss(box, origin):
    other = clone(box, origin)
    shared, theirs = linked(box, part(messages=turn()[:2])), linked(other)
    store(other.repo, shared, "main", [part("t"), part(), part("u", turn("There"))])
    store(box.repo, shared, "main", [part("u", turn("Here"))])
    ours = linked(box)
    other.commit(f"Amended\n\nTurnkeep-Checkpoint: {shared}", {"b.py": ""})
    for each in box, other, box:
        push(each, origin)
    assert box.tip() == other.tip()
    assert exists(box.repo, theirs)
    assert exists(box.repo, ours)
    _, sessions = read(box.repo, BRANCH, shared)
    assert sorted((s.metadata["session_id"], s.prompt) for s in sessions) == [
        ("s", b"Write a.py"), ("t", b"Write a.py"), ("u", b"Here"), ("u", b"There"),
    ]  # fmt: skip
    assert all(b"Done." in each.transcript and each.intact for each in sessions)


@pytest.mark.parametrize(("script", "said"), [("exit 1", "next push"), ("sleep 600", "took more")])
def test_a_remote_that_refuses_or_hangs_is_given_up(box, origin, monkeypatch, script, said):
    monkeypatch.setattr(pre_push, "TIMEOUT_SECONDS", 1)
    (origin / "hooks/pre-receive").write_text(f"#!/bin/sh\n{script}\n")
    (origin / "hooks/pre-receive").chmod(0o755)
    linked(box)
    assert said in push(box, origin)


def test_a_refused_branch_costs_the_users_push_one_line(box, origin):
    (origin / "hooks/update").write_text('#!/bin/sh\n[ "$1" = refs/heads/main ]\n')
    (origin / "hooks/update").chmod(0o755)
    linked(box)
    done = box.enable(remote="origin").run("push", "-q", "origin", "main")
    [warning] = done.stderr.splitlines()
    assert (done.returncode, "not pushed" in warning) == (0, True)
    assert box.git("rev-parse", "main") in box.git("ls-remote", "origin", "main")


@pytest.mark.parametrize("option", ["--dry-run", "-qn"])
def test_a_dry_run_sends_no_session(box, origin, option):
    linked(box)
    box.enable(remote="origin").git("push", option, "origin", "main")
    assert not box.git("ls-remote", "origin", BRANCH)


@pytest.mark.parametrize("what", ["main", "--all"])
def test_the_hook_sends_the_branch_and_the_users_push_succeeds(box, origin, what):
    linked(box)
    assert cli(box, "enable", "--push", "origin").returncode == 0
    box.git("push", "origin", what)
    assert box.tip() in box.git("ls-remote", "origin", BRANCH)


async def test_a_fresh_clone_fetches_explains_and_resumes(box, origin, tk):
    approvals = [{"tool": "write", "args": {"n": 1}, "verdict": "approve", "by": "ana", "rev": 2}]
    messages = turn("Write a.py\x1b[2J")
    given = part("s", messages, lines={"a.py": {"agent": 3, "changed": 4}}, approvals=approvals)
    linked(box, given, files={"a.py": "1\n2\n3\n4\n"})
    box.commit("Later", {"b.py": ""})
    box.git("push", "origin", "main")
    push(box, origin)
    other = clone(box, origin)

    advice = cli(other, "explain", "HEAD~").stderr
    other.git(*shlex.split(advice.partition("run: git ")[2].splitlines()[0]))
    shown = cli(other, "explain", "a.py:2").stdout
    for said in r"a.py\x1b[2J", 'write {"path": "a.py"} ok', "approve by ana", "70 in", "(75%)":
        assert said in shown
    loaded = json.loads(cli(other, "resume", "HEAD~", "--json").stdout)
    assert await tk.session(loaded["session"]).view() == messages
    assert not other.repo.home.exists()
    assert exists(other.repo, *other.ids("HEAD~"))


def test_a_changed_transcript_is_not_resumed_and_several_need_a_choice(box):
    checkpoint = linked(box, part("s"), part("t"))
    forged = {f"{checkpoint[:2]}/{checkpoint[2:]}/1/full.jsonl": part("t", turn("No")).transcript}
    branch.commit(box.repo, branch.layout_of(box.repo), [box.tip()], "Forge", forged)
    assert "--from" in cli(box, "resume", "HEAD").stderr
    assert lookup.session_of(box.repo, "HEAD", "s").transcript == part().transcript
    with pytest.raises(GitError, match="content hash"):
        lookup.session_of(box.repo, "HEAD", "t")


def test_another_programs_checkpoint_is_explained_as_far_as_it_goes(box):
    box.commit("Fix\n\nEntire-Checkpoint: 0123456789ab", {"a.py": "1\n"})
    said = {"session_id": "e", "agent": "Other", "files_touched": ["a.py"], "token_usage": None}
    files = {
        "01/23456789ab/metadata.json": b'{"sessions": [{}]}',
        "01/23456789ab/0/metadata.json": json.dumps(said).encode(),
        "01/23456789ab/0/full.jsonl": b"not even JSON",
        "01/23456789ab/0/prompt.txt": b"One\n\n---\n\nTwo",
    }
    branch.commit(box.repo, branch.LAYOUTS["entire"], [], "Theirs", files)
    found = explain(box.repo, "HEAD")
    assert [(s.prompts, s.files, s.steps) for s in found.sessions] == [
        (["One", "Two"], ["a.py"], [])
    ]
    assert "Another program" in found.warnings[0]


def test_a_prompt_with_a_rule_in_it_is_one_prompt(box):
    prompt = "Write this:\n\n---\n\ntitle: A"
    linked(box, part(messages=turn(prompt) + turn("And b")))
    assert explain(box.repo, "HEAD").sessions[0].prompts == [prompt, "And b"]


async def test_a_session_with_a_secret_in_its_signed_thinking_goes_on(box, tk, serve):
    thoughts = Say("Hi.", thinking="A greeting."), Say("Yes.", thinking="So DB_PASSWORD=hunter22")
    async with Provider(*thoughts, "Again.") as provider:
        await serve(Agent("a", model=provider.model("anthropic")))
        for text in "Hello", "Do you know it?":
            await finished(await tk.session("old").send(text))
        linked(box, part(messages=await tk.session("old").messages()))
        with chdir(box.root):
            assert (await Command("git", "resume", "HEAD", "--session", "new")).status == 0
        await finished(await tk.session("new").send("Go on"))
    sent = json.dumps(provider.requests[-1])
    assert (provider.refusals, "A greeting." in sent, "Yes." in sent) == ([], True, True)
