"""What a webhook announces, and its signature and retries as Standard Webhooks defines them."""

import base64
import hmac
import re
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Annotated, Literal

from turnkeep.core.asks.models import Ask
from turnkeep.core.errors import InvalidInput
from turnkeep.core.wire import Wire, canonical, digest, stored_as

FIRST_WAIT = timedelta(seconds=1)
LONGEST_WAIT = timedelta(hours=1)
_LONGEST_RETRY_AFTER = timedelta(days=1)
_KEY_BYTES = 24
_NOT_SENT = {
    *("judged", "later_messages", "late_result", "pending_decisions", "recorded_at"),
    *("opening_args", "replaced_previews"),
}


ASK_EVENTS = "ask.opened", "ask.escalated"
EVENTS = *ASK_EVENTS, "turn.ended"


class WebhookEvent(Wire):
    """One announcement. Its content stays in Redis until it is sent."""

    type: Literal["ask.opened", "ask.escalated", "turn.ended"]
    session: str
    subject: Annotated[str, stored_as("ask")]
    """The id of the ask or the turn."""
    at: datetime

    @property
    def id(self) -> str:
        return f"msg_{digest(self.session, self.subject, self.type)}"

    def body(self, app: str, subject: Wire) -> bytes:
        data = subject.model_dump(mode="json", exclude=_NOT_SENT)
        fields = {"type": self.type, "timestamp": self.at.isoformat(), "app": app, "data": data}
        return canonical(fields).encode()


def events_of(ask: Ask) -> list[WebhookEvent]:
    """Every event that the ask's current state calls for, including those already sent."""
    if ask.status != "open":
        return []
    opened = WebhookEvent(type="ask.opened", session=ask.session, subject=ask.id, at=ask.opened_at)
    if ask.escalated and ask.escalates_at:
        return [opened, opened.replace(type="ask.escalated", at=ask.escalates_at)]
    return [opened]


def wait_after(attempt: int, retry_after: str, now: datetime) -> timedelta:
    """The wait after a failed try. `Retry-After` never shortens it, which would spend the tries."""
    usual = min(FIRST_WAIT.total_seconds() * 2.0 ** (attempt - 1), LONGEST_WAIT.total_seconds())
    asked = min(_seconds_in(retry_after, now), _LONGEST_RETRY_AFTER.total_seconds())
    return timedelta(seconds=max(usual, asked))


def _seconds_in(retry_after: str, now: datetime) -> float:
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", retry_after):
        return float(retry_after)
    try:
        date = parsedate_to_datetime(retry_after)
    except (ValueError, OverflowError):
        return 0
    return (date.replace(tzinfo=date.tzinfo or UTC) - now).total_seconds()


def keys_of(secrets: str) -> list[bytes]:
    """There are several, with spaces or commas between them, while a secret is being rotated."""
    return [_key_of(secret) for secret in re.split(r"[\s,]+", secrets.strip())]


def _key_of(secret: str) -> bytes:
    try:
        key = base64.b64decode(secret.removeprefix("whsec_"), validate=True)
    except ValueError:
        key = b""
    if len(key) < _KEY_BYTES:
        raise InvalidInput(
            f"TURNKEEP_WEBHOOK_SECRET must be {_KEY_BYTES} or more bytes in base64, "
            "or several such secrets with spaces between them. "
            'Make one: echo "whsec_$(openssl rand -base64 32)"'
        )
    return key


def signed_headers(secrets: str, id_: str, body: bytes, now: datetime) -> dict[str, str]:
    timestamp = str(int(now.timestamp()))
    signed = f"{id_}.{timestamp}.".encode() + body
    signatures = (hmac.digest(key, signed, "sha256") for key in keys_of(secrets))
    return {
        "content-type": "application/json",
        "webhook-id": id_,
        "webhook-timestamp": timestamp,
        "webhook-signature": " ".join(f"v1,{base64.b64encode(s).decode()}" for s in signatures),
    }
