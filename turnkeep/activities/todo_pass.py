"""One pass of the small model over a turn's rounds. It may run twice or late."""

import asyncio
import logging

from turnkeep.activities.engine import Engine, NotDeployed
from turnkeep.activities.tooling import describe
from turnkeep.agents.todos import Todos
from turnkeep.client.backend import now
from turnkeep.core.chain import Link
from turnkeep.core.errors import ModelFailure, StoreBehind, Unavailable
from turnkeep.core.messages import ModelReply, Prompt, Usage
from turnkeep.core.todos.items import written
from turnkeep.core.todos.passes import Nudge
from turnkeep.core.todos.prompt import BUDGET, prompt_for

log = logging.getLogger("turnkeep")

# About as many as the prompt's budget can show.
_ENTRIES = 600


async def todo_pass(engine: Engine, nudge: Nudge, attempt: int) -> bool:
    """Whether the small model gave an answer that could be used."""
    lists, agent = engine.backend.store.todos, engine.app.agents.get(nudge.agent)
    state = await lists.read(nudge.session)
    if not (state.is_due(nudge) and await lists.has_turn(nudge)):
        return False
    if not (agent and agent.todos):
        if attempt < engine.tuning.deploy_tries:
            raise NotDeployed(f"This worker keeps no todo list for {nudge.agent!r}.")
        return False
    caller = agent.todos.caller
    budget = min(BUDGET, caller.window // 2) if caller.window else BUDGET
    items, usage = None, Usage()
    try:
        prompt = prompt_for(state, nudge, await _links(engine, nudge), budget)
        reply = await _ask(engine, agent.todos, prompt)
    except (ModelFailure, StoreBehind, TimeoutError) as error:
        log.warning("A todo pass of turn %s failed: %s", nudge.turn, describe(error))
    else:
        items, usage = written(reply), reply.usage or usage
        if items is None:
            log.warning("A todo pass of turn %s gave a list that cannot be read.", nudge.turn)
    await lists.write(nudge, items, usage, now().isoformat())
    return items is not None


async def _links(engine: Engine, nudge: Nudge) -> list[Link]:
    chains = engine.backend.store.chains
    start = max(nudge.first if nudge.final else 1, nudge.rev - _ENTRIES + 1)
    links = await chains.read(nudge.session, start, nudge.rev)
    # Results whose reply is out of reach would be taken for another's.
    while links and links[0].entry.body.kind == "tool":
        del links[0]
    if nudge.first < start:
        return await chains.read(nudge.session, nudge.first, nudge.first) + links
    return links


async def _ask(engine: Engine, todos: Todos, prompt: Prompt) -> ModelReply:
    if not engine.stopping.is_set():
        request = asyncio.create_task(todos.caller.request(prompt, lambda _: None))
        stopping = asyncio.create_task(engine.stopping.wait())
        try:
            async with asyncio.timeout(engine.tuning.todo_timeout):
                await asyncio.wait([request, stopping], return_when=asyncio.FIRST_COMPLETED)
            if request.done():
                return request.result()
        finally:
            request.cancel()
            stopping.cancel()
    raise Unavailable("This worker is shutting down. The next one takes the todo pass.")
