"""What holds after any sequence of an agent's edits and a person's git commands.

Each line is unique and names its writer. To try more sequences: GIT_SEQUENCES=200 pytest ...
"""

import itertools
import os
import random
from contextlib import suppress

import pytest

from tests.git.repos import Coder, Direct, Sandbox
from turnkeep.core.errors import TurnkeepError
from turnkeep.git.checkpoints import branch, links
from turnkeep.git.doctor import doctor
from turnkeep.git.status import status
from turnkeep.git.workspace import rewinder

pytestmark = pytest.mark.seam

STEPS = [
    *["agent_edits", "person_edits", "commit"] * 4,
    *["stash", "pop", "switch", "discard", "reset", "move", "rewind", "undo"],
    *["commit_some_lines", "commit_in_a_call", "amend", "reuse_a_message", "look"],
]


class Story:
    def __init__(self, box, seed):
        self.box, self.chance, self.numbers = box, random.Random(seed), itertools.count()
        self.coder = Coder(box)
        self.agents = set()  # "+line" for each that it added, and "-line" for each that it deleted
        self.deletions = {}  # by deleted line: the rest of its file, as added lines
        self.log = []

    def files(self):
        found = (path for path in self.box.root.iterdir() if path.is_file())
        return {path.name: path.read_text() for path in sorted(found)}

    def edit(self, who):
        files = self.files()
        name = self.chance.choice([*files, f"new{next(self.numbers)}"])
        lines = files.get(name, "").splitlines(keepends=True)
        if who == "agent" and len(lines) > 2 and self.chance.random() < 0.2:
            change = "-" + lines.pop(self.chance.randrange(len(lines)))
            self.deletions[change[1:].strip()] = {f"+{each.strip()}" for each in lines}
        else:
            change = f"+{who}_{next(self.numbers)} = 1\n"
            lines.insert(self.chance.randint(0, len(lines)), change[1:])
        self.box.write({name: "".join(lines)})
        self.log.append(f"  {name}: {change.strip()}")
        if who == "agent":
            self.agents.add(change.strip())

    def agent_edits(self):
        self.coder.begin()
        with self.coder.call():
            self.edit("agent")
        self.coder.tracker.end_turn()

    def person_edits(self):
        self.edit("person")

    def git(self, *args):
        """Git may refuse. A conflict is settled by dropping the changes."""
        self.log.append(f"  git {' '.join(args)}")
        if self.box.run(*args).returncode and self.box.git("ls-files", "--unmerged"):
            self.git("reset", "--hard")

    def stash(self):
        self.git("stash", "--include-untracked")

    def pop(self):
        self.git("stash", "pop")

    def switch(self):
        self.git(
            "switch", "other" if self.box.git("branch", "--show-current") == "main" else "main"
        )

    def discard(self):
        self.git("restore", "--staged", "--worktree", ".")

    def reset(self):
        self.git("reset", self.chance.choice(["--soft", "--mixed", "--hard"]), "HEAD~")

    def move(self):
        name, to = self.chance.choice([*self.files()]), f"moved{next(self.numbers)}"
        self.log.append(f"  {name} to {to}")
        (self.box.root / name).rename(self.box.root / to)

    def make_commit(self, *options, message="Commit", source="message", in_a_call=False):
        before = self.files()
        ids = self.box.commit(message, options=options, source=source)
        assert self.files() == before
        shown = self.box.git("show", "--format=", "--no-renames", "HEAD").splitlines()
        self.log.append(f"  {ids} {[row for row in shown if row[0] in '+-']}")
        assert all(branch.exists(self.box.repo, each) for each in ids)
        if in_a_call:
            assert ids
            self.agents.update(row for row in shown if row[0] in "+-")
        elif ids and not options:  # An amend keeps its id.
            assert self.agents.intersection(shown) or self.moves_a_deletion(shown)

    def moves_a_deletion(self, shown):
        return "--- /dev/null" in shown and any(
            rest.intersection(shown) and f"+{gone}" not in shown
            for gone, rest in self.deletions.items()
        )

    def commit(self):
        self.git("add", self.chance.choice([".", ".", *self.files()]))
        self.make_commit()

    def commit_some_lines(self):
        files = self.files()
        name, left_out = self.chance.choice([*files]), self.chance.choice(["agent", "person"])
        old = self.box.run("show", f"HEAD:{name}").stdout
        lines = files[name].splitlines(keepends=True)
        self.box.write(
            {name: "".join(each for each in lines if each in old or left_out not in each)}
        )
        self.git("add", name)
        self.box.write({name: files[name]})
        self.make_commit()

    def commit_in_a_call(self):
        self.coder.begin()
        with self.coder.call():
            self.edit("agent")
            self.git("add", ".")
            self.make_commit(in_a_call=True)
        self.coder.tracker.end_turn()

    def amend(self):
        self.git("add", ".")
        self.make_commit("--amend")

    def reuse_a_message(self):
        self.git("add", ".")
        self.make_commit(message=self.box.git("log", "-1", "--format=%B"), source="commit")

    def look(self):
        before = self.files(), self.box.git("ls-files", "--stage")
        status(self.box.repo)
        doctor(self.box.repo)
        assert (self.files(), self.box.git("ls-files", "--stage")) == before

    def rewind(self):
        for history in rewinder.histories(self.box.repo):
            point = self.chance.choice(history.points[-4:])
            self.replace_files(rewinder.preview, history, point)

    def undo(self):
        self.replace_files(rewinder.preview_undo, self.box.repo)

    def replace_files(self, preview, *args):
        before, save = self.files(), None
        with suppress(TurnkeepError):
            save = rewinder.apply(preview(*args))
        after = self.files()
        for name, text in before.items():
            if after.get(name) != text:
                self.log.append(f"  {name} becomes {after.get(name)!r}")
                assert self.box.run("show", f"{save.ref}:{name}").stdout == text


SEEDS = range(int(os.environ.get("GIT_SEQUENCES", "2")))


@pytest.mark.parametrize("seed", SEEDS)
def test_no_byte_is_lost_and_each_link_is_right(tmp_path, seed):
    start = {name: "".join(f"{name}_{n} = 1\n" for n in range(6)) for name in "ab"}
    Sandbox.init(tmp_path).commit("Start", start)
    box = Direct(tmp_path)
    box.git("branch", "other")
    story = Story(box, seed)
    for step in story.chance.sample(STEPS * 2, 2 * len(STEPS)):
        story.log.append(step)
        try:
            getattr(story, step)()
        except AssertionError as error:
            error.add_note("\n".join(story.log))
            raise
    assert all(branch.exists(box.repo, each) for each in links.ids_named_by(box.repo, ["--reflog"]))
