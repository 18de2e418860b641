"""`turnkeep init`: writes a small app that runs as it stands, with its test."""

import os
import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from turnkeep.cli.exits import Exit
from turnkeep.cli.render.text import fields
from turnkeep.cli.terminal import Terminal
from turnkeep.core.errors import InvalidInput
from turnkeep.embedded.project import Project

_APP = '''\
from turnkeep import Agent, App, tool
from turnkeep.testing import ScriptedModel, call


@tool(approval=True, on_error="ask")
def refund(order: str, cents: int) -> str:
    """Refund an order."""
    return f"Refunded {cents} cents of order {order}."


# A script needs no API key. For a real model, set the key and give its name: "openai:NAME".
model = ScriptedModel(call("refund", order="A1", cents=1299), "That is settled.", per_turn=True)

app = App(Agent("support", model=model, instructions="Help with orders.", tools=[refund]))
'''

_TEST = """\
from app import app

from turnkeep.testing import call


def test_a_refund_waits_for_approval_and_outlives_its_worker(turnkeep_rig):
    rig = turnkeep_rig(app, models={"support": [call("refund", order="B2", cents=500), "Done."]})
    turn = rig.send("Refund order B2")
    assert rig.ask(turn).args == {"order": "B2", "cents": 500}
    rig.crash()
    rig.restart()
    rig.approve(turn)
    assert rig.result(turn).output == "Done."
    assert [step.status for step in turn.steps() if step.tool] == ["ok"]
"""

_FILES = {"app.py": _APP, "test_app.py": _TEST}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folder", metavar="FOLDER", nargs="?", default=".", help="where to write (default: here)"
    )


async def run(args: Namespace, terminal: Terminal) -> Exit:
    folder = Path(args.folder)
    _write(folder)
    there = "" if folder == Path() else f"cd {shlex.quote(str(folder))} && "
    terminal.say(f"Wrote {' and '.join(_FILES)}. Next:")
    terminal.say(
        fields(
            ("Run it", f"{there}turnkeep dev app.py"),
            ("Talk to it", f"{there}turnkeep chat my-session"),
            ("Test it", f"{there}pip install pytest && pytest"),
        )
    )
    return Exit.DONE


def _write(folder: Path) -> None:
    if taken := [name for name in _FILES if os.path.lexists(folder / name)]:
        raise InvalidInput(
            f"{folder / taken[0]} exists, so nothing was written. "
            "Name a new folder: turnkeep init FOLDER"
        )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in _FILES.items():
            with (folder / name).open("x", encoding="utf-8") as file:
                file.write(text)
        # A new project has its own sessions, whatever store there is above it.
        if Project.around(folder.resolve()).folder != folder.resolve():
            Project.at(folder.resolve()).local.mkdir(mode=0o700)
    except OSError as error:
        raise InvalidInput(
            f"Cannot write in {folder}: {error.strerror}. Name another folder."
        ) from None
