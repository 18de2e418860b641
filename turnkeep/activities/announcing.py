"""Starts webhook deliveries, and makes each try."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress

import httpx2
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from turnkeep.activities.engine import Engine, NotDeployed
from turnkeep.client.backend import Backend, now
from turnkeep.core import protocol
from turnkeep.core.asks import Ask
from turnkeep.core.errors import Unavailable
from turnkeep.core.webhook import Notice, notices_of, signed_headers

log = logging.getLogger("turnkeep")

_START_TRIES = 5
_TRY_SECONDS = 15.0


async def announce(engine: Engine, asks: Sequence[Ask], attempt: int) -> None:
    """Safe to repeat. A Temporal that keeps refusing new workflows must not hold the turn."""
    if not engine.backend.settings.webhook_url:
        return
    notices = [notice for ask in asks for notice in notices_of(ask)]
    starts = (_start(engine.backend, notice) for notice in notices)
    errors = await asyncio.gather(*starts, return_exceptions=True)
    for notice, error in zip(notices, errors, strict=True):
        if error and attempt < _START_TRIES:
            raise error
        if error:
            log.error("The webhook will not get %s of %s: %s", notice.type, notice.ask, error)


async def _start(backend: Backend, notice: Notice) -> None:
    async with backend.temporal.calling() as client:
        with suppress(WorkflowAlreadyStartedError):
            await client.start_workflow(
                protocol.WEBHOOK,
                notice,
                id=f"{backend.store.db.keys.prefix}webhook:{notice.id}",
                task_queue=backend.task_queue,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            )


async def deliver(engine: Engine, notice: Notice) -> bool:
    settings = engine.backend.settings
    if not (settings.webhook_url and settings.webhook_secret):
        raise NotDeployed("This worker has no TURNKEEP_WEBHOOK_URL. Set it on every worker.")
    found = await engine.backend.store.inbox.load(notice.session, [notice.ask])
    if not found or found[0].status == "draft":
        return False
    body = notice.body(settings.app, found[0])
    headers = signed_headers(settings.webhook_secret, notice.id, body, now())
    if problem := await _post(settings.webhook_url, headers, body):
        message = f"The webhook did not take {notice.type} of {notice.ask}: {problem}."
        log.warning("%s", message)
        raise Unavailable(message)
    return True


async def _post(url: str, headers: dict[str, str], body: bytes) -> str | None:
    """What went wrong, in words that hold neither the URL, which may be a secret, nor the reply."""
    # Making a client reads the system's certificates.
    http = await asyncio.to_thread(httpx2.AsyncClient, follow_redirects=False, timeout=None)
    try:
        async with (
            http,
            asyncio.timeout(_TRY_SECONDS),
            http.stream("POST", url, headers=headers, content=body) as response,
        ):
            return None if response.is_success else f"status {response.status_code}"
    except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError) as error:
        return type(error).__name__
