"""Workspaces through the real engine, with real hooks."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.driving import Command
from tests.git.parts import linked
from tests.support.processes import Ledger, WorkerProcess
from tests.support.waiting import eventually, finished, next_ask, results_of
from turnkeep import Agent, App, InvalidInput, Settings, Workspace, tool
from turnkeep.git.state import SessionFiles
from turnkeep.testing import ScriptedModel, call


def coder(root, *script, name="coder", effect="once", **options):
    @tool(effect=effect)
    def shell(command: str) -> str:
        """Run it."""
        subprocess.run(["sh", "-c", command], cwd=root, check=True)
        return "ran"

    @tool(approval=True)
    def deploy() -> str:
        """Ship it."""
        return "shipped"

    model = ScriptedModel(*script, "All done.")
    return Agent(name, model=model, tools=[shell, deploy], workspace=Workspace(root), **options)


def sh(command):
    return call("shell", command=command)


def state_of(box):
    (files,) = SessionFiles.all(box.repo)
    return files.read()


def transcript(box, checkpoint):
    return [json.loads(line) for line in box.stored(checkpoint, "0/full.jsonl").splitlines()]


async def python(box, *args, stdin=""):
    return await asyncio.to_thread(
        subprocess.run,
        [sys.executable, *args],
        cwd=box.root,
        input=stdin,
        capture_output=True,
        text=True,
        timeout=90,
    )


@pytest.mark.parametrize("effect", ["once", "idempotent"])
async def test_a_commit_right_after_a_turn_holds_its_whole_transcript(box, tk, serve, effect):
    box.enable()
    await serve(coder(box.root, sh("echo 1 > a.py"), effect=effect))
    await finished(await tk.session("s").send("Write a.py"))
    assert state_of(box).phase == "idle"
    (checkpoint,) = box.commit("Add a", add=["a.py"])
    assert box.metadata(checkpoint)["files_touched"] == ["a.py"]
    stored = [entry["body"] for entry in transcript(box, checkpoint)]
    assert [body["kind"] for body in stored][1:] == ["model", "tool", "model"]
    assert "All done." in json.dumps(stored[-1])


async def test_a_commit_made_inside_a_call_is_linked_and_then_completed(box, tk, serve):
    box.enable()
    await serve(coder(box.root, sh("echo 1 > b.py && git add b.py && git commit -qm B")))
    await finished(await tk.session("s").send("Commit b.py"))
    (checkpoint,) = box.ids()
    assert "All done." in json.dumps(transcript(box, checkpoint)[-1])
    assert state_of(box).pending == {}


async def test_a_turn_that_waits_on_approval_links_only_its_own_files(box, tk, serve):
    box.enable()
    await serve(
        coder(box.root, sh("echo 1 > a.py"), call("deploy"), sh("git add .; git commit -qmA"))
    )
    turn = await tk.session("s").send("Ship")
    ask = await next_ask(turn)
    assert state_of(box).phase == "active"
    assert box.commit("Unrelated", {"other": "x"}) == []
    await tk.inbox.approve(ask.id, by="ana")
    await finished(turn)
    assert [(a["tool"], a["by"], a["rev"]) for a in state_of(box).approvals] == [
        ("deploy", "ana", 4)
    ]
    assert "ana" in box.stored(box.ids()[0], "0/metadata.json")


async def test_an_approval_is_recorded_before_its_call_runs(box, tk, serve):
    @tool(approval=True)
    def look() -> str:
        """Say who approved."""
        return " ".join(each["by"] for each in state_of(box).approvals)

    model = ScriptedModel(call("look"), "Done.")
    await serve(Agent("coder", model=model, tools=[look], workspace=Workspace(box.root)))
    turn = await tk.session("s").send("Look")
    await tk.inbox.approve((await next_ask(turn)).id, by="ana")
    await finished(turn)
    assert await results_of(tk.session("s")) == ["ana"]


def stuck(ledger):
    root = ledger.folder / "my repo"

    @tool
    async def edit() -> None:
        """Write, then hang."""
        (root / "a.py").write_text("the agent's\n")
        await ledger.passing("written")

    model = ScriptedModel(call("edit"), "Done.")
    return App(Agent("coder", model=model, tools=[edit], workspace=Workspace(root)))


async def test_a_killed_worker_links_no_strangers_commit_but_its_own_work(box, tk, serve, tmp_path):
    box.enable()
    ledger = Ledger(tmp_path)
    ledger.hold("written")
    worker = WorkerProcess(stuck, ledger, Settings.from_env())
    try:
        await eventually(lambda: worker.passed("serving"))
        await tk.session("s").send("Edit")
        await eventually(lambda: worker.passed("written"))
        assert SessionFiles.all(box.repo)[0].is_executing()
    finally:
        worker.kill()
    assert state_of(box).phase == "active"
    assert box.commit("Unrelated", {"other": "x"}) == []
    await serve(stuck(ledger), sweep_every=0.1)
    await eventually(lambda: "a.py" in state_of(box).pending)
    assert len(box.commit("Keep it", add=["a.py"])) == 1


async def test_the_sweep_corrects_terminated_and_deleted_sessions(box, tk, serve, temporal):
    await serve(coder(box.root, sh("echo 1 > a.py"), call("deploy")), sweep_every=0.1)
    turn = await tk.session("s").send("Ship")
    await next_ask(turn)
    await temporal.get_workflow_handle(turn.id).terminate()
    await eventually(lambda: state_of(box).phase == "idle")
    assert box.git("for-each-ref", "refs/turnkeep/snapshots")
    await tk.session("s").delete()
    await eventually(lambda: state_of(box).phase == "ended")
    assert not box.git("for-each-ref", "refs/turnkeep/snapshots")
    assert list(state_of(box).pending) == ["a.py"]


async def test_handoffs_and_sub_agents_are_tracked_and_end_idle(box, tk, serve):
    helper = coder(box.root, sh("echo 1 > child"), name="helper")
    closer = Agent("closer", model=ScriptedModel("Bye."))
    script = sh("echo 1 > parent"), call("delegate_to_helper", task="Go"), call("handoff_to_closer")
    main = coder(box.root, *script, subagents=[helper], handoffs=[closer])
    await serve(Agent("triage", model=ScriptedModel(call("handoff_to_coder")), handoffs=[main]))
    await finished(await tk.session("s").send("Go"))
    states = sorted((f.read() for f in SessionFiles.all(box.repo)), key=lambda s: s.session_id)
    assert [(s.phase, *s.pending) for s in states] == [("idle", "parent"), ("idle", "child")]
    copy = SessionFiles.of(box.repo, states[0].app, "s").transcript.read_text().splitlines()
    assert [json.loads(line) for line in copy] == await tk.session("s").export("turnkeep")


@pytest.mark.parametrize(
    "command", ["rm -rf .git", "for f in .git/turnkeep/*/*/state.json; do echo > $f; done"]
)
async def test_a_tracking_fault_warns_and_loses_no_result(box, tk, serve, caplog, command):
    await serve(coder(box.root, sh(f"echo 1 > a; {command}"), sh("true")))
    await finished(await tk.session("s").send("Go"))
    assert await results_of(tk.session("s")) == ["ran", "ran"]
    assert "Commits may not be linked to session 's'" in caplog.text


async def test_a_workspace_outside_a_repository_stops_the_worker_from_starting(tmp_path, serve):
    with pytest.raises(InvalidInput, match="git init"):
        await serve(coder(tmp_path))


async def test_rewind_previews_forks_and_can_be_undone(box, tk, serve):
    await serve(coder(box.root, sh("echo 1 > a"), sh("echo 2 > a; echo 2 > b; rm README")))
    await finished(await tk.session("s").send("Go"))
    box.write({"persons": "mine"})

    def files():
        return {p.name: p.read_text() for p in box.root.iterdir() if p.is_file()}

    before, rewind = files(), ("-m", "turnkeep", "git", "rewind")
    assert "before shell, which changed 3 files" in (await python(box, *rewind)).stdout
    unconfirmed = await python(box, *rewind, "1")
    assert (unconfirmed.returncode, files()) == (1, before)
    assert "delete   b" in unconfirmed.stdout
    done = await python(box, *rewind, "1", "--to", "again", "--yes")
    assert files() == {"a": "1\n", "README": "hello\n", "persons": "mine"}, done.stderr
    whole = await tk.session("s").export("turnkeep")
    assert await tk.session("again").export("turnkeep") == whole[:4]
    assert "turnkeep git rewind --undo 1" in done.stderr
    await python(box, *rewind, "--undo", "--yes")
    assert files() == before
    await finished(await tk.session("again").send("Try another way"))


async def test_resume_changes_no_file_and_no_session_in_use(box, tk, serve, monkeypatch):
    linked(box)
    box.write({"a.py": "mine\n"})
    monkeypatch.chdir(box.root)
    await serve(coder(box.root))
    await finished(await tk.session("s").send("Hello"))
    before = await tk.session("s").export("turnkeep")
    assert (await Command("git", "resume", "HEAD", "--session", "s")).status != 0
    assert await tk.session("s").export("turnkeep") == before
    assert (await Command("git", "resume", "HEAD")).status == 0
    assert (box.root / "a.py").read_text() == "mine\n"


async def test_the_coding_agent_example_leaves_work_that_a_commit_links(box, env):
    box.enable()
    example = Path(__file__).parents[2] / "examples" / "coding_agent" / "agent.py"
    done = await python(box, str(example), stdin="y\ny\n")
    assert (done.returncode, done.stderr) == (0, "")
    (checkpoint,) = box.commit("Greet", add=["hello_turnkeep.sh"])
    assert "Hello\\n[exit 0]" in box.stored(checkpoint, "0/full.jsonl")
