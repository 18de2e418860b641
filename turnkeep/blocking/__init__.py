"""The client without `await`. It runs the async client on a loop in its own thread."""

from typing import TYPE_CHECKING

from turnkeep import client
from turnkeep.blocking.handles import Client, Session, Turn
from turnkeep.blocking.portal import Portal
from turnkeep.settings import Settings

if TYPE_CHECKING:
    from turnkeep.app import App

__all__ = ["Client", "Session", "Turn", "connect", "dev"]


def connect(app: str | None = None, *, settings: Settings | None = None) -> Client:
    """Connect to the configured servers, or else start or join the embedded ones."""
    portal = Portal(client.connect(app, settings=settings))
    return Client(portal, portal.value)


def dev(app: "App") -> Client:
    """A client, with a worker for `app` running in the background until it is closed."""
    portal = Portal(app.dev())
    return Client(portal, portal.value)
