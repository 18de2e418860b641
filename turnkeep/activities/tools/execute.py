"""Runs a user's tool, and tells a definite failure from an effect that may have happened."""

import logging
from collections.abc import Mapping
from typing import Any

from pydantic_core import to_json

from turnkeep.activities.tools.doubt import may_have_happened
from turnkeep.activities.tools.returned_files import result_with_files
from turnkeep.agents.context import Context
from turnkeep.agents.tools import ReportedFailure, Tool
from turnkeep.agents.user_code import contained
from turnkeep.core.asks.models import ValidatedArgs
from turnkeep.core.errors import ToolError, describe
from turnkeep.core.flows.secrets import opened, scrubbed
from turnkeep.core.messages import ToolResult
from turnkeep.core.text import clip, storable
from turnkeep.core.turn import results

log = logging.getLogger("turnkeep")

_NONE: Mapping[str, str] = {}
_PARTLY_DONE = "The tool may have done part of its work."


async def run_tool(
    tool: Tool, ctx: Context, validated: ValidatedArgs, secrets: Mapping[str, str] = _NONE
) -> ToolResult:
    """Run it once. Status `unknown` means that its effect may have happened.

    `secrets` has the values of the handles among the arguments. No error may quote one.
    """
    if secrets:
        validated = validated.replace(source=opened(validated.input, tool.spec.schema, secrets))
    try:
        value = await contained(tool.run(ctx, validated))
    except ToolError as error:
        return results.failed(scrubbed(str(error), secrets))
    except Exception as error:
        return _raised(tool, error, secrets)
    return _as_result(tool, value)


def _raised(tool: Tool, error: Exception, secrets: Mapping[str, str]) -> ToolResult:
    if isinstance(error, ReportedFailure):
        text = scrubbed(str(error), secrets)
        why = f"The tool reported: {storable(clip(text, 4000))}"
    else:
        text = scrubbed(describe(error), secrets)
        why = f"The tool raised {text}"
        log.warning("Tool %s raised %s", tool.name, text)
        log.debug("The traceback of %s", tool.name, exc_info=error)
    if tool.effect == "read":
        return results.failed(text)
    if tool.on_error == "ask" or may_have_happened(error):
        return results.unknown(why)
    return results.failed(text).replace(note=_PARTLY_DONE)


def timed_out(tool: Tool) -> ToolResult:
    why = f"The tool timed out after {tool.timeout:g} s."
    return results.failed(why) if tool.effect == "read" else results.unknown(why)


def _as_result(tool: Tool, value: Any) -> ToolResult:
    if isinstance(value, str):
        return results.of_text(value)
    try:
        if with_files := result_with_files(value):
            return with_files
        return results.of_text(to_json(value, inf_nan_mode="strings").decode(), is_json=True)
    except BaseException as error:  # Serialising runs users' code, which may even exit.
        note = (
            f"The tool ran, but its result, a {type(value).__name__}, cannot be serialised as JSON "
            f"({clip(str(error), 200)}). Make {tool.name} return text or JSON-like data."
        )
        log.warning("%s", note)
        return results.of_text(_shown(value)).replace(note=storable(note), cause="incomplete")


def _shown(value: object) -> str:
    try:
        return clip(repr(value), 16000)
    except BaseException:
        return object.__repr__(value)
