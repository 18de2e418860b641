"""Every test here runs on SQLite and on Postgres, unless it names its own `database`."""

import pytest

from tests.server.conftest import caller, token, url  # noqa: F401


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    return request.param


@pytest.fixture
def env(env, database, request, tmp_path, monkeypatch):
    if database != "none":
        is_sqlite = database == "sqlite"
        url = f"sqlite:///{tmp_path}/db" if is_sqlite else request.getfixturevalue("postgres")
        monkeypatch.setenv("TURNKEEP_DATABASE_URL", url)
    return env
