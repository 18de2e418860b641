"""Starts webhook deliveries, and makes each try."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from http import HTTPStatus

import httpx2
from temporalio import activity
from temporalio.exceptions import (
    ApplicationError,
    ApplicationErrorCategory,
)

from turnkeep.activities.worker_context import NotDeployed, WorkerContext
from turnkeep.clock import now
from turnkeep.core.asks.models import Ask
from turnkeep.core.asks.webhook import WebhookEvent, signed_headers, wait_after
from turnkeep.core.errors import Unavailable
from turnkeep.core.turn.state import TurnState
from turnkeep.service import webhooks

log = logging.getLogger("turnkeep")

_START_TRIES = 5
_TRY_SECONDS = 15.0


@dataclass(frozen=True)
class _Failure:
    why: str
    """In words that hold neither the URL, which may be a secret, nor the reply."""
    is_final: bool = False
    retry_after: str = ""


async def start_deliveries(
    worker: WorkerContext, events: Sequence[WebhookEvent], attempt: int
) -> None:
    """Safe to repeat. A Temporal that keeps refusing new workflows must not hold the turn."""
    if not worker.backend.settings.webhook_url:
        return
    starts = (webhooks.start(worker.backend, event) for event in events)
    errors = await asyncio.gather(*starts, return_exceptions=True)
    for event, error in zip(events, errors, strict=True):
        if error and attempt < _START_TRIES:
            raise error
        if error:
            log.error("The webhook will not get %s of %s: %s", event.type, event.subject, error)


async def _subject_of(worker: WorkerContext, event: WebhookEvent) -> Ask | TurnState | None:
    store = worker.backend.store
    if event.type != "turn.ended":
        asks = await store.inbox.load(event.session, [event.subject])
        return next((ask for ask in asks if ask.status != "draft"), None)
    record = (await store.turns.lookup(event.session, event.subject)).record
    if record and not record.state.ended:
        raise Unavailable(f"The end of turn {event.subject} is not stored yet.")
    return record.state if record else None


async def deliver(worker: WorkerContext, event: WebhookEvent) -> bool:
    settings = worker.backend.settings
    if not (settings.webhook_url and settings.webhook_secret):
        raise NotDeployed("This worker has no TURNKEEP_WEBHOOK_URL. Set it on every worker.")
    if (subject := await _subject_of(worker, event)) is None:
        return False
    body = event.body(settings.app, subject)
    headers = signed_headers(settings.webhook_secret, event.id, body, now())
    failure = await _post(settings.webhook_url, headers, body)
    if failure is None:
        return True
    message = f"The webhook did not take {event.type} of {event.subject}: {failure.why}."
    if failure.is_final:
        message += " It is not sent again. Change or unset TURNKEEP_WEBHOOK_URL."
    log.warning("%s", message)
    raise ApplicationError(
        message,
        type="Unavailable",
        category=ApplicationErrorCategory.BENIGN,
        non_retryable=failure.is_final,
        next_retry_delay=wait_after(activity.info().attempt, failure.retry_after, now()),
    )


async def _post(url: str, headers: dict[str, str], body: bytes) -> _Failure | None:
    # Making a client reads the system's certificates.
    http = await asyncio.to_thread(httpx2.AsyncClient, follow_redirects=False, timeout=None)
    try:
        async with (
            http,
            asyncio.timeout(_TRY_SECONDS),
            http.stream("POST", url, headers=headers, content=body) as response,
        ):
            if response.is_success:
                return None
            status, retry_after = response.status_code, response.headers.get("retry-after", "")
            return _Failure(f"status {status}", status == HTTPStatus.GONE, retry_after)
    except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError) as error:
        return _Failure(type(error).__name__)
