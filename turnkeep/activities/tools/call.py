"""One run of a call: its context, its progress, its change to the state, and its result's guards."""

import asyncio
import json
import logging
from collections.abc import Callable, Mapping

from pydantic_core import to_json

from turnkeep.activities.guards import Guards
from turnkeep.activities.scope import Scope
from turnkeep.activities.tools import execute
from turnkeep.activities.tools.progress import Progress
from turnkeep.agents.approval import Resolution
from turnkeep.agents.context import Context
from turnkeep.agents.tools import Tool
from turnkeep.agents.user_code import invoke
from turnkeep.core.asks.models import ValidatedArgs
from turnkeep.core.errors import InvalidInput, TooLarge, describe
from turnkeep.core.messages import ToolResult
from turnkeep.core.turn import results
from turnkeep.core.wire import JsonObject
from turnkeep.telemetry import steps as telemetry

log = logging.getLogger("turnkeep")

_LOOKUP_SECONDS = 60.0


async def run_call(
    scope: Scope,
    tool: Tool,
    validated: ValidatedArgs,
    secrets: Mapping[str, str] | None,
    on_return: Callable[[], object],
) -> tuple[ToolResult, JsonObject | None]:
    """The result, and the session's state if the tool changed it.

    `on_return` is called once the tool itself is done: its timeout does not cover the guards.
    """
    assert scope.call
    if secrets is None:
        on_return()
        return results.invalid(
            "its secret was removed when an earlier turn ended. Start the flow again."
        ), None
    progress, state = Progress(scope, scope.call), None
    ctx = scope.context(progress.report)
    before = scope.state_in(ctx)

    async def run() -> ToolResult:
        nonlocal state
        try:
            result = await execute.run_tool(tool, ctx, validated, secrets)
            on_return()
            await progress.flush()
        finally:
            progress.close()
        scope.warn_if_context_changed(ctx, f"The tool {tool.name}")
        try:
            state = _state_after(scope, tool, ctx, before) if result.status == "ok" else None
        except (InvalidInput, TooLarge) as why:
            note = f"{tool.name} ran, but its change to the session's state was not kept: {why}"
            log.warning("%s", note)
            is_read = tool.effect == "read"
            result = results.failed(note) if is_read else results.with_note(result, note)
        return await Guards(scope).result(tool.name, result)

    about = tool.name, ctx.agent, ctx.session, ctx.idempotency_key, validated.args
    return await telemetry.tool_run(*about, run), state


def _state_after(
    scope: Scope, tool: Tool, ctx: Context, before: JsonObject | None
) -> JsonObject | None:
    if (model := scope.worker.app.state) is None:
        return None
    if tool.effect != "read" and not scope.request.parents:
        state = model.to_store(ctx.state, scope.state)
        return None if state == scope.state else state
    if scope.state_in(ctx) == before:
        return None
    raise InvalidInput(
        "a sub-agent has a read-only copy. Return the value to the agent above."
        if scope.request.parents
        else 'a `read` tool cannot change it. Give the tool effect="idempotent".'
    )


async def look_up(
    scope: Scope, tool: Tool | None, validated: ValidatedArgs | None
) -> tuple[Resolution | None, JsonObject | None]:
    """What the tool can find out about a lost call, and the state as its lookup left it.

    With no resolution, a person is asked.
    """
    if not (tool and tool.lookup and validated):
        return None, None
    ctx = scope.context()
    before = scope.state_in(ctx)
    try:
        async with asyncio.timeout(_LOOKUP_SECONDS):
            found = await invoke(tool.lookup, ctx, json.loads(to_json(validated.args)))
        if found is None:
            return None, None
        if not isinstance(found, Resolution):
            raise TypeError(f"it returned {found!r}, not a Resolution or None")
        result = json.loads(to_json(found.result, inf_nan_mode="strings", fallback=repr))
        state = _state_after(scope, tool, ctx, before)
    except Exception as error:
        log.warning("The lookup of %s failed, so a person is asked: %s", tool.name, describe(error))
        return None, None
    return Resolution(found.outcome, await Guards(scope).given_result(tool.name, result)), state
