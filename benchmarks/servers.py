"""The servers that every engine shares, on loopback, each syncing every write."""

import getpass
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from turnkeep.embedded.ports import free_port
from turnkeep.embedded.processes import RedisServer, TemporalServer


@contextmanager
def durable_pair():
    with (
        tempfile.TemporaryDirectory() as folder,
        RedisServer(Path(folder, "redis")) as redis,
        TemporalServer(Path(folder, "temporal")) as temporal,
    ):
        yield {"redis": redis.url, "temporal": temporal.address}


@contextmanager
def postgres():
    # Postgres refuses to run as root, so it must live where another user can read it.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as name:
        folder, port = Path(name), free_port()
        programs, data = folder / "programs", folder / "data"
        install = [sys.executable, "-m", "turnkeep.embedded.install", "postgresql>=16"]
        subprocess.run([*install, programs, "initdb"], check=True)
        folder.chmod(0o755)
        data.mkdir()
        shutil.chown(data, user or getpass.getuser())

        def run(program, *args):
            command = [programs / "bin" / program, "-D", data, *args]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "bench", "-E", "UTF8", "--auth=trust")
        run("pg_ctl", "-l", data / "log", "-o", f"-h 127.0.0.1 -p {port} -k {data}", "start")
        try:
            yield f"postgresql://bench@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "-m", "fast", "stop")
