"""The web page's cookies, and the check that only the page itself writes with them."""

from dataclasses import dataclass
from urllib.parse import quote, urlsplit

from starlette.requests import Request
from starlette.responses import Response

from turnkeep.core.wire import digest
from turnkeep.server.errors import Forbidden


@dataclass(frozen=True)
class Cookie:
    app: str
    suffix: str = ""

    def read(self, request: Request) -> str:
        return request.cookies.get(self._place(request)[0], "")

    def write(self, request: Request, response: Response, value: str, seconds: int) -> None:
        name, path = self._place(request)
        # The browser's origin tells of TLS even where a proxy does not.
        origin = request.headers.get("origin", "")
        secure = request.url.scheme == "https" or origin.startswith("https://")
        response.set_cookie(
            name, value, seconds, path=path, secure=secure, httponly=True, samesite="strict"
        )

    def delete(self, request: Request, response: Response) -> None:
        response.delete_cookie(*self._place(request))

    def _place(self, request: Request) -> tuple[str, str]:
        """The name and path. The path keeps it from the routes of an app that mounts this."""
        mount = request.scope.get("root_path", "").rstrip("/")
        # Browsers share cookies between ports, so each app and mount has a name of its own.
        return f"turnkeep-{digest(self.app + mount)[:8]}{self.suffix}", quote(mount) or "/"


def refuse_cross_site(request: Request) -> None:
    """Block CSRF: another origin cannot add `X-Turnkeep` without a preflight, which is refused."""
    if request.method in ("GET", "HEAD"):
        return
    origin, site = request.headers.get("origin"), request.headers.get("sec-fetch-site")
    own = (
        site == "same-origin"
        if site
        else origin is None or _host(origin) == request.headers.get("host")
    )
    if not own or request.headers.get("x-turnkeep") != "1":
        raise Forbidden("With a cookie, send `X-Turnkeep: 1` from the server's own page.")


def _host(origin: str) -> str | None:
    try:
        return urlsplit(origin).netloc
    except ValueError:
        return None
