import re
import shlex
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from turnkeep import TurnkeepError
from turnkeep.cli.app_loader import load_app
from turnkeep.cli.parser import parse
from turnkeep.cli.registry import by_name

MANUAL = (Path(__file__).parents[2] / "docs" / "cli.md").read_text()
APP = "from turnkeep import Agent, App\ndef make(name): return App(Agent(name, model='test'))\n"


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ("", 2, "usage:"),
        ("inbx", 2, "Did you mean inbox?"),
        ("git", 2, "git explain"),
        ("git --help", 0, "git explain"),
        ("git explian", 2, "Did you mean git explain?"),
        ("send", 2, "SESSION"),
        ("send s --break refund:cents", 2, "in quotes"),
        ("send s --break refund:cents=>5", 2, "not a breakpoint"),
        ("ps --label team", 2, "team=eu"),
        ("ps --label a=1 --label a=2", 2, "two values"),
        ("fork s", 2, "--to"),
        ("send s hi --timeout nan", 2, "seconds above zero"),
        ("send s hi --at 2099-01-31T09:00", 2, "with an offset"),
        ("send s hi --delay 1w", 2, "like 30d"),
        ("approve a --args null", 2, "not an object"),
        ("approve a --args '{\"n\": NaN}'", 2, "not JSON"),
        ("ps --limit 0", 2, "above zero"),
        ("ps \x1b[2J", 2, r"\x1b[2J"),
        ("--version", 0, version("turnkeep")),
        *((f"{name} --help", 0, f"usage: turnkeep {name}") for name in by_name()),
    ],
)
def test_help_and_wrong_use_need_no_server(capsys, words, status, said):
    with pytest.raises(SystemExit) as ending:
        parse(shlex.split(words))
    assert ending.value.code == status
    assert said in capsys.readouterr()[bool(status)]


def test_the_manual_names_every_command_and_its_examples_parse():
    assert not [name for name in by_name() if f"`{name}" not in MANUAL]
    examples = re.findall(r"^turnkeep ([^|\n]+)", MANUAL, re.MULTILINE)
    assert examples
    for example in examples:
        assert parse(shlex.split(example, comments=True)).command


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield tmp_path
    for name in [name for name in sys.modules if name.startswith("my_shop")]:
        del sys.modules[name]


@pytest.mark.parametrize(
    ("spec", "agent"),
    [("my_shop/main.py", "one"), ("my_shop.main", "one"), ("my_shop/main.py:other", "two")],
)
def test_an_app_loads_from_inside_a_package(folder, spec, agent):
    (folder / "my_shop").mkdir()
    (folder / "my_shop/__init__.py").write_text(APP)
    (folder / "my_shop/main.py").write_text(
        "from . import make\nother, app = map(make, ['two', 'one'])"
    )
    assert load_app(spec).first.name == agent


@pytest.mark.parametrize(
    ("source", "spec", "said"),
    [
        ("", "absent.py", "no file or module 'absent.py'"),
        ("", "absent.module", "no file or module"),
        ("", "my_shop.py", "holds no App"),
        ("import absent", "my_shop", "my_shop.py:3: ModuleNotFoundError"),
        ("def", "my_shop.py", "my_shop.py:3: SyntaxError"),
        ("App()", "my_shop.py", "my_shop.py:3: An App takes"),
        ("raise SystemExit(0)", "my_shop.py", "my_shop.py:3: SystemExit"),
        ("a, b = make('a'), make('b')", "my_shop.py", "my_shop.py:a, my_shop.py:b"),
        ("a = make('a')", "my_shop.py:b", "no App called 'b'"),
    ],
)
def test_a_bad_app_gets_an_error_that_names_the_cause(folder, source, spec, said):
    (folder / "my_shop.py").write_text(APP + source)
    with pytest.raises(TurnkeepError, match=re.escape(said)):
        load_app(spec)
