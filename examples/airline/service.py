"""The web service: its own routes, turnkeep's API at /agents, and a worker."""

import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Annotated, Any

from fastapi import Body, Depends, FastAPI, Header, HTTPException, Path, Request
from psycopg_pool import AsyncConnectionPool
from pydantic_ai.models import Model

import turnkeep
from turnkeep.server import create_app
from turnkeep.workers import running

from .deps import Deps, openai_model
from .desk import Outcome, create_desk


async def airline_of(request: Request, x_api_key: Annotated[str, Header()]) -> str:
    sql = "select id from airlines where api_key_sha256 = sha256(%s)"
    airline: str | None = await request.state.deps.value(sql, x_api_key.encode())
    if airline is None:
        raise HTTPException(401, "Unknown API key.")
    return airline


async def client_of(request: Request) -> turnkeep.Client:
    client: turnkeep.Client = request.state.tk
    return client


Airline = Annotated[str, Depends(airline_of)]
Tk = Annotated[turnkeep.Client, Depends(client_of)]
Customer = Annotated[str, Path(pattern="^[a-z0-9-]+$")]


async def customer_token(customer: Customer, airline: Airline, tk: Tk) -> dict[str, str]:
    """For the browser of a customer whom the airline has signed in."""
    prefix = f"{airline}/{customer}/"
    token = await tk.tokens.create(
        customer, roles=["end_user"], prefix=prefix, agents=["desk"], expires=3600
    )
    return {"token": token, "prefix": prefix}


async def approver_token(
    name: Annotated[str, Body()], airline: Airline, tk: Tk, finance: Annotated[bool, Body()] = False
) -> dict[str, str]:
    """For one of the airline's own people, who decide refunds at /agents/."""
    roles = ["approver", "finance"] if finance else ["approver"]
    return {"token": await tk.tokens.create(name, roles=roles, prefix=f"{airline}/", expires=86400)}


async def staff_message(
    customer: Customer, text: Annotated[str, Body(embed=True)], airline: Airline, tk: Tk
) -> Outcome:
    """The airline's call centre speaks for a customer, and waits for the answer."""
    session = tk.session(f"{airline}/{customer}/phone")
    turn = await session.send(text, by="call-centre", roles=["staff", "supervisor"])
    try:
        return await turn.output(Outcome, timeout=60)
    except turnkeep.TurnFailed as failure:
        raise HTTPException(502, str(failure)) from None
    except TimeoutError:
        raise HTTPException(504, f"Turn {turn.id} is still open.") from None


def create_api(
    database_url: str | None = None,
    make_model: Callable[[str], Model] = openai_model,
    origins: Sequence[str] = ("http://localhost:5173",),
) -> FastAPI:
    @asynccontextmanager
    async def lifespan(api: FastAPI) -> AsyncIterator[dict[str, Any]]:
        url = database_url or os.environ["DATABASE_URL"]
        async with AsyncConnectionPool(url, open=False) as pool, turnkeep.connect() as tk:
            await pool.wait()
            deps = Deps(pool, make_model)
            api.mount("/agents", create_app(tk, origins=origins))
            async with running(create_desk(deps), tk):
                yield {"tk": tk, "deps": deps}

    api = FastAPI(lifespan=lifespan)
    api.post("/customers/{customer}/token")(customer_token)
    api.post("/customers/{customer}/messages")(staff_message)
    api.post("/approvers")(approver_token)
    return api
