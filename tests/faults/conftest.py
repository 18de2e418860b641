"""Each test has a Redis of its own, and worker processes that end with it."""

import secrets

import pytest

import turnkeep
from tests.faults.shop import Shop
from turnkeep.embedded.processes import RedisServer
from turnkeep.settings import Settings


@pytest.fixture
def redis(tmp_path):
    with RedisServer(tmp_path / "redis") as server:
        yield server


@pytest.fixture
def temporal_address(servers):
    return servers.temporal


@pytest.fixture
def settings(redis, temporal_address):
    app = f"test-{secrets.token_hex(6)}"
    return Settings(app=app, redis_url=redis.url, temporal_address=temporal_address)


@pytest.fixture
async def tk(settings):
    async with turnkeep.connect(settings=settings) as client:
        yield client


@pytest.fixture
def shop(tk, settings, tmp_path):
    shop = Shop(tk, settings, tmp_path)
    yield shop
    for worker in shop.workers:
        worker.kill()
    if shop.workers:
        print(shop.log)
