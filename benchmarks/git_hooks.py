"""The time that the hooks add to a commit, in a repository of 20,000 files.

Each round makes three commits of one changed file: with hooks off, with no session, and linked.
Run: python benchmarks/git_hooks.py [ROUNDS]
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from turnkeep.git.checkpoints import branch, links
from turnkeep.git.hooks.installer import enable
from turnkeep.git.repo import Repo
from turnkeep.git.workspace.tracker import Tracker

FILES = 20_000


def build(folder: str) -> Repo:
    subprocess.run(["git", "init", "-q", "-b", "main", folder], check=True)
    repo = Repo.find(folder)
    for name, value in {"user.name": "B", "user.email": "b@example.com", "gc.auto": "0"}.items():
        repo.run("config", name, value)
    stream = ["commit refs/heads/main\ncommitter B <b@example.com> 0 +0000\ndata 0\n"]
    stream += [f"M 644 inline d{n % 200}/f{n}.py\ndata <<E\nx = {n}\nE\n" for n in range(FILES)]
    repo.run("fast-import", "--quiet", data="".join(stream).encode())
    repo.run("reset", "-q", "--hard")
    enable(repo)
    return repo


def commit(repo: Repo, path: Path, *settings: str) -> float:
    repo.run("add", str(path))
    started = time.perf_counter()
    repo.run(*settings, "commit", "-qm", "Change it")
    return 1000 * (time.perf_counter() - started)


def main(rounds: int) -> None:
    os.environ.update(GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1")
    plain: list[float] = []
    added: dict[str, list[float]] = {"no session": [], "linked": []}
    with tempfile.TemporaryDirectory() as folder:
        # An installed package has its bytecode, which a checkout may lack.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = f"{folder}/bytecode"
        subprocess.run([sys.executable, "-m", "turnkeep.git.hook", "none"], cwd=folder, check=True)
        repo = build(f"{folder}/repo")
        tracker, path = Tracker(repo, "app", "session"), repo.root / "d0/f0.py"
        for n in range(rounds):
            path.write_text(f"plain = {n}\n")
            plain.append(commit(repo, path, "-c", f"core.hooksPath={os.devnull}"))
            path.write_text(f"by_hand = {n}\n")
            added["no session"].append(commit(repo, path) - plain[-1])
            tracker.begin_turn(f"turn-{n}")
            text = f"Change the value in file {n}, and run the tests. " * 20
            tracker.extend([{"body": {"kind": "user", "text": text}}] * 10)
            with tracker.call(f"call-{n}", "checkpoint"):
                path.write_text(f"agent = {n}\n")
            tracker.end_turn()
            added["linked"].append(commit(repo, path) - plain[-1])
            if not any(branch.exists(repo, each) for each in links.of_commit(repo, "HEAD")):
                sys.exit("The commit was not linked.")
    print(f"{rounds} rounds, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    print(f"plain commit: median {statistics.median(plain):.0f} ms")
    for name, times in added.items():
        median, worst = statistics.median(times), max(times)
        print(f"{name}: adds {median:.0f} ms (worst {worst:.0f})")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 15)
