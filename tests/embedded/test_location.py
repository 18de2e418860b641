"""Where the default store is, and what git can do to it."""

import errno
import os
import pickle
import shutil
import subprocess
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import pytest

from tests.cli.driving import Command
from turnkeep import Settings, connect
from turnkeep.client import health
from turnkeep.embedded import located
from turnkeep.embedded.home import Home
from turnkeep.embedded.locks import Lock
from turnkeep.embedded.project import git_risk
from turnkeep.git.repo import Repo
from turnkeep.git.workspace import snapshots


@pytest.fixture(autouse=True)
def _alone(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("GIT_", "TURNKEEP_", "TEMPORAL_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CACHE_HOME", os.getenv("XDG_CACHE_HOME") or str(Path.home() / ".cache"))
    monkeypatch.setenv("HOME", str(tmp_path))


def git(folder, *words):
    who = "-c", "user.name=A", "-c", "user.email=a@example.com"
    return subprocess.check_output(["git", *who, *words], cwd=folder, text=True)


def made(folder, *files):
    folder.mkdir(parents=True, exist_ok=True)
    for name in files:
        (folder / name).write_text("mine")
    return folder


def repository(folder):
    git(made(folder, "code.py"), "init", "-q")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "First")
    return folder


@pytest.fixture
def repo(tmp_path):
    return repository(tmp_path / "my répo")


async def store(folder, settings=None):
    with chdir(folder):
        async with located((settings or Settings.from_env()).home) as path:
            Home(path).create()
            return path


async def fill(folder, text="sessions"):
    (await store(folder) / "data").write_text(text)


async def held(folder, settings=None):
    data = await store(folder, settings) / "data"
    return data.read_text() if data.exists() else None


def released(folder, text="sessions"):
    """A store as 0.1.0 makes it."""
    (home := Home(folder / ".turnkeep")).create()
    (home.path / "data").write_text(text)
    return home


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize("words", ["clean -fdx", "clean -ffdx", "clean -fdX", "stash --all"])
async def test_git_neither_shows_nor_removes_the_store(repo, words, old):
    if old:
        released(repo)
        assert await held(repo) == "sessions"
    else:
        await fill(repo)
    assert (repo / ".turnkeep/data").read_text() == "sessions"
    assert snapshots.take(Repo.find(repo)).tree == git(repo, "rev-parse", "HEAD^{tree}").strip()
    git(repo, "add", "-A")
    assert git(repo, "status", "--porcelain") == ""
    git(repo, *words.split())
    assert await held(repo) == "sessions"
    assert await held(repo, Settings(home=Path(".turnkeep"))) == "sessions"
    if "stash" in words:
        git(repo, "stash", "pop")


async def test_a_gitignore_that_lets_everything_in_does_not_get_the_link(repo):
    (repo / ".gitignore").write_text("!.*\n")
    await fill(repo)
    assert git(repo, "status", "--porcelain") == "?? .gitignore\n"
    assert await held(repo) == "sessions"


@pytest.mark.parametrize("inside_another", [False, True])
async def test_a_repository_made_later_protects_the_store(repo, tmp_path, inside_another):
    project = made((repo if inside_another else tmp_path) / "app", "pyproject.toml")
    await fill(project)
    git(project, "init", "-q")
    await store(project)
    git(project, "clean", "-ffdx")
    assert await held(project) == "sessions"


@pytest.mark.parametrize("lock", ["users.lock", "keeper.lock", "redis/redis-server.lock"])
async def test_a_store_in_use_moves_only_once_it_is_free(repo, lock):
    home = released(repo)
    home.redis.mkdir()
    with chdir(repo), Lock(home.path / lock) as user:
        user.try_acquire(shared=True)
        async with located(Settings().home) as path:
            assert path == home.path
            assert not path.is_symlink()
            assert "git clean" in git_risk(path)
            user.release()
    git(repo, "clean", "-ffdx")
    assert await held(repo) == "sessions"
    assert git_risk(await store(repo)) is None


@pytest.mark.parametrize("step", ["rename", "symlink_to"])
async def test_a_move_that_fails_loses_nothing(repo, monkeypatch, step):
    def fail(*_):
        raise OSError(errno.EXDEV, "another disk")

    released(repo)
    monkeypatch.setattr(Path, step, fail)
    assert await held(repo) == "sessions"


async def test_what_the_user_put_at_that_name_stays(repo, tmp_path):
    released(repo)
    git(repo, "add", "-f", ".turnkeep/data")
    assert await store(repo) == repo / ".turnkeep"
    assert not (repo / ".turnkeep").is_symlink()
    disk = released(tmp_path / "disk").path
    (made(repo / "app") / ".turnkeep").symlink_to(disk)
    assert await store(repo / "app") == disk


