"""A coding agent whose commits link to its session. Run it in a git repository:

turnkeep git enable
turnkeep dev path/to/agent.py        # a scripted stand-in for a model, with no API key
turnkeep chat code                   # in another terminal; say "help"
git add -A && git commit -m "Add a greeting" && turnkeep git explain

For a real model, set TURNKEEP_MODEL. To do one task with no chat:

TURNKEEP_MODEL=openai:gpt-6.1-sol python path/to/agent.py "Fix the failing test"
"""

import asyncio
import getpass
import os
import subprocess
import sys
import uuid
from pathlib import Path
from typing import Any

import stand_in

from turnkeep import Agent, App, Compaction, Context, Diff, Todos, ToolError, Workspace, tool

MODEL = os.environ.get("TURNKEEP_MODEL")
workspace = Workspace(".")


def inside(path: str) -> Path:
    place = (workspace.path / path).resolve()
    # Writing under .git would run code, through a hook, that nobody approved.
    if not place.is_relative_to(workspace.path) or ".git" in map(str.lower, place.parts):
        raise ToolError(f"{path} is outside the workspace.")
    return place


@tool(effect="read")
def read(path: str) -> str:
    """Read a file, or list a folder."""
    place = inside(path)
    if place.is_dir():
        return "\n".join(sorted(each.name for each in place.iterdir()))
    return place.read_text()


def write_preview(ctx: Context, args: dict[str, Any]) -> Diff:
    place = inside(args["path"])
    # Not `read_text`, which would hide a change of line endings.
    before = place.read_bytes().decode() if place.exists() else None
    return Diff(before, args["text"], name=args["path"])


@tool(effect="idempotent", approval=True, preview=write_preview)
def write(path: str, text: str) -> str:
    """Replace a file's whole text."""
    place = inside(path)
    place.parent.mkdir(parents=True, exist_ok=True)
    place.write_text(text)
    return f"Wrote {path}."


@tool(approval=True, preview=lambda ctx, args: f"Run in {workspace.path}: {args['command']}")
def shell(command: str) -> str:
    """Run a shell command in the workspace."""
    # It starts in the workspace but can leave it. The approval is what confines it.
    done = subprocess.run(
        ["sh", "-c", command],
        cwd=workspace.path,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        timeout=600,
        check=False,
    )
    output = f"{done.stdout[-20_000:]}[exit {done.returncode}]"
    if done.returncode:
        raise ToolError(output)
    return output


coder = Agent(
    "coder",
    model=MODEL or stand_in.coder,
    instructions="Read before you write, make small changes, and run the tests.",
    tools=[read, write, shell],
    workspace=workspace,
    compaction=Compaction(window=100_000, model=MODEL or stand_in.summariser),
    todos=Todos(model=MODEL or stand_in.todo_keeper),
)
app = App(coder)


async def main(task: str) -> None:
    async with app.dev() as tk:
        turn = await tk.session(f"code-{uuid.uuid4().hex[:8]}").send(task)
        while not (state := await turn.wait()).ended:
            for ask in state.asks:
                if ask.kind != "approval":
                    raise SystemExit("The turn needs a person. See: turnkeep inbox")
                for line in "\n".join(filter(None, [ask.detail, ask.preview])).split("\n"):
                    # The model wrote some of this, so it must not drive the terminal.
                    print(line if line.expandtabs().isprintable() else ascii(line))
                answer = await asyncio.to_thread(input, f"Allow this {ask.tool}? [y/N] ")
                decide = tk.inbox.approve if answer.strip().lower() == "y" else tk.inbox.deny
                await decide(ask.id, by=getpass.getuser())
        if state.error:
            raise SystemExit(state.error)
        print(state.output)


if __name__ == "__main__":
    asyncio.run(main(" ".join(sys.argv[1:]) or "Add a script that says hello."))
