"""`turnkeep git forget`: removes a checkpoint from this clone, and says where else it may be."""

import shlex
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from turnkeep.cli.exits import Exit
from turnkeep.cli.render.escaping import name
from turnkeep.cli.terminal import Terminal
from turnkeep.git.checkpoints import branch
from turnkeep.git.forget import Traces, forget, traces_of
from turnkeep.git.repo import Repo


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("checkpoint", metavar="CHECKPOINT", help="the id in a commit's trailer")
    parser.add_argument("--yes", action="store_true", help="do not ask first")


async def run(args: Namespace, terminal: Terminal) -> Exit:
    repo = Repo.find()
    traces = traces_of(repo, args.checkpoint)
    advice = list(_beyond_reach(repo, traces))
    if not args.yes:
        sessions = ", ".join(name(session) for _, session in traces.sessions) or "none stored here"
        terminal.say(f"Checkpoint {traces.checkpoint} (sessions: {sessions})")
        for ref in traces.refs:
            terminal.say(f"  rewrite  {name(ref)}")
        if not (terminal.interactive and await terminal.confirm("Forget it for good?")):
            terminal.note("Nothing was changed. To go ahead without a question, add --yes.")
            return Exit.FAILED
    forget(repo, traces.checkpoint)
    terminal.say(f"Forgot checkpoint {traces.checkpoint} in this clone.")
    terminal.say("If it held a secret, revoke the secret. This command cannot recall:")
    for what, commands in advice:
        terminal.say("", what, *(f"    {name(shlex.join(words))}" for words in commands))
    return Exit.DONE


def _beyond_reach(repo: Repo, traces: Traces) -> Iterator[tuple[str, list[list[str]]]]:
    again = ["turnkeep", "git", "forget"]
    if traces.others:
        yield (
            "Other checkpoints of its sessions. Each holds the whole session up to its commit.",
            [[*again, other] for other in traces.others],
        )
    yield (
        "Other clones, which can also push it again. Run this in each:",
        [[*again, traces.checkpoint]],
    )
    remote = repo.maybe("config", "--get", "turnkeep.remote") or "REMOTE"
    push = ["git", "push", remote]
    yield (
        (
            "Remotes that it was pushed to. With pushing enabled, these take in the others' "
            "checkpoints, delete the remote's branch, and send it again without this one. "
            "A host may keep old objects until you ask it to purge them."
        ),
        [["git", "fetch", remote], push, [*push, "--delete", branch.layout_of(repo).branch], push],
    )
    yield (
        (
            "The sessions in Redis, and their unredacted copies here. If one goes on, its next "
            "checkpoint holds the same text. Once you no longer need them:"
        ),
        [["turnkeep", "--app", app, "delete", "--", session] for app, session in traces.sessions]
        + [["rm", "-r", str(folder)] for folder in traces.copies],
    )
    yield (
        "The commit's trailer, which is only the id. To drop it, reword the commit. Find it with:",
        [["git", "log", "--all", f"--grep={traces.checkpoint}"]],
    )
    yield (
        (
            "Git's unreachable objects, until it prunes them. If you ever checked out, tagged or "
            "copied the branch, those refs and reflogs keep them: delete those first. Then, while "
            "nothing else writes here:"
        ),
        [["git", "gc", "--prune=now"]],
    )
