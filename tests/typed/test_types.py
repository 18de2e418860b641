import subprocess
import sys
from pathlib import Path

import pytest

from turnkeep import Usage

ROOT = Path(__file__).parents[2]


def test_a_misspelt_field_raises():
    with pytest.raises(TypeError, match="Usage has no field reqests"):
        Usage().replace(reqests=1)


def test_a_users_app_passes_mypy_and_its_mistakes_do_not():
    """Each mistake has an ignore comment, and strict mode reports one that is not needed.

    One run, on the linter's cache. Its plugin affects only the methods in `changes.py`.
    """
    programs = [Path(__file__).with_name(name) for name in ("users_app.py", "changes.py")]
    run = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", *programs],
        cwd=ROOT,
        capture_output=True,
        text=True,
        check=False,
    )
    assert run.returncode == 0, run.stdout + run.stderr


def test_the_app_that_passes_mypy_can_be_built():
    from tests.typed import users_app

    assert set(users_app.app.first.tools) >= {"move", "look", "whoami", "hold"}
