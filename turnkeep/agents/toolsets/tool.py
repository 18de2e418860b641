"""Adapts one tool of a pydantic-ai toolset to the engine's `Tool`."""

import inspect
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NoReturn, Unpack

from pydantic import ValidationError
from pydantic_ai import RunContext, ToolDefinition, ToolReturn
from pydantic_ai.exceptions import ApprovalRequired, ModelRetry, ToolFailed
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.toolsets import (
    AbstractToolset,
    ApprovalRequiredToolset,
    PrefixedToolset,
    RenamedToolset,
    ToolsetTool,
    WrapperToolset,
)
from pydantic_ai.usage import RunUsage

from turnkeep.agents.context import Context
from turnkeep.agents.tools import Options, ReportedFailure, Tool
from turnkeep.agents.user_code import invoke
from turnkeep.core.arguments import masked
from turnkeep.core.asks.models import Policy, ValidatedArgs
from turnkeep.core.errors import InvalidInput, ToolError
from turnkeep.core.messages import ToolSpec
from turnkeep.core.schemas import check_against
from turnkeep.core.wire import JsonObject, canonical


def _no_model(*_: object) -> NoReturn:
    raise ToolError("A toolset cannot call the agent's model. Give it a model of its own.")


_NO_MODEL = FunctionModel(_no_model)


def run_context(ctx: Context | None = None, **fields: Any) -> RunContext[Any]:
    return RunContext(deps=ctx, model=_NO_MODEL, usage=RunUsage(), **fields)


class NotConnected(ToolError):
    """The call found no connection, so it was never sent."""


class ExternalTool(Tool):
    def __init__(
        self,
        name: str,
        toolset: AbstractToolset[Any],
        tool: ToolsetTool[Any],
        **options: Unpack[Options],
    ) -> None:
        super().__init__(name, **options)
        self._toolset = toolset
        self._tool = tool
        self._args_needing_approval: set[str] = set()
        self._unmasked: dict[str, JsonObject] = {}
        # Neither a server nor a thread is sure to stop when asked.
        self.interruptible = getattr(tool, "is_async", False)

    @property
    def spec(self) -> ToolSpec:
        definition = self._tool.tool_def
        return ToolSpec(self.name, definition.description or "", definition.parameters_json_schema)

    def check(self, args: JsonObject) -> ValidatedArgs:
        # The validator of an MCP tool accepts anything.
        check_against(self.spec.schema, args)
        self._typed(args)
        shown = masked(args, self.spec.schema)
        if shown != args:
            self._unmasked[canonical(shown)] = args
        return ValidatedArgs(args=shown, source=None if shown == args else args)

    def _typed(self, args: JsonObject) -> Any:
        try:
            return self._tool.args_validator.validate_json(canonical(args))
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:10])
            raise InvalidInput("; ".join(faults)) from None

    async def policy(self, ctx: Context, args: JsonObject) -> Policy | None:
        given = self._unmasked.get(canonical(args), args)
        policy = await super().policy(ctx, given)
        if policy is None and await self._toolset_requires_approval(ctx, given):
            policy = Policy()
        if policy is not None:
            self._args_needing_approval.add(canonical(args))
        return policy

    async def _toolset_requires_approval(self, ctx: Context, args: JsonObject) -> bool:
        if self._tool.tool_def.kind == "unapproved":
            return True
        for wrapper, definition in _approval_wrappers(self._toolset, self._tool):
            context = run_context(ctx, tool_name=definition.name)
            if await invoke(wrapper.approval_required_func, context, definition, self._typed(args)):
                return True
        return False

    async def run(self, ctx: Context, validated: ValidatedArgs) -> Any:
        return await self._call(self._toolset, self._tool, ctx, validated)

    async def _call(
        self,
        toolset: AbstractToolset[Any],
        tool: ToolsetTool[Any],
        ctx: Context,
        validated: ValidatedArgs,
    ) -> Any:
        args = self._typed(validated.input)
        context = run_context(
            ctx,
            tool_name=tool.tool_def.name,
            tool_call_id=ctx.idempotency_key,
            # A call that needs approval reaches `run` only once it is approved.
            tool_call_approved=canonical(validated.args) in self._args_needing_approval,
            run_id=ctx.turn,
            conversation_id=ctx.session,
        )
        called = False
        try:
            validate = tool.args_validator_func
            if validate and inspect.isawaitable(validating := validate(context, **args)):
                await validating
            called = True
            value = await toolset.call_tool(tool.tool_def.name, args, context, tool)
        except ApprovalRequired:
            raise ToolError(
                f"{self.name} asked for approval after it had started, which is too late. "
                f"Its developer must set Toolset(approval={{{self.name!r}: True}})."
            ) from None
        except (ModelRetry, ToolFailed) as error:
            raise (ReportedFailure if called else ToolError)(error.message) from error
        if not isinstance(value, ToolReturn):
            return value
        more = [value.content] if isinstance(value.content, str) else value.content
        return [value.return_value, *more] if more else value.return_value


def _approval_wrappers(
    toolset: AbstractToolset[Any], tool: ToolsetTool[Any]
) -> Iterator[tuple[ApprovalRequiredToolset[Any], ToolDefinition]]:
    """The `.approval_required()` wrappers around a tool, each with the definition that it sees."""
    definition = tool.tool_def
    while isinstance(toolset, WrapperToolset):
        if isinstance(toolset, ApprovalRequiredToolset):
            yield toolset, definition
        elif isinstance(toolset, PrefixedToolset):
            definition = replace(
                definition, name=definition.name.removeprefix(f"{toolset.prefix}_")
            )
        elif isinstance(toolset, RenamedToolset):
            definition = replace(
                definition, name=toolset.name_map.get(definition.name, definition.name)
            )
        toolset = toolset.wrapped
    # The tools of a `CombinedToolset` say which member they come from.
    member, inner = getattr(tool, "source_toolset", None), getattr(tool, "source_tool", None)
    if member and inner:
        yield from _approval_wrappers(member, inner)
