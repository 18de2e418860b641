"""`help`, suggestions and Tab completion."""

import os
import shlex
import subprocess
import sys

import pytest

from tests.cli.driving import Command
from turnkeep.cli.parser import parse


@pytest.mark.parametrize("name", ["", "send", "git", "git rewind"])
async def test_help_prints_what_the_option_does(capsys, name):
    with pytest.raises(SystemExit):
        parse([*name.split(), "--help"])
    helped = await Command("help", *name.split())
    assert (helped.status, helped.out) == (0, capsys.readouterr().out)


async def test_help_for_a_mistyped_command_is_wrong_use():
    helped = await Command("help", "sned")
    assert (helped.status, helped.out) == (2, "")
    assert "Did you mean send?" in helped.err


@pytest.mark.parametrize(
    ("words", "meant"),
    [
        ("session", "sessions"),
        ("gti explain", "git"),
        ("explain", "git explain"),
        ("logs", "tail"),
        ("PS", "ps"),
        ("ps --jsno", "--json"),
        ("ps --stat=failed", "--status"),
        ("--verison", "--version"),
        ("git zzzzz", None),
    ],
)
def test_a_mistake_gets_a_suggestion(capsys, words, meant):
    with pytest.raises(SystemExit) as ending:
        parse(words.split())
    assert ending.value.code == 2
    said = capsys.readouterr().err
    assert f"Did you mean {meant}?" in said if meant else "Did you mean" not in said


async def test_bash_completes_commands_options_choices_and_paths(tmp_path):
    (tmp_path / "shop.py").touch()
    (program := tmp_path / "turnkeep").write_text(
        f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m turnkeep "$@"\n'
    )
    program.chmod(0o700)
    expected = {
        "sess": "sessions",
        "help git rew": "rewind",
        "--app a show s --fu": "--full",
        "ps --status wai": "waiting",
        "import f --format l": "langchain",
        "dev sho": "shop.py",
        "send sho": "",
    }
    script = (await Command("completion", "bash")).out
    for typed in expected:
        script += (
            f"COMP_LINE='turnkeep {typed}'; COMP_POINT=${{#COMP_LINE}}\n"
            "_python_argcomplete ./turnkeep; echo ${COMPREPLY[*]}\n"
        )
    env = {**os.environ, "BASH_ENV": ""}
    said = subprocess.check_output(["bash", "-c", script], cwd=tmp_path, env=env, text=True)
    assert said.splitlines() == list(expected.values())
    assert not (tmp_path / ".turnkeep").exists()
