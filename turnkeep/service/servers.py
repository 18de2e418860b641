"""From settings to the servers: the configured ones, or else the embedded ones."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

from turnkeep import embedded
from turnkeep.service.backend import Backend
from turnkeep.service.database import Database
from turnkeep.service.temporal import Temporal
from turnkeep.settings import Settings
from turnkeep.store import Store


@asynccontextmanager
async def backend_for(
    settings: Settings, door: str = "client"
) -> AsyncIterator[tuple[Backend, embedded.Addresses | None]]:
    """No server has been spoken to yet: the store is still to be opened."""
    async with AsyncExitStack() as stack:
        if settings.embedded:
            home = await stack.enter_async_context(embedded.located(settings.home))
            settings = replace(settings, home=home)
        addresses, database = None, Database(settings)
        redis_url, address = settings.redis_url, settings.temporal_address
        if redis_url is None or address is None:
            addresses = await stack.enter_async_context(embedded.running(settings.home))
            redis_url, address = addresses.redis_url, addresses.temporal
        store = database.store = Store(redis_url, settings, database)
        stack.push_async_callback(store.close)
        stack.push_async_callback(database.close)
        temporal = Temporal(address, store.cipher, embedded=settings.embedded)
        yield Backend(settings, store, database, temporal, settings.app, door), addresses
