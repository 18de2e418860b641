import pytest

from tests.git.repos import Sandbox, isolate


@pytest.fixture(autouse=True)
def _isolated_git(tmp_path_factory, monkeypatch):
    isolate(monkeypatch, tmp_path_factory.mktemp("git"))


@pytest.fixture
def box(tmp_path):
    """A repository with one commit and no hooks. `box.enable()` installs turnkeep's."""
    made = Sandbox.init(tmp_path / "my repo")
    made.commit("Start", {"README": "hello\n"})
    return made


@pytest.fixture
def origin(box, tmp_path):
    path = tmp_path / "origin.git"
    box.git("init", "-q", "--bare", str(path))
    box.git("remote", "add", "origin", str(path))
    box.git("push", "-q", "origin", "main")
    return path
