"""Validates a call against its tool's code, and asks that code and the guards whether it may run."""

import asyncio
import dataclasses
import logging
import re

from turnkeep.activities.choices import with_its_tools
from turnkeep.activities.guards import Guards
from turnkeep.activities.scope import Scope, check_state, load_state
from turnkeep.activities.worker_context import WorkerContext
from turnkeep.agents.agent import DEFAULT_LIMITS, Agent
from turnkeep.agents.builtin import Builtin
from turnkeep.agents.tools import Tool, parse_args
from turnkeep.core.arguments import with_exact_decimals
from turnkeep.core.asks.models import ValidatedArgs
from turnkeep.core.asks.policies import combined
from turnkeep.core.errors import InvalidInput, Rejected, describe
from turnkeep.core.flows.secrets import check_handles
from turnkeep.core.session.chain import Head
from turnkeep.core.text import clip, storable
from turnkeep.core.turn.gates import InvalidCall, ValidCall
from turnkeep.core.turn.snapshot import Call, CallKind, GuardVerdict
from turnkeep.core.turn.transaction import Journal
from turnkeep.core.wire import JsonObject, canonical, digest

log = logging.getLogger("turnkeep")

_APPROVAL_SECONDS = 60.0
_DESCRIPTION_CHARS = 2000
# A float holds any number of 15 digits.
_LONG_NUMBER = re.compile(r"[0-9.]{16}")


def no_such_tool(agent: Agent | None, call: Call) -> InvalidCall:
    names = ", ".join(agent.tools if agent else ()) or "none"
    return InvalidCall(f"there is no tool {call.tool!r}. The tools are: {names}.")


def _parsed(text: str, tool: Tool) -> JsonObject:
    args = parse_args(text)
    return with_exact_decimals(text, tool.spec.schema) if _LONG_NUMBER.search(text) else args


def check_args(tool: Tool, args: str | JsonObject) -> ValidatedArgs | InvalidCall:
    try:
        args = _parsed(args, tool) if isinstance(args, str) else args
        check_handles(args, tool.spec.schema)
        return tool.check(args)
    except BaseException as error:  # A validator may even exit.
        why = error if isinstance(error, InvalidInput) else describe(error)
        return InvalidCall(f"invalid arguments for {tool.name}: {why}. Correct them.", _kind(tool))


def _kind(tool: Tool) -> CallKind:
    return tool.kind if isinstance(tool, Builtin) else tool.effect


async def validate_call(
    scope: Scope, tool: Tool, args: str | JsonObject
) -> ValidCall | InvalidCall:
    if isinstance(validated := check_args(tool, args), InvalidCall):
        return validated
    kind, target = _kind(tool), tool.target if isinstance(tool, Builtin) else None
    timeout = asyncio.timeout(_APPROVAL_SECONDS)
    try:
        async with timeout:
            with scope.reading(f"The approval function of {tool.name}") as ctx:
                policy = await tool.policy(ctx, validated.args)
    except Exception as error:
        why = f"it took over {_APPROVAL_SECONDS:g} s" if timeout.expired() else describe(error)
        log.warning("The approval function of %s failed", tool.name, exc_info=True)
        return InvalidCall(f"the approval function of {tool.name} failed: {why}", kind)
    limits = scope.worker.app.agents[target].limits if target else DEFAULT_LIMITS
    own_limits = None if limits is DEFAULT_LIMITS else limits
    return ValidCall(
        kind,
        validated,
        tool.spec.schema,
        [policy] if policy else [],
        target,
        own_limits,
        tool.task_queue,
        tool.substantive,
        connection=tool.connection,
        plan=tool.plan(validated) if isinstance(tool, Builtin) else None,
        description=description_of(tool),
    )


def description_of(tool: Tool) -> str | None:
    return storable(clip(tool.spec.description, _DESCRIPTION_CHARS)) or None


async def guard_call(
    scope: Scope, valid: ValidCall, known: GuardVerdict | None
) -> ValidCall | InvalidCall:
    """Add what the call guards say. They run again after a wait, or if what they saw has changed."""
    guards, call = Guards(scope), scope.call
    assert call
    if valid.kind == "output" or not guards.on("call"):
        return valid
    names = [type(guard).__qualname__ for guard in guards.on("call")]
    about = digest(canonical([valid.validated.input, scope.state, names]))
    if call.stage == "new" or known is None or known.about != about:
        try:
            known = GuardVerdict(
                about=about, policies=await guards.call(call.tool, valid.validated.args)
            )
        except Rejected as why:
            return InvalidCall(f"the call was rejected: {why}", cause="rejected")
    policies = combined([*valid.policies, *known.policies])
    return dataclasses.replace(valid, policies=policies, guard_verdict=known)


async def tool_for(
    worker: WorkerContext, journal: Journal, call: Call
) -> tuple[Scope, Tool | None]:
    """For an activity other than `advance`. Raises `Unavailable` or `InvalidInput`."""
    await load_state(worker, journal, Head())
    check_state(worker, journal)
    scope, agent = Scope.of(worker, journal, call.agent, call), worker.app.agents.get(call.agent)
    return scope, (await with_its_tools(scope, agent)).tools.get(call.tool) if agent else None
