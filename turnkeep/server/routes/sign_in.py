"""The web page's sign-in. The cookie holds the credential itself, so no server keeps a session."""

from fastapi import APIRouter, Request, Response

from turnkeep.server.access import ReaderOrEndUser, Tk
from turnkeep.server.identity import Identity
from turnkeep.server.middleware import refuse_cross_site
from turnkeep.server.routes import Body

router = APIRouter(tags=["identity"])

_COOKIE_SECONDS = 30 * 86400


class SignIn(Body):
    token: str


class Me(Identity):
    app: str


@router.post("/sign-in", response_model_exclude_none=True)
async def sign_in(body: SignIn, request: Request, response: Response, tk: Tk) -> Me:
    refuse_cross_site(request)
    credentials, token = request.app.state.credentials, body.token.strip()
    who = await credentials.identify(token)
    who.require("viewer")
    name, path = credentials.cookie_of(request)
    secure = request.url.scheme == "https"
    response.set_cookie(
        name, token, _COOKIE_SECONDS, path=path, secure=secure, httponly=True, samesite="strict"
    )
    return await me(who, tk)


@router.post("/sign-out", status_code=204)
async def sign_out(request: Request, response: Response) -> None:
    refuse_cross_site(request)
    name, path = request.app.state.credentials.cookie_of(request)
    response.delete_cookie(name, path)


@router.get("/me", response_model_exclude_none=True)
async def me(who: ReaderOrEndUser, tk: Tk) -> Me:
    return Me(**who.model_dump(), app=tk.app)
