"""Users' tools at work: judging a call, running it, and saying truly how it ended."""

import asyncio
import json
import logging
import re
from typing import Any

from pydantic_core import to_json

from turnkeep.activities.returned_files import result_with_files
from turnkeep.agents.agent import DEFAULT_LIMITS
from turnkeep.agents.app import App
from turnkeep.agents.approval import Resolution
from turnkeep.agents.builtin import Builtin
from turnkeep.agents.context import Context
from turnkeep.agents.invoking import invoke
from turnkeep.agents.tools import Tool, parse_args
from turnkeep.core import results
from turnkeep.core.asks import Checked
from turnkeep.core.batch import Plan, Refusal
from turnkeep.core.errors import InvalidInput, OutcomeUnknown, ToolError
from turnkeep.core.messages import ToolResult
from turnkeep.core.snapshot import Call
from turnkeep.core.wire import JsonObject, clip, storable
from turnkeep.telemetry import steps as telemetry

log = logging.getLogger("turnkeep")

_LOOKUP_SECONDS = 60.0
_APPROVAL_SECONDS = 60.0
# HTTP clients and drivers have their own classes for these, with no common base.
_DOUBTFUL = re.compile(
    r"Timeout|TimedOut|DeadlineExceeded|Connection|Disconnect|BrokenPipe|IncompleteRead|EOFError"
    r"|^(Network|Transport|Protocol|ChunkedEncoding|ClientPayload|URL|SSL)Error$"
)


def find(app: App, agent: str, name: str) -> Tool | None:
    return app.agents[agent].tools.get(name) if agent in app.agents else None


def describe(error: BaseException) -> str:
    return storable(clip(f"{type(error).__name__}: {error}".rstrip(": "), 4000))


def no_such_tool(app: App, call: Call) -> Refusal:
    names = app.agents[call.agent].tools if call.agent in app.agents else ()
    return Refusal(f"there is no tool {call.tool!r}. The tools are: {', '.join(names) or 'none'}.")


async def plan(app: App, tool: Tool, args: str | JsonObject) -> Plan | Refusal:
    mode, target = (tool.mode, tool.target) if isinstance(tool, Builtin) else (tool.effect, None)
    try:
        checked = tool.check(parse_args(args) if isinstance(args, str) else args)
    except Exception as error:
        why = error if isinstance(error, InvalidInput) else describe(error)
        return Refusal(f"invalid arguments for {tool.name}: {why}. Correct them.", mode)
    patience = asyncio.timeout(_APPROVAL_SECONDS)
    try:
        async with patience:
            policy = await tool.policy(checked.args)
    except (Exception, SystemExit) as error:
        why = f"it took over {_APPROVAL_SECONDS:g} s" if patience.expired() else describe(error)
        log.warning("The approval function of %s failed", tool.name, exc_info=True)
        return Refusal(f"the approval function of {tool.name} failed: {why}", mode)
    limits = app.agents[target].limits if target else DEFAULT_LIMITS
    own_limits = None if limits is DEFAULT_LIMITS else limits
    return Plan(
        mode,
        checked,
        tool.spec.schema,
        policy,
        target,
        own_limits,
        tool.task_queue,
        tool.substantive,
    )


async def execute(tool: Tool, ctx: Context, checked: Checked) -> ToolResult:
    """Run the body once. Status `unknown` means that its effect may have happened."""
    about = tool.name, ctx.agent, ctx.session, ctx.idempotency_key, checked.args
    return await telemetry.tool_run(*about, lambda: _execute(tool, ctx, checked))


async def _execute(tool: Tool, ctx: Context, checked: Checked) -> ToolResult:
    try:
        value = await tool.run(ctx, checked)
    except ToolError as error:
        return results.failed(str(error))
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        task = asyncio.current_task()
        if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
            raise
        log.warning("Tool %s raised %s", tool.name, describe(error))
        log.debug("The traceback of %s", tool.name, exc_info=True)
        if tool.effect != "read" and _leaves_doubt(error):
            return results.unknown(f"The tool raised {describe(error)}")
        return results.failed(describe(error))
    return _as_result(tool, value)


def timed_out(tool: Tool) -> ToolResult:
    why = f"The tool timed out after {tool.timeout:g} s."
    return results.failed(why) if tool.effect == "read" else results.unknown(why)


def _leaves_doubt(error: BaseException | None, depth: int = 8) -> bool:
    if error is None or not depth or isinstance(error, ToolError):
        return False
    if isinstance(error, OutcomeUnknown | asyncio.CancelledError):
        return True
    if any(_DOUBTFUL.search(kind.__name__) for kind in type(error).__mro__):
        return True
    inner = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    wrapped = error.__cause__ or error.__context__
    return any(_leaves_doubt(each, depth - 1) for each in (*inner, wrapped))


def _as_result(tool: Tool, value: Any) -> ToolResult:
    if isinstance(value, str):
        return results.of_text(value)
    try:
        if with_files := result_with_files(value):
            return with_files
        return results.of_text(to_json(value, inf_nan_mode="strings").decode(), is_json=True)
    except Exception as error:
        note = (
            f"The tool ran, but its result, a {type(value).__name__}, cannot be serialised as JSON "
            f"({clip(str(error), 200)}). Make {tool.name} return text or JSON-like data."
        )
        log.warning("%s", note)
        return results.of_text(_shown(value)).but(note=storable(note))


def _shown(value: object) -> str:
    try:
        return clip(repr(value), 16000)
    except Exception:
        return object.__repr__(value)


async def look_up(tool: Tool | None, ctx: Context, checked: Checked | None) -> Resolution | None:
    """What the tool can find out about a lost call. With None, a person is asked."""
    if not (tool and tool.lookup and checked):
        return None
    try:
        async with asyncio.timeout(_LOOKUP_SECONDS):
            found = await invoke(tool.lookup, ctx, json.loads(to_json(checked.args)))
        if found is None:
            return None
        if not isinstance(found, Resolution):
            raise TypeError(f"it returned {found!r}, not a Resolution or None")
        result = json.loads(to_json(found.result, inf_nan_mode="strings", fallback=repr))
    except Exception as error:
        log.warning("The lookup of %s failed, so a person is asked: %s", tool.name, describe(error))
        return None
    return Resolution(found.outcome, result)
