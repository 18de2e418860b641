"""A real HTTP server on loopback, and callers with real tokens."""

import ssl
from contextlib import AsyncExitStack
from datetime import UTC, datetime

import httpx2
import pytest

from turnkeep.server import create_app
from turnkeep.server.hosting import hosting
from turnkeep.store.tokens import Token

# The server speaks plain HTTP, so no client need spend 50 ms loading certificates. This trusts none.
NO_CERTIFICATES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


@pytest.fixture
async def url(tk):
    async with hosting(create_app(tk)) as base:
        yield base


@pytest.fixture
def token(store):
    """`await token("ana", "approver", prefix=..., expires_at=...)` gives the secret."""

    async def create(name, *roles, **options):
        made = Token(name=name, roles=list(roles), created_at=datetime.now(UTC), **options)
        return await store.tokens.create(made)

    return create


@pytest.fixture
async def caller(url, token):
    """`await caller("ana", "approver")` gives an HTTP client whose paths start after /v1."""
    async with AsyncExitStack() as clients:

        async def create(name, *roles, **options):
            headers = {"Authorization": f"Bearer {await token(name, *roles, **options)}"}
            client = httpx2.AsyncClient(
                base_url=f"{url}/v1",
                headers=headers,
                timeout=60,
                trust_env=False,
                verify=NO_CERTIFICATES,
            )
            return await clients.enter_async_context(client)

        yield create


@pytest.fixture
async def ana(caller):
    return await caller("ana", "sender", "approver")
