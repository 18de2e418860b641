"""Finding and installing the server programs, with a conda channel made in a folder."""

import hashlib
import io
import json
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from turnkeep.core.errors import InvalidInput, Unavailable
from turnkeep.embedded.programs import find


def script(version):
    return f"#!/bin/sh\necho 'Redis server v={version} bits=64'\n"


def program(folder, text):
    folder.mkdir(parents=True)
    (path := folder / "redis-server").write_text(text)
    path.chmod(0o755)
    return path


@pytest.fixture
def channel(tmp_path, monkeypatch):
    """A machine with nothing on PATH or in its cache, and a channel with one package."""
    folder = tmp_path / "channel" / "noarch"
    folder.mkdir(parents=True)
    index = {"name": "redis-server", "version": "8.0.0", "build": "0", "build_number": 0}
    index |= {"depends": [], "subdir": "noarch", "noarch": "generic"}
    paths = {"paths_version": 1, "paths": [{"_path": "bin/redis-server", "path_type": "hardlink"}]}
    package = folder / "redis-server-8.0.0-0.tar.bz2"
    with tarfile.open(package, "w:bz2") as archive:
        for name, text in {
            "info/index.json": json.dumps(index),
            "info/paths.json": json.dumps(paths),
            "bin/redis-server": script("8.0.0"),
        }.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(text), 0o755
            archive.addfile(member, io.BytesIO(text.encode()))
    index["sha256"] = hashlib.sha256(package.read_bytes()).hexdigest()
    (folder / "repodata.json").write_text(json.dumps({"packages": {package.name: index}}))
    monkeypatch.setenv("PATH", str(tmp_path / "nothing"))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "my caché"))
    monkeypatch.setenv("TURNKEEP_CONDA_CHANNEL", folder.parent.as_uri())
    return folder


def test_old_and_broken_programs_on_path_are_passed_over(tmp_path, monkeypatch):
    old = program(tmp_path / "old", script("6.2.14"))
    broken = program(tmp_path / "broken", "not a program")
    good = program(tmp_path / "good", script("7.0.15"))
    monkeypatch.setenv("PATH", f"{old.parent}:{broken.parent}:{good.parent}")
    assert find("redis-server") == good


def test_racing_first_uses_install_once_and_show_progress_on_stderr(channel, capfd):
    with ThreadPoolExecutor() as pool:
        (path,) = set(pool.map(find, ["redis-server"] * 3))
    assert path.read_text() == script("8.0.0")
    said = capfd.readouterr()
    assert (said.out, said.err.count("installing redis-server")) == ("", 1)

    (channel / "repodata.json").unlink()
    assert find("redis-server") == path
    assert capfd.readouterr().err == ""


def test_a_half_finished_install_is_done_again(channel):
    path = find("redis-server")
    (path.parents[1] / ".complete").unlink()
    path.unlink()
    path.write_text("cut short")
    assert find("redis-server").read_text() == script("8.0.0")


def test_a_failed_download_names_the_ways_out(channel, capfd):
    next(channel.glob("*.bz2")).unlink()
    with pytest.raises(Unavailable, match=r"could not install.*put redis-server on PATH"):
        find("redis-server")
    assert "Traceback" not in capfd.readouterr().err


def test_a_platform_with_no_build_is_named(channel):
    with pytest.raises(Unavailable, match=r"no build for \w+ on \w+"):
        find("temporal")


def test_an_unknown_program_is_refused():
    with pytest.raises(InvalidInput, match="redis-server or temporal"):
        find("postgres")
