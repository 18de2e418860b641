"""Builds the ASGI app from its routes, middleware and error handlers."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from turnkeep.client import Client, backend_of
from turnkeep.core.errors import TurnkeepError, Unavailable
from turnkeep.server import agui, errors, page
from turnkeep.server.jwts import JwtSettings
from turnkeep.server.middleware import Credentials, SecurityMiddleware
from turnkeep.server.origins import allowing, check_origins
from turnkeep.server.routes import asks, budgets, reports, schedules, sessions, sign_in, turns

log = logging.getLogger("turnkeep")

PREFIX = "/v1"
ROUTES = sign_in, turns, asks, sessions, schedules, reports, budgets, agui
_HEALTH_SECONDS = 2.0


class _App(FastAPI):
    def build_middleware_stack(self) -> ASGIApp:
        # `add_middleware` would put it inside the handler of a 500, which a browser could not read.
        return allowing(self.state.origins, super().build_middleware_stack())


def create_app(
    client: Client, *, jwt: JwtSettings | None = None, origins: Sequence[str] | None = None
) -> FastAPI:
    """The ASGI app. Run or mount it on the event loop that `client` was made on.

    Args:
        origins: the browser front ends that may call it. By default, `TURNKEEP_ORIGINS`.
    """
    backend = replace(backend_of(client), door="http")
    # FastAPI's own documentation pages load from a CDN.
    app = _App(title="turnkeep", version=version("turnkeep"), docs_url=None, redoc_url=None)
    app.state.origins = check_origins(backend.settings.origins if origins is None else origins)
    app.state.client = Client(backend, client.addresses)
    app.state.credentials = Credentials(client, jwt)
    app.add_middleware(SecurityMiddleware, credentials=app.state.credentials)
    for kind in TurnkeepError, RequestValidationError, HTTPException, Exception:
        app.add_exception_handler(kind, errors.handle)
    for module in ROUTES:
        app.include_router(module.router, prefix=PREFIX, responses=errors.DOCUMENTED)

    @app.get("/healthz", responses={503: errors.DOCUMENTED[503]})
    async def healthz() -> dict[str, str]:
        try:
            async with asyncio.timeout(_HEALTH_SECONDS):
                await backend.store.metadata("format")
                await backend.temporal.namespace_id()
        except (TimeoutError, Unavailable) as error:
            log.warning("The health check failed: %s", str(error) or "it timed out.")
            # This route needs no credential, so its error must not reveal an address.
            raise Unavailable("Redis or Temporal is not answering. Run: turnkeep doctor") from None
        return {"status": "ok"}

    page.mount(app)
    return app
