"""Computes a call's preview: for an ask, and again just before the call runs."""

import asyncio
import json
import logging
from dataclasses import astuple

from turnkeep.activities.scope import Scope
from turnkeep.activities.signals import unless_signalled
from turnkeep.activities.tools.secrets import secrets_for
from turnkeep.agents.diff import Diff, has_changed_lines
from turnkeep.agents.tools import Tool
from turnkeep.agents.user_code import invoke
from turnkeep.core.arguments import secrets_in
from turnkeep.core.asks.models import PreviewKind, ValidatedArgs
from turnkeep.core.asks.previews import Preview, differ
from turnkeep.core.errors import InvalidInput, ToolError, describe
from turnkeep.core.flows.secrets import scrubbed
from turnkeep.core.turn.snapshot import CallRecord
from turnkeep.core.wire import canonical
from turnkeep.store import Claim

log = logging.getLogger("turnkeep")

_SECONDS = 60.0


class PreviewChanged(Exception):
    """The call must not run. `found` is None if the tool no longer has a preview."""

    def __init__(self, found: Preview | None) -> None:
        self.found = found


async def look_again(
    scope: Scope,
    tool: Tool,
    validated: ValidatedArgs,
    record: CallRecord,
    claim: Claim,
    inputs_version: int,
) -> None:
    """Raises `PreviewChanged`, or `Signalled` if a cancel or a pause comes while the preview runs.

    Costs nothing for a call that no person was asked about.
    """
    if not record.let_through:
        return
    found = None
    if tool.preview:
        work = preview_of(scope, tool, validated)
        found = await unless_signalled(scope.worker.backend, claim, inputs_version, work)
    if differ(record.preview, found):
        raise PreviewChanged(found)


async def preview_of(scope: Scope, tool: Tool, validated: ValidatedArgs) -> Preview | None:
    """None if the tool has no preview. Whatever goes wrong in the app's code is a failed one."""
    if tool.preview is None:
        return None
    secrets = await _secrets(scope, tool, validated)
    limit = min(tool.timeout, _SECONDS)
    timeout = asyncio.timeout(limit)
    try:
        async with timeout:
            with scope.reading(f"The preview of {tool.name}") as ctx:
                returned = await invoke(tool.preview, ctx, json.loads(canonical(validated.args)))
            if not isinstance(returned, Diff):
                return _of_text(returned, secrets)
            # In a thread, since comparing long texts takes seconds.
            preview: Preview = await invoke(_of_diff, returned, secrets)
            return preview
    except Exception as error:
        if timeout.expired():
            why = f"it took over {limit:g} s."
        else:
            why = scrubbed(describe(error), secrets)
            if isinstance(error, ToolError | InvalidInput):
                why = why.partition(": ")[2] or why
        log.warning("The preview of %s failed: %s", tool.name, why)
        log.debug("The traceback of %s's preview", tool.name, exc_info=True)
        return Preview.failed(why)


async def _secrets(scope: Scope, tool: Tool, validated: ValidatedArgs) -> dict[str, str]:
    """The call's secrets, to remove from the preview's text.

    The preview function gets them masked, but may read one from where an earlier call put it.
    """
    given = secrets_in(validated.input, tool.spec.schema)
    values = {each: each for each in given if each and isinstance(each, str)}
    return values | (await secrets_for(scope, validated) or {})


def _of_diff(diff: Diff, secrets: dict[str, str]) -> Preview:
    whole = str(diff)
    # Masked before they are compared, which would break up a secret of several lines.
    masked = Diff(*(each and scrubbed(each, secrets) for each in astuple(diff)))
    if has_changed_lines(diff) and not has_changed_lines(masked):
        return Preview.of("text", whole, "Only a secret changes.")
    kind: PreviewKind = "diff" if has_changed_lines(diff) else "text"
    return Preview.of(kind, whole, whole if masked == diff else str(masked))


def _of_text(value: object, secrets: dict[str, str]) -> Preview:
    if not isinstance(value, str):
        returned = "None" if value is None else f"a {type(value).__name__}"
        raise InvalidInput(f"it returned {returned}, not text or a Diff.")
    if not value.strip():
        raise InvalidInput("it returned no words.")
    return Preview.of("text", value, scrubbed(value, secrets))
