"""Real servers for the whole run, and an app name of its own for each test."""

import gc
import os
import secrets
import signal
from contextlib import AsyncExitStack
from dataclasses import replace
from types import SimpleNamespace

import pytest

import turnkeep
from examples.airline.postgres import throwaway_postgres
from tests.support.servers import MemoryTemporal
from turnkeep.client import backend_of
from turnkeep.embedded.processes import RedisServer
from turnkeep.workers import Tuning, running

QUICK = Tuning(model_tries=6, model_backoff=0.01, drain=2, deploy_tries=3)


def pytest_addoption(parser):
    parser.addoption("--rewrite-scenarios", action="store_true", help="see tests/scenarios")


def pytest_configure():
    # A shell starts a background job with Ctrl-C ignored, and the processes under test would be too.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Collecting imports millions of objects. The garbage collector need never look at them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_itemcollected(item):
    if "servers" in item.fixturenames:
        item.add_marker("seam")


@pytest.fixture(scope="session", autouse=True)
def _no_outside_settings(tmp_path_factory):
    for name in list(os.environ):
        if name.startswith(("TURNKEEP_", "TEMPORAL_", "OTEL_")) and "CONDA" not in name:
            del os.environ[name]
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))
    # Temporal is written in Go, and spends much of its time collecting garbage.
    os.environ.setdefault("GOGC", "400")


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("servers")
    with RedisServer(folder) as redis, MemoryTemporal(folder) as temporal:
        yield SimpleNamespace(redis_url=redis.url, temporal=temporal.address)


@pytest.fixture(scope="session")
def postgres():
    with throwaway_postgres() as url:
        yield url


@pytest.fixture
def env(servers, monkeypatch):
    """Points this process, and those that it starts, at the servers."""
    values = {
        "TEMPORAL_ADDRESS": servers.temporal,
        "TURNKEEP_REDIS_URL": servers.redis_url,
        "TURNKEEP_APP": f"test-{secrets.token_hex(6)}",
    }
    for name, value in values.items():
        monkeypatch.setenv(name, value)
    return values


@pytest.fixture
async def tk(env):
    """A client. No worker runs until `serve` starts one."""
    async with turnkeep.connect() as client:
        yield client


@pytest.fixture
def store(tk):
    return backend_of(tk).store


@pytest.fixture
async def temporal(tk):
    return await backend_of(tk).temporal.client()


@pytest.fixture
async def serve(tk):
    """`worker = await serve(agent_or_app, **tuning)`; `await worker.aclose()` stops it early."""
    async with AsyncExitStack() as workers:

        async def start(app, **tuning):
            app = app if isinstance(app, turnkeep.App) else turnkeep.App(app)
            worker = await workers.enter_async_context(AsyncExitStack())
            await worker.enter_async_context(running(app, tk, replace(QUICK, **tuning)))
            return worker

        yield start