async def test_a_store_that_was_copied_without_its_gitignore_is_hidden_and_moved(repo):
    for name in ".turnkeep", "named":
        made(made(repo / name, "servers.json") / "redis", "data")
    assert (await store(repo)).is_relative_to(repo / ".git")
    await store(repo, Settings(home=Path("named")))
    assert git(repo, "status", "--porcelain") == ""


async def test_work_trees_share_a_store_unless_they_had_their_own(repo, tmp_path):
    for name in "new", "old":
        git(repo, "worktree", "add", "-q", f"../{name}")
    await fill(tmp_path / "new")
    released(tmp_path / "old", "its own")
    await store(tmp_path / "old")
    git(repo, "worktree", "remove", "../new")
    git(repo, "worktree", "move", "../old", str(made(tmp_path / "deeper") / "old"))
    assert await held(tmp_path / "deeper/old") == "its own"
    git(tmp_path / "deeper/old", "clean", "-ffdx")
    assert [await held(repo), await held(tmp_path / "deeper/old")] == ["sessions", "its own"]


@pytest.mark.parametrize("to", ["renamed", "deeper/down"])
async def test_projects_in_one_repository_keep_their_own_stores(repo, to, caplog):
    await fill(repo, "top")
    await fill(made(repo / "a", "pyproject.toml"), "a")
    assert "has another" in caplog.text
    (repo / "a").rename(made(repo / to))
    await store(repo / to)
    git(repo, "add", "-A")
    git(repo, "clean", "-ffdx")
    assert [await held(made(repo / to / "src")), await held(made(repo / "docs"))] == ["a", "top"]


async def test_a_moved_or_copied_repository_takes_its_store_along(repo, tmp_path, caplog):
    await fill(repo)
    copy = shutil.copytree(repo, tmp_path / "copy", symlinks=True)
    assert await held(copy) == "sessions"
    await fill(copy, "changed")
    assert await held(repo.rename(tmp_path / "moved")) == "sessions"
    shutil.rmtree(copy / ".git")
    assert await held(copy) is None
    assert "a store that is not there" in caplog.text


async def test_only_a_new_or_a_second_store_is_announced(repo, caplog):
    await fill(made(repo / "src/deep"))
    assert "an empty one starts" in caplog.text
    caplog.clear()
    assert [await held(repo), await held(repo / ".turnkeep")] == ["sessions"] * 2
    assert not caplog.text
    git(repo, "clean", "-fdx")
    released(repo, "restored")
    assert await held(repo) == "restored"
    assert "two stores" in caplog.text


async def test_outside_git_it_is_in_the_project_and_no_stray_store_is_taken(tmp_path):
    released(tmp_path, "in the home folder")
    plain = made(tmp_path / "code/plain")
    assert await store(plain) == plain / ".turnkeep"
    assert await store(made(plain / "src")) == plain / ".turnkeep"
    released(tmp_path / "code", "stray")
    released(made(tmp_path / "shared"), "stray").path.parent.chmod(0o1777)
    await Command("init", str(tmp_path / "code/new"))
    for project in (
        repository(tmp_path / "code/git"),
        made(tmp_path / "code/python", "pyproject.toml"),
        tmp_path / "code/new",
        tmp_path / "shared/any",
    ):
        assert await held(made(project / "src")) is None


async def test_a_named_home_is_used_as_it_is(repo, monkeypatch):
    await fill(repo)
    below = made(repo / "src")
    assert await held(below, pickle.loads(pickle.dumps(replace(Settings(), app="a"))))
    assert await store(below, Settings(home=Path(".turnkeep"))) == below / ".turnkeep"
    monkeypatch.setenv("TURNKEEP_HOME", ".turnkeep")
    assert await store(below) == below / ".turnkeep"
    assert not (below / ".turnkeep").is_symlink()


@pytest.mark.seam
async def test_running_servers_outlast_git_clean_and_doctor_says_where_they_are(repo):
    with chdir(repo):
        async with connect() as first:
            await first.session("kept").load([{"role": "user", "content": "Hello"}])
            git(repo, "clean", "-ffdx")
            with chdir(made(repo / "src")):
                async with connect() as second:
                    assert [each.id for each in await second.sessions.list()] == ["kept"]
                (found,) = [f for f in await health.check(Settings()) if f.check == "servers"]
    assert found.status == "ok"
    assert str(repo / ".git") in found.detail
    assert git(repo, "status", "--porcelain", "--ignored") == ""
