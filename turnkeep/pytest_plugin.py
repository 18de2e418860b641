"""The pytest fixtures. Every pytest run imports this, so the rest loads when a test asks for it."""

import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from turnkeep.app import App
    from turnkeep.settings import Settings
    from turnkeep.testing import ReplayFixture, RigFixture


@pytest.fixture(scope="session")
def _turnkeep_home(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Path]:
    from turnkeep import embedded
    from turnkeep.blocking.portal import Portal

    home = tmp_path_factory.mktemp("turnkeep")
    servers = Portal(embedded.running(home))
    yield home
    servers.close()


@pytest.fixture
def turnkeep_settings(_turnkeep_home: Path, monkeypatch: pytest.MonkeyPatch) -> "Settings":
    """Throwaway servers and an app name for this test. The environment names them too."""
    from turnkeep.settings import Settings

    settings = Settings(app=f"test-{secrets.token_hex(6)}", home=_turnkeep_home)
    for name in list(os.environ):
        if name.startswith(("TURNKEEP_", "TEMPORAL_", "OTEL_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("TURNKEEP_HOME", str(settings.home))
    monkeypatch.setenv("TURNKEEP_APP", settings.app)
    return settings


@pytest.fixture
def turnkeep_rig(turnkeep_settings: "Settings") -> Iterator["RigFixture"]:
    """`turnkeep_rig(app, models={agent: script})` runs the app until the test ends."""
    from turnkeep.testing import Rig

    with ExitStack() as rigs:

        def start(app: "App", **options: Any) -> Rig:
            rigs.close()  # two workers with different scripts would share the turns
            return rigs.enter_context(Rig(app, turnkeep_settings, **options))

        yield start


@pytest.fixture
def turnkeep_replay(turnkeep_settings: "Settings") -> "ReplayFixture":
    """`turnkeep_replay(app, path)` fails where the app departs from an exported session."""
    from turnkeep.testing.regression import differences

    def check(app: "App", export: Any, **options: Any) -> None:
        if diff := differences(app, export, turnkeep_settings, **options):
            pytest.fail(f"The app departs from the recorded session:\n{diff}", pytrace=False)

    return check
