import json
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from turnkeep import Settings
from turnkeep.testing import Rig

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_the_quickstart_pays_once_after_the_approval(env):
    out = subprocess.check_output([sys.executable, EXAMPLES / "quickstart.py"], text=True)
    assert [line.split()[0] for line in out.splitlines()] == ["Approving", "Paying", "I"]
    assert out.endswith("I have refunded $42.00.\n")


def test_the_quickstart_takes_its_model_from_the_environment(env, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.setenv("TURNKEEP_MODEL", "openai:gpt-6.1-sol")
    command = [sys.executable, EXAMPLES / "quickstart.py"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert "OPENAI_API_KEY" in done.stderr


@pytest.fixture
async def support(tk, serve):
    await serve(runpy.run_path(str(EXAMPLES / "support.py"))["app"])

    async def say(text):
        return await (await tk.session("cust-42").send(text)).wait()

    return say


async def test_support_answers_whatever_is_said(support):
    assert "scripted" in (await support("Bonjour ☕")).output
    assert (await support("What is order b2?")).output == "Order B2 is a lamp, at $89.00."
    assert "There is no order Z9" in (await support("Refund Z9")).output


async def test_support_refunds_only_with_a_persons_approval(tk, support):
    assert "Which order" in (await support("I want a refund")).output
    (ask,) = (await support("a1")).asks
    assert (ask.tool, ask.args) == ("refund", {"order": "A1", "cents": 4200})
    await tk.inbox.deny(ask.id, by="ana", reason="Too late.")
    assert "Too late." in (await tk.turn(ask.turn).result()).output

    (ask,) = (await support("Then refund C3, please")).asks
    await tk.inbox.approve(ask.id, by="ana")
    assert "Refunded $6.50 for order C3" in (await tk.turn(ask.turn).result()).output


def test_the_commands_in_the_transcripts_page_give_the_recording_back(env):
    page = (EXAMPLES.parent / "docs" / "transcripts.md").read_text()
    for command in page.split("## Replay")[1].split("```sh\n")[1].split("```")[0].splitlines():
        words = [sys.executable, "-m", *shlex.split(command)]
        out = subprocess.check_output(words, cwd=EXAMPLES.parent)
    assert json.loads(out) == json.loads((EXAMPLES / "recording.json").read_text())[1:]


def test_the_fan_out_example_sums_up_three_agents(env):
    out = subprocess.check_output([sys.executable, EXAMPLES / "fan_out.py"], text=True)
    assert (out.count("looks fine"), out.splitlines()[-1]) == (3, "4 turns")


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("research", "Report\nA note on the cost.\nA note on the output.\nA note on storage.\n"),
        ("writer_and_critic", "Good tea.\n"),
        ("payment", "\nPaid.\n"),
    ],
    ids=["research", "writer_and_critic", "payment"],
)
async def test_a_flow_example_runs_with_no_key(env, capsys, name, ending):
    await runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"]()
    assert capsys.readouterr().out.endswith(ending)


def test_the_payment_example_tells_a_wrong_code_from_a_silent_bank(env, capsys):
    with Rig(runpy.run_path(str(EXAMPLES / "payment.py"))["app"], Settings.from_env()) as rig:
        wrong = rig.send(args={"order": "A1", "cents": 1})
        rig.answer(wrong, "000000")
        assert rig.result(wrong).output == "Not charged. The code is wrong."
        silent = rig.send(args={"order": "B2", "cents": 2})
        rig.answer(silent, "314159")
        rig.skip_sleep(silent)
        assert rig.result(silent).output.startswith("The bank has not called back.")
    assert re.findall(r"Charging .* for (\w+)", capsys.readouterr().out) == ["B2"]
