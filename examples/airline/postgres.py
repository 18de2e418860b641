"""A throwaway Postgres server, for tests."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest


@contextmanager
def throwaway_postgres() -> Iterator[str]:
    """Yields its URL. The test is skipped if Postgres is not installed."""
    found = [*Path(sys.prefix).glob("tools/postgresql/bin/postgres"), shutil.which("postgres")]
    if found[0] is None:
        pytest.skip("needs PostgreSQL's `postgres` on the PATH")
    programs = Path(found[0]).resolve().parent
    user = "nobody" if os.getuid() == 0 else None  # Postgres refuses to run as root.
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    with tempfile.TemporaryDirectory() as folder:

        def run(program: str, *args: str) -> None:
            command = [str(programs / program), "-D", folder, *args]
            subprocess.run(command, check=True, user=user, cwd=folder, stdout=subprocess.DEVNULL)

        if user:
            shutil.chown(folder, user)
        run("initdb", "-U", "test", "-A", "trust", "--no-sync", "--no-locale", "-E", "UTF8")
        run("pg_ctl", "-l", "log", "-o", f"-F -h 127.0.0.1 -p {port} -k ''", "start")
        try:
            yield f"postgresql://test@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "-m", "immediate", "stop")
