"""One pass of the small model over a turn's rounds. It may run twice or late."""

import asyncio
import dataclasses
import logging
import secrets

from turnkeep.activities.budgets import within_budget
from turnkeep.activities.choices import caller_for
from turnkeep.activities.guards import Guards
from turnkeep.activities.scope import Scope
from turnkeep.activities.worker_context import NotDeployed, WorkerContext
from turnkeep.agents.app import todos_use_context
from turnkeep.agents.model import ModelCaller
from turnkeep.clock import now
from turnkeep.core.errors import ModelFailure, StoreBehind, Unavailable, describe
from turnkeep.core.messages import Charge, ModelReply, Prompt
from turnkeep.core.session.chain import Link
from turnkeep.core.todos.items import written
from turnkeep.core.todos.passes import PassRequest
from turnkeep.core.todos.prompt import BUDGET, prompt_for
from turnkeep.core.turn.requests import Request
from turnkeep.core.turn.state import RetryInput

log = logging.getLogger("turnkeep")

# About as many as the prompt's budget can show.
_ENTRIES = 600


async def todo_pass(worker: WorkerContext, request: PassRequest, attempt: int) -> bool:
    """Whether the small model gave an answer that could be used."""
    lists, agent = worker.backend.store.todos, worker.app.agents.get(request.agent)
    state = await lists.read(request.session)
    if not (state.is_due(request) and await lists.has_turn(request)):
        return False
    if not (agent and agent.todos):
        if attempt < worker.tuning.deploy_tries:
            raise NotDeployed(f"This worker keeps no todo list for {request.agent!r}.")
        return False
    items, charge = None, None
    try:
        scope = await _scope(worker, request, todos_use_context(worker.app, agent))
        caller = await caller_for(scope, agent.todos.model, "Todos")
        budget = min(BUDGET, caller.window // 2) if caller.window else BUDGET
        prompt = prompt_for(state, request, await _links(worker, request), budget)
        prompt = dataclasses.replace(prompt, guard=Guards(scope).request)
        reply = await within_budget(worker, request.session, lambda: _ask(worker, caller, prompt))
    except (ModelFailure, StoreBehind, TimeoutError) as error:
        log.warning("A todo pass of turn %s failed: %s", request.turn, describe(error))
    else:
        items = written(reply)
        if reply.usage:
            about = {"id": secrets.token_hex(6), "agent": request.agent, "model": reply.model}
            charge = Charge(**about, kind="todos", at=now(), usage=reply.usage)
        if items is None:
            log.warning("A todo pass of turn %s gave a list that cannot be read.", request.turn)
    await lists.write(request, items, charge, now().isoformat())
    return items is not None


async def _scope(worker: WorkerContext, request: PassRequest, is_used: bool) -> Scope:
    """The turn may have ended. Its record then has what a context needs."""
    store, sent, state = worker.backend.store, Request(session=request.session), None
    if is_used:
        claim = await store.journals.read(request.session, request.turn)
        if claim.journal:
            sent = claim.journal.request
        elif record := claim.record:
            kept, turn = record.retry_input or RetryInput(), record.state
            sent = sent.replace(
                by=turn.by, labels=turn.labels, roles=kept.roles, context=kept.context
            )
        if worker.app.state:
            _, state = await store.chains.state(request.session, claim.head)
    return Scope(worker, sent, request.turn, request.agent, state)


async def _links(worker: WorkerContext, request: PassRequest) -> list[Link]:
    chains = worker.backend.store.chains
    start = max(request.first if request.final else 1, request.rev - _ENTRIES + 1)
    links = await chains.read(request.session, start, request.rev)
    # Results whose reply is out of reach would be taken for another's.
    while links and links[0].entry.body.kind == "tool":
        del links[0]
    if request.first < start:
        return await chains.read(request.session, request.first, request.first) + links
    return links


async def _ask(worker: WorkerContext, caller: ModelCaller, prompt: Prompt) -> ModelReply:
    if not worker.stopping.is_set():
        request = asyncio.create_task(caller.request(prompt, lambda _: None))
        stopping = asyncio.create_task(worker.stopping.wait())
        try:
            async with asyncio.timeout(worker.tuning.todo_timeout):
                await asyncio.wait([request, stopping], return_when=asyncio.FIRST_COMPLETED)
            if request.done():
                return request.result()
        finally:
            request.cancel()
            stopping.cancel()
    raise Unavailable("This worker is shutting down. The next one takes the todo pass.")
