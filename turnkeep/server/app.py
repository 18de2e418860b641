"""Builds the ASGI app from its routes, middleware and error handlers."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from turnkeep.client import Client, backend_of
from turnkeep.core.errors import TurnkeepError
from turnkeep.server import agui, errors, health, page
from turnkeep.server.claims import ClaimNames, given_in_env
from turnkeep.server.credentials import Credentials
from turnkeep.server.jwts import JwtSettings
from turnkeep.server.middleware import SecurityMiddleware
from turnkeep.server.oidc import Provider
from turnkeep.server.origins import allowing, check_origins
from turnkeep.server.routes import asks, budgets, reports, schedules, sessions, sign_in, turns

PREFIX = "/v1"
ROUTES = sign_in, turns, asks, sessions, schedules, reports, budgets, agui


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
    app.state.checks = health.Checks(backend)
    app.state.provider = None
    settings = backend.settings
    if settings.oidc_issuer or settings.oidc_client_id or settings.oidc_client_secret:
        app.state.provider = Provider(settings, jwt or ClaimNames(**given_in_env(ClaimNames)))
    app.add_middleware(SecurityMiddleware, credentials=app.state.credentials)
    for kind in TurnkeepError, RequestValidationError, HTTPException, Exception:
        app.add_exception_handler(kind, errors.handle)
    for module in ROUTES:
        app.include_router(module.router, prefix=PREFIX, responses=errors.DOCUMENTED)
    app.include_router(health.router)
    page.mount(app)
    return app
