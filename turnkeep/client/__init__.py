"""The client. It imports no agent code, and listing and reading need no worker."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from turnkeep import embedded
from turnkeep.client.budgets import Budgets
from turnkeep.client.inbox import Inbox
from turnkeep.client.listing import Sessions, Turns
from turnkeep.client.reports import Reports
from turnkeep.client.schedules import Schedules
from turnkeep.client.session import Session
from turnkeep.client.tokens import Tokens
from turnkeep.client.turn import Turn
from turnkeep.service.backend import Backend
from turnkeep.service.servers import backend_for
from turnkeep.settings import Settings

__all__ = ["Client", "Session", "Turn", "connect"]


class Client:
    """Get one from `connect` or `App.dev`."""

    def __init__(self, backend: Backend, addresses: embedded.Addresses | None) -> None:
        self._backend = backend
        self.app = backend.settings.app
        self.addresses = addresses
        """Where the embedded servers listen, if they are in use."""
        self.inbox = Inbox(backend)
        self.turns = Turns(backend)
        self.sessions = Sessions(backend)
        self.schedules = Schedules(backend)
        self.reports = Reports(backend)
        self.budgets = Budgets(backend)
        self.tokens = Tokens(backend)

    def session(self, id: str) -> Session:  # noqa: A002
        """The session with this id. It begins with its first message."""
        return Session(self._backend, id)

    def turn(self, id: str) -> Turn:  # noqa: A002
        """The turn with this id. It is looked up only when it is used."""
        return Turn(self._backend, id)


def on_queue(client: Client, task_queue: str) -> Client:
    """The same app, with new turns going to the workers on another task queue. Not public."""
    return Client(replace(client._backend, task_queue=task_queue), client.addresses)


def backend_of(client: Client) -> Backend:
    """For turnkeep's own layers above the client. Not part of the public API."""
    return client._backend


@asynccontextmanager
async def connect(
    app: str | None = None, *, settings: Settings | None = None, door: str = "client"
) -> AsyncIterator[Client]:
    """Connect to the configured servers, or else start or join the embedded ones."""
    settings = settings or Settings.from_env(app)
    settings = settings if app is None else replace(settings, app=app)
    async with backend_for(settings, door) as (backend, addresses):
        await backend.store.open()
        yield Client(backend, addresses)
