"""The web page's sign-in, with a token or through an identity provider."""

import hmac
import re
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from pydantic import BaseModel, Field

from turnkeep.core.errors import InvalidInput, NotFound
from turnkeep.core.wire import digest
from turnkeep.server.access import ReaderOrEndUser, Tk
from turnkeep.server.cookies import Cookie, refuse_cross_site
from turnkeep.server.credentials import Credentials
from turnkeep.server.errors import Unauthenticated
from turnkeep.server.identity import Identity
from turnkeep.server.oidc import Attempt, Provider, refusal
from turnkeep.server.routes import Body

router = APIRouter(tags=["identity"])

_ATTEMPT_SECONDS = 30 * 60


class SignIn(Body):
    token: str


class Me(Identity):
    app: str


class SignInForm(BaseModel):
    single_sign_on: bool
    ended: str | None = None
    """Why the cookie that came with the request no longer counts."""


class FromPage(Body):
    page: str = Field(pattern=r"^https?://[!-~]+$", max_length=2000)
    """The page's address as the browser has it, which is the redirect URI. A proxy can hide it."""


class Departure(FromPage):
    ask_again: bool = False
    """Have the provider ask who it is, even if it remembers someone."""


class Destination(BaseModel):
    url: str


class Arrival(FromPage):
    state: str
    code: str = ""
    error: str = ""
    error_description: str = ""


async def _credentials(request: Request) -> Credentials:
    refuse_cross_site(request)
    credentials: Credentials = request.app.state.credentials
    return credentials


async def _provider(request: Request) -> Provider:
    refuse_cross_site(request)
    provider: Provider | None = request.app.state.provider
    if provider is None:
        raise NotFound("This server has no single sign-on. Sign in with a token.")
    return provider


OwnPage = Annotated[Credentials, Depends(_credentials)]
Oidc = Annotated[Provider, Depends(_provider)]


@router.get("/sign-in", response_model_exclude_none=True)
async def sign_in_form(request: Request, credentials: OwnPage) -> SignInForm:
    form = SignInForm(single_sign_on=request.app.state.provider is not None)
    if value := credentials.cookie.read(request):
        try:
            await credentials.of_cookie(value)
        except Unauthenticated as error:
            form.ended = str(error)
    return form


@router.post("/sign-in", response_model_exclude_none=True)
async def sign_in(
    body: SignIn, request: Request, response: Response, credentials: OwnPage, tk: Tk
) -> Me:
    if not (token := body.token.strip()):
        raise Unauthenticated("The token is empty. Paste the whole of it.")
    granted = await credentials.check(token)
    return await me(await credentials.sign_in(request, response, granted), tk)


@router.post("/sign-in/start")
async def start_single_sign_on(
    body: Departure, request: Request, response: Response, provider: Oidc, tk: Tk
) -> Destination:
    attempt = Attempt()
    url = await provider.address_for(attempt, _page(request, body), ask_again=body.ask_again)
    cookie = _cookie_of(tk.app, attempt.derive("state"))
    cookie.write(request, response, attempt.secret, _ATTEMPT_SECONDS)
    return Destination(url=url)


@router.post("/sign-in/finish", response_model_exclude_none=True)
async def finish_single_sign_on(
    body: Arrival,
    request: Request,
    response: Response,
    provider: Oidc,
    credentials: OwnPage,
    tk: Tk,
) -> Me:
    cookie = _cookie_of(tk.app, body.state)
    attempt = Attempt(cookie.read(request))
    state = body.state.encode(errors="replace")
    if not (attempt.secret and hmac.compare_digest(attempt.derive("state").encode(), state)):
        raise Unauthenticated(
            "This sign-in took too long, was already used, or began in another browser. "
            "Sign in again."
        )
    if body.error or not body.code:
        raise refusal(body.error or "no code", body.error_description)
    granted = await provider.redeem(attempt, _page(request, body), body.code)
    cookie.delete(request, response)
    return await me(await credentials.sign_in(request, response, granted), tk)


def _cookie_of(app: str, state: str) -> Cookie:
    """One for each attempt, so that two tabs can sign in at once."""
    return Cookie(app, f"-{digest(state)[:8]}")


def _page(request: Request, body: FromPage) -> str:
    origin = request.headers.get("origin")
    if re.search("[?#]", body.page) or (origin and not body.page.startswith(f"{origin}/")):
        raise InvalidInput("`page` must be the page's own address, with no query or fragment.")
    return body.page


@router.post("/sign-out", status_code=204)
async def sign_out(request: Request, response: Response, credentials: OwnPage) -> None:
    await credentials.sign_out(request, response)


@router.get("/me", response_model_exclude_none=True)
async def me(who: ReaderOrEndUser, tk: Tk) -> Me:
    return Me(**who.model_dump(), app=tk.app)
