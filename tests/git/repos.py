"""Temporary repositories, driven as a person would drive them."""

import json
import os
import subprocess
from pathlib import Path
from unittest import mock

from turnkeep.git.repo import Repo

BRANCH = "turnkeep/checkpoints/v1"


def isolate(monkeypatch, folder):
    """Git reads none of this machine's settings, and finds no repository above `folder`'s parent."""
    for name in list(os.environ):
        if name.startswith("GIT_"):
            monkeypatch.delenv(name)
    config = folder / "gitconfig"
    config.write_text(
        "[user]\nname = Tester\nemail = tester@example.com\n"
        "[init]\ndefaultBranch = main\n[gc]\nauto = 0\n[maintenance]\nauto = false\n"
    )
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(folder.parent))
    monkeypatch.setenv("GIT_EDITOR", "true")
    # Each hook starts Python, and should not compile the package again.
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)


class Sandbox:
    def __init__(self, root):
        self.root = Path(root)
        self.repo = Repo.find(root)

    @classmethod
    def init(cls, root):
        subprocess.run(["git", "init", "-q", str(root)], check=True)
        return cls(root)

    def enable(self, **options):
        from turnkeep.git.hooks.installer import enable

        enable(self.repo, **options)
        return self

    def run(self, *args, env=None):
        """The finished process, whatever its exit code."""
        return subprocess.run(
            ["git", *args],
            cwd=self.root,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
            timeout=60,
        )

    def git(self, *args, env=None):
        done = self.run(*args, env=env)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.rstrip("\n")

    def write(self, files):
        """None deletes the file."""
        for name, text in files.items():
            path = self.root / name
            if text is None:
                path.unlink()
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text)

    def commit(self, message, files=None, add=()):
        """Write and stage `files`, stage `add`, commit, and return the commit's checkpoint ids."""
        self.write(files or {})
        if paths := [*(files or {}), *add]:
            self.git("--literal-pathspecs", "add", "--", *paths)
        self.git("commit", "-qm", message)
        return self.ids()

    def ids(self, commit="HEAD", trailer="Turnkeep-Checkpoint"):
        return self.git(
            "log", "-1", f"--format=%(trailers:key={trailer},valueonly)", commit
        ).split()

    def stored(self, checkpoint, name, branch=BRANCH):
        return self.git("show", f"{branch}:{checkpoint[:2]}/{checkpoint[2:]}/{name}")

    def metadata(self, checkpoint, name="metadata.json", branch=BRANCH):
        return json.loads(self.stored(checkpoint, name, branch))

    def tip(self, branch=BRANCH):
        return self.repo.resolve(f"refs/heads/{branch}")


class Coder:
    """A session that edits a sandbox through the real tracker, with no server."""

    def __init__(self, box, session="s1"):
        from turnkeep.git.workspace.tracker import Tracker

        self.box = box
        self.tracker = Tracker(box.repo, "app", session)

    def say(self, text, kind="user"):
        self.tracker.extend([{"body": {"kind": kind, "text": text}}])

    def begin(self, prompt="Change it"):
        self.tracker.begin_turn("turn")
        self.say(prompt)

    def call(self):
        return self.tracker.call("call", "checkpoint")

    def turn(self, files, prompt="Change it"):
        self.begin(prompt)
        with self.call():
            self.box.write(files)
        self.tracker.end_turn()
        return self

    @property
    def pending(self):
        return sorted(self.tracker.files.read().pending)


class Direct(Sandbox):
    """Calls the hooks' functions around each commit, which is quicker than a Python for each."""

    def commit(self, message, files=None, add=(), options=(), source="message"):
        from turnkeep.git.hooks import linker
        from turnkeep.git.hooks.invocation import Invocation

        self.write(files or {})
        if paths := [*(files or {}), *add]:
            self.git("--literal-pathspecs", "add", "--", *paths)
        git, path = Invocation(os.getpid(), ("commit", *options)), self.repo.git_dir / "MESSAGE"
        path.write_text(f"{message}\n")
        with mock.patch.dict(os.environ, GIT_EDITOR=":"):
            linker.prepare_commit_msg(self.repo, git, path, source)
            self.git("commit", "-q", "--allow-empty", "-F", str(path), *options)
            if any(self.repo.home.glob("stamps/*")):
                linker.post_commit(self.repo, git)
        return self.ids()
