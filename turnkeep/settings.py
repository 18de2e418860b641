"""Where the servers are and how data is kept: the environment, read in one place."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from turnkeep.core.asks.webhook import keys_of
from turnkeep.core.errors import InvalidInput

DAY = 86400.0
_LONGEST = 36500 * DAY
_UNITS = {"": 1.0, "s": 1.0, "m": 60.0, "h": 3600.0, "d": DAY}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What clients and workers of one app must agree on. With no addresses, servers are embedded."""

    app: str = "default"
    home: Path = Path(".turnkeep")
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
        for name in "session_ttl", "events_ttl":
            if (ttl := getattr(self, name)) is not None and not 0 < ttl <= _LONGEST:
                raise InvalidInput(
                    f"{name} (TURNKEEP_{name.upper()}) is {ttl:g} seconds; "
                    "give a time above zero and up to 100 years."
                )
        if self.redis_replicas < 0:
            raise InvalidInput(f"redis_replicas is {self.redis_replicas}; give 0 or more.")
        if self.webhook_url or self.webhook_secret:
            _check_webhook(self.webhook_url, self.webhook_secret)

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
            home=Path(_get("TURNKEEP_HOME") or ".turnkeep").expanduser(),
            redis_url=_get("TURNKEEP_REDIS_URL"),
            temporal_address=_get("TEMPORAL_ADDRESS"),
            encryption_keys=_list("TURNKEEP_ENCRYPTION_KEYS"),
            redis_replicas=int(replicas),
            session_ttl=_duration("TURNKEEP_SESSION_TTL"),
            events_ttl=_duration("TURNKEEP_EVENTS_TTL") or DAY,
            webhook_url=_get("TURNKEEP_WEBHOOK_URL"),
            webhook_secret=_get("TURNKEEP_WEBHOOK_SECRET"),
            origins=_list("TURNKEEP_ORIGINS"),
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
