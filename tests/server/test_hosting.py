import asyncio

import httpx2
from fastapi import FastAPI

from turnkeep.server.hosting import hosting


async def test_a_request_that_still_waits_does_not_hold_up_a_shutdown(caplog):
    app, entered = FastAPI(), asyncio.Event()

    @app.get("/")
    async def wait():
        entered.set()
        await asyncio.Event().wait()

    async with httpx2.AsyncClient(trust_env=False, timeout=None) as http, asyncio.timeout(20):
        async with hosting(app) as url:
            waiting = asyncio.create_task(http.get(url))
            await entered.wait()
        (cut_off,) = await asyncio.gather(waiting, return_exceptions=True)
    assert isinstance(cut_off, httpx2.TransportError)
    assert [record.message for record in caplog.records if record.levelname == "ERROR"] == []
