"""What the application's code chooses for a turn: its models, and the tools that it may use."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

from turnkeep.activities.scope import Scope
from turnkeep.agents.agent import Agent
from turnkeep.agents.builtin import FrontEndTool
from turnkeep.agents.flows.flow import Flow
from turnkeep.agents.model_choice import ModelChoice, is_model, is_model_function
from turnkeep.agents.tools import Enabled
from turnkeep.agents.user_code import invoke
from turnkeep.core.errors import InvalidInput, ModelFailure, describe
from turnkeep.core.turn.requests import Request

if TYPE_CHECKING:
    from pydantic_ai.settings import ModelSettings

    from turnkeep.agents.model import ModelCaller

log = logging.getLogger("turnkeep")

_SECONDS = 60.0


def has_fixed_tools(request: Request, agent: Agent) -> bool:
    return not (agent.toolsets or request.client_tools) and all(
        tool.enabled is None for tool in agent.tools.values()
    )


async def with_its_tools(scope: Scope, agent: Agent) -> Agent:
    """`agent` with just the tools that this turn may use now, each with a live connection.

    Raises `Unavailable` while a toolset is down, and `InvalidInput` for a fault in the app.
    """
    if has_fixed_tools(scope.request, agent):
        return agent
    tools = [t for t in agent.tools.values() if await _is_enabled(scope, t.enabled, t.name)]
    for toolset in agent.toolsets:
        if await _is_enabled(scope, toolset._enabled, "a toolset"):
            tools += await scope.worker.toolsets.tools(toolset, scope.context())
    # A front end cannot stand in for one of the app's tools, even one that is disabled.
    taken = {*agent.tools, *(tool.name for tool in tools)}
    given = [] if isinstance(agent, Flow) else scope.request.client_tools or []
    offered = {each.name: each for each in given if each.name not in taken}
    for name in taken.intersection(each.name for each in given):
        _warn_once_of_clash(agent.name, name)
    return agent._with_tools([*tools, *map(FrontEndTool, offered.values())])


@cache
def _warn_once_of_clash(agent: str, tool: str) -> None:
    log.warning("%s has its own %s, so the front end's is not offered. Rename one.", agent, tool)


async def _is_enabled(scope: Scope, enabled: Enabled | None, name: str) -> bool:
    what = f"The `enabled` function of {name}"
    return enabled is None or bool(await _choose(scope, enabled, what, InvalidInput))


async def caller_for(
    scope: Scope, choice: ModelChoice, owner: str, settings: "ModelSettings | None" = None
) -> "ModelCaller":
    """Raises `ModelFailure` if the app's function does not give a model."""
    model: Any = choice
    if not is_model_function(model):
        return scope.worker.models.caller(model, settings)
    what = f"The model function of {owner}"
    model = await _choose(scope, model, what, ModelFailure)
    if not is_model(model):
        raise ModelFailure(
            f"{what} returned a {type(model).__name__}. Return a pydantic-ai model, or its name."
        )
    caller = scope.worker.models.caller(model, settings)
    if isinstance(model, str):
        # The first use of a name imports the provider's SDK. The request reports any failure.
        with suppress(ModelFailure):
            await asyncio.to_thread(caller.check)
    return caller


async def _choose(
    scope: Scope, function: Callable[..., Any], what: str, failure: type[Exception]
) -> Any:
    timeout = asyncio.timeout(_SECONDS)
    try:
        async with timeout:
            with scope.reading(what) as ctx:
                return await invoke(function, ctx)
    except Exception as error:
        log.warning("%s failed", what, exc_info=True)
        why = f"took over {_SECONDS:g} s" if timeout.expired() else f"raised {describe(error)}"
        raise failure(f"{what} {why}. Fix it, then retry the turn.") from error
