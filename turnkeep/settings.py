"""Where the servers are and how data is kept: the environment, read in one place."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from turnkeep.core.asks.webhook import ASK_EVENTS, EVENTS, keys_of
from turnkeep.core.errors import InvalidInput
from turnkeep.embedded.home import DEFAULT_HOME

DAY = 86400.0
_LONGEST = 36500 * DAY
_OIDC_SCOPES = "profile", "email"
_OIDC_TTL = 8 * 3600.0
_POSTGRES = "postgresql", "postgres", "postgresql+psycopg"
_UNITS = {"": 1.0, "s": 1.0, "m": 60.0, "h": 3600.0, "d": DAY}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What clients and workers of one app must agree on. With no addresses, servers are embedded."""

    app: str = "default"
    home: Path = DEFAULT_HOME
    """The embedded servers' data. By default, the store of the project around this folder."""
    redis_url: str | None = field(default=None, repr=False)
    temporal_address: str | None = None
    encryption_keys: tuple[str, ...] = field(default=(), repr=False)
    """Base64 keys of 32 bytes. The first encrypts; any decrypts."""
    redis_replicas: int = 0
    """How many replicas must have a write before it counts."""
    session_ttl: float | None = None
    """Seconds that an idle session is kept."""
    events_ttl: float = DAY
    """Seconds that an ended turn's journal and event stream are kept."""
    webhook_url: str | None = field(default=None, repr=False)
    """Where workers announce asks."""
    webhook_secret: str | None = field(default=None, repr=False)
    """Signs the announcements. Several, with spaces between them, each sign every one."""
    origins: tuple[str, ...] = ()
    """The browser front ends that may call the HTTP server from another origin."""
    database_url: str | None = field(default=None, repr=False)
    """For reports and archived sessions. With embedded servers, SQLite in `home` by default."""
    archive_after: float | None = None
    """Seconds after which an idle session moves from Redis to the database."""
    audit_ttl: float | None = None
    """Seconds that the database keeps the audit records of an expired session."""
    webhook_events: tuple[str, ...] = ASK_EVENTS
    """What the webhook announces."""
    oidc_issuer: str | None = None
    """The OpenID Connect provider that people sign in to the web page with."""
    oidc_client_id: str | None = None
    oidc_client_secret: str | None = field(default=None, repr=False)
    oidc_scopes: tuple[str, ...] = _OIDC_SCOPES
    """What the provider is asked for, besides `openid`."""
    oidc_ttl: float = _OIDC_TTL
    """Seconds that a sign-in through the provider lasts."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w.-]{0,99}", self.app):
            raise InvalidInput(
                f"{self.app!r} cannot name an app. Use up to 100 letters, digits, '.', '-' or '_'."
            )
        if (self.redis_url is None) != (self.temporal_address is None):
            missing = "TEMPORAL_ADDRESS" if self.redis_url else "TURNKEEP_REDIS_URL"
            raise InvalidInput(
                f"{missing} is not set. Set both TURNKEEP_REDIS_URL and TEMPORAL_ADDRESS, "
                "or neither to use the embedded servers."
            )
        for name in "session_ttl", "events_ttl", "archive_after", "audit_ttl", "oidc_ttl":
            if (ttl := getattr(self, name)) is not None and not 0 < ttl <= _LONGEST:
                raise InvalidInput(
                    f"{name} (TURNKEEP_{name.upper()}) is {ttl:g} seconds; "
                    "give a time above zero and up to 100 years."
                )
        if self.redis_replicas < 0:
            raise InvalidInput(f"redis_replicas is {self.redis_replicas}; give 0 or more.")
        if self.webhook_url or self.webhook_secret:
            _check_webhook(self.webhook_url, self.webhook_secret)
        if unknown := set(self.webhook_events) - set(EVENTS):
            raise InvalidInput(
                f"TURNKEEP_WEBHOOK_EVENTS names {min(unknown)!r}. Choose from: {', '.join(EVENTS)}."
            )
        if self.database_url is not None:
            _check_database(self.database_url)
        elif not self.embedded and (self.archive_after or self.audit_ttl):
            name = "ARCHIVE_AFTER" if self.archive_after else "AUDIT_TTL"
            raise InvalidInput(f"TURNKEEP_{name} needs a database. Set TURNKEEP_DATABASE_URL.")

    @property
    def embedded(self) -> bool:
        return self.redis_url is None

    @classmethod
    def from_env(cls, app: str | None = None) -> "Settings":
        replicas = _get("TURNKEEP_REDIS_REPLICAS") or "0"
        if not replicas.isdecimal():
            raise InvalidInput(f"TURNKEEP_REDIS_REPLICAS is {replicas!r}; give a whole number.")
        return cls(
            app=(_get("TURNKEEP_APP") or "default") if app is None else app,
            home=Path(home).expanduser() if (home := _get("TURNKEEP_HOME")) else DEFAULT_HOME,
            redis_url=_get("TURNKEEP_REDIS_URL"),
            temporal_address=_get("TEMPORAL_ADDRESS"),
            encryption_keys=_list("TURNKEEP_ENCRYPTION_KEYS"),
            redis_replicas=int(replicas),
            session_ttl=_duration("TURNKEEP_SESSION_TTL"),
            events_ttl=_duration("TURNKEEP_EVENTS_TTL") or DAY,
            webhook_url=_get("TURNKEEP_WEBHOOK_URL"),
            webhook_secret=_get("TURNKEEP_WEBHOOK_SECRET"),
            origins=_list("TURNKEEP_ORIGINS"),
            database_url=_get("TURNKEEP_DATABASE_URL"),
            archive_after=_duration("TURNKEEP_ARCHIVE_AFTER"),
            audit_ttl=_duration("TURNKEEP_AUDIT_TTL"),
            webhook_events=_list("TURNKEEP_WEBHOOK_EVENTS") or ASK_EVENTS,
            oidc_issuer=_get("TURNKEEP_OIDC_ISSUER"),
            oidc_client_id=_get("TURNKEEP_OIDC_CLIENT_ID"),
            oidc_client_secret=_get("TURNKEEP_OIDC_CLIENT_SECRET"),
            oidc_scopes=_list("TURNKEEP_OIDC_SCOPES") or _OIDC_SCOPES,
            oidc_ttl=_duration("TURNKEEP_OIDC_TTL") or _OIDC_TTL,
        )


def _check_webhook(url: str | None, secret: str | None) -> None:
    if not (url and secret):
        raise InvalidInput(
            f"TURNKEEP_WEBHOOK_{'SECRET' if url else 'URL'} is not set. "
            "Set both TURNKEEP_WEBHOOK_URL and TURNKEEP_WEBHOOK_SECRET, or neither."
        )
    keys_of(secret)
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise InvalidInput("TURNKEEP_WEBHOOK_URL is not a URL. Give one like https://HOST/PATH.")


def _check_database(url: str) -> None:
    scheme, _, rest = url.partition("://")
    if scheme in ("sqlite", "sqlite+aiosqlite"):
        valid = rest.startswith("/") and len(rest) > 1 and not re.search(r"[:=]memory", rest)
    else:
        try:
            valid = scheme in _POSTGRES and urlsplit(url).port != 0 and bool(rest)
        except ValueError:
            valid = False
    if not valid:  # The URL may hold a password, so it is not shown.
        raise InvalidInput(
            "TURNKEEP_DATABASE_URL cannot be used. Give postgresql://USER:PASSWORD@HOST:PORT/NAME, "
            "with the password percent-encoded, or sqlite:///PATH with the path of a file."
        )


def _get(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def _list(name: str) -> tuple[str, ...]:
    return tuple((_get(name) or "").replace(",", " ").split())


def _duration(name: str) -> float | None:
    if (text := _get(name)) is None:
        return None
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd]?)", text)
    if not match or not float(match[1]):
        raise InvalidInput(f"{name} is {text!r}; give a time above zero, like 90s, 12h or 30d.")
    return float(match[1]) * _UNITS[match[2]]
