"""Which of the servers behind this one answer. Its routes are open, so they show no address."""

import asyncio
import logging
from typing import Literal

from fastapi import APIRouter, Request
from pydantic import BaseModel

from turnkeep.core.errors import TurnkeepError, Unavailable
from turnkeep.server import errors
from turnkeep.service.backend import Backend

log = logging.getLogger("turnkeep")

Part = Literal["redis", "temporal", "database"]

router = APIRouter()

_PROBE_SECONDS = 2.0
_PAGE_SECONDS = 4.0


class Health(BaseModel):
    down: list[Part]


class Checks:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._running: dict[Part, asyncio.Task[bool]] = {}
        self._down: set[Part] = set()

    async def down(self, parts: list[Part], seconds: float) -> list[Part]:
        """Callers share a check that is running, so many open pages cost no more than one."""
        for part in parts:
            if part not in self._running or self._running[part].done():
                self._running[part] = asyncio.create_task(self._answers(part))
        checks = {part: self._running[part] for part in parts}
        await asyncio.wait(checks.values(), timeout=seconds)
        return [part for part, check in checks.items() if not (check.done() and check.result())]

    async def _answers(self, part: Part) -> bool:
        try:
            await self._ask(part)
        except TurnkeepError as error:
            if part not in self._down:
                log.warning("The health check failed: %s", error)
            self._down.add(part)
            return False
        self._down.discard(part)
        return True

    async def _ask(self, part: Part) -> None:
        backend = self._backend
        if part == "redis":
            await backend.store.metadata("format")
        elif part == "temporal":
            await backend.temporal.namespace_id()
        elif backend.database.is_set:
            await (await backend.database.sql()).connection.id()


@router.get("/healthz", responses={503: errors.DOCUMENTED[503]})
async def healthz(request: Request) -> dict[str, str]:
    """For a balancer. Turns run without the database, so that does not count."""
    if down := await request.app.state.checks.down(["redis", "temporal"], _PROBE_SECONDS):
        names = " and ".join(part.title() for part in down)
        verb = "is" if len(down) == 1 else "are"
        raise Unavailable(f"{names} {verb} not answering. Run: turnkeep doctor")
    return {"status": "ok"}


@router.get("/v1/health")
async def health(request: Request) -> Health:
    """For the page's notice. It is open because no credential can be checked without Redis."""
    parts = ["redis", "temporal", "database"]
    return Health(down=await request.app.state.checks.down(parts, _PAGE_SECONDS))
