"""Copies of an app, its agents and its tools, to change for a test. The user's own stay as they are."""

import copy
import inspect
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import AsyncContextDecorator, ContextDecorator, nullcontext
from functools import partial, wraps
from typing import Any

from pydantic_ai.models import Model

from turnkeep.agents.agent import Agent
from turnkeep.agents.builtin import Builtin
from turnkeep.agents.context import Context
from turnkeep.agents.deps import checked_deps
from turnkeep.agents.flows.context import FlowContext
from turnkeep.agents.flows.flow import Flow
from turnkeep.agents.guard import Guard, defining
from turnkeep.agents.tools import Tool
from turnkeep.agents.user_code import invoke
from turnkeep.app import App
from turnkeep.core.asks.models import ValidatedArgs
from turnkeep.core.errors import InvalidInput
from turnkeep.core.flows.secrets import handles_in, opened
from turnkeep.core.messages import ToolResult
from turnkeep.core.wire import JsonObject

APPS_OWN = object()
"""The default of `deps=`, since None is a value that a test may give."""


def _copy_of(app: App) -> App:
    if not isinstance(app, App):
        raise InvalidInput(f"{app!r} is not an App. Give one: App(agent).")
    return copy.copy(app)


def with_deps(app: App, deps: object) -> App:
    copied = _copy_of(app)
    if isinstance(deps, AsyncContextDecorator | ContextDecorator) or inspect.iscoroutine(deps):
        raise InvalidInput("deps= takes the function or a ready value. Write deps=f, not deps=f().")
    # Not `callable`: a mock, a session factory and an ASGI app are all ready values.
    if inspect.isroutine(deps) or isinstance(deps, partial | type):
        copied.deps = checked_deps(deps)
    elif deps is not APPS_OWN:
        # The test owns a ready value, so it is neither entered nor closed.
        copied.deps = lambda: nullcontext(deps)
    return copied


def with_models(app: App, models: Mapping[str, Model]) -> App:
    copied = _copy_of(app)
    check_known(models, app.agents, "agent")
    copied.agents = {name: copy.copy(agent) for name, agent in app.agents.items()}
    copied.first = copied.agents[app.first.name]
    for name, agent in copied.agents.items():
        agent.workspace = None  # a test must leave no checkpoint in the user's repository
        agent.toolsets = [copy.copy(each) for each in agent.toolsets]
        for toolset in agent.toolsets:
            toolset._task_queue = None  # the test has one worker
        if name in models:
            if isinstance(agent, Flow):
                raise InvalidInput(
                    f"{name} is a flow, so it has no model. Name the agents it runs."
                )
            # Summaries and todo lists would ask a real model, or use up the script.
            agent.model, agent.compaction, agent.todos = models[name], None, None
    return copied


def change_tools(copied: App, change: Callable[[Agent, Tool], Tool]) -> None:
    for agent in copied.agents.values():
        agent.tools = {name: change(agent, tool) for name, tool in agent.tools.items()}


def with_body(tool: Tool, run: Callable[[Context, ValidatedArgs], Awaitable[Any]]) -> Tool:
    """A copy of `tool` that calls `run` instead, on the test's one worker."""
    copied = copy.copy(tool)
    vars(copied).update(run=run, task_queue=None)
    return copied


def without_secrets(tool: Tool) -> Tool:
    """For a copy that does not run: it takes the handles of secrets that are long gone."""
    check = tool.check

    def check_without(args: JsonObject) -> ValidatedArgs:
        return check(opened(args, tool.spec.schema, dict.fromkeys(handles_in(args), "secret")))

    vars(tool).update(check=check_without)
    return tool


def change_results(flow: Flow[Any], change: Callable[[ToolResult], ToolResult]) -> None:
    """Have the function of a flow's copy read each of its calls' results through `change`."""
    function = flow.function

    @wraps(function)
    async def run(ctx: FlowContext, /, *args: Any, **kwargs: Any) -> Any:
        submit = ctx._recorder.submit

        def changed(tool: str, given: JsonObject, read: Any, answer_type: Any = None) -> Any:
            return submit(tool, given, lambda result: read(change(result)), answer_type)

        vars(ctx._recorder).update(submit=changed)
        return await function(ctx, *args, **kwargs)

    vars(flow).update(signature=flow.signature, returns=flow.returns, function=run)


def keep_from_replacing(copied: App, is_recorded_result: Callable[[str], bool]) -> None:
    """Recorded text has been through the guards. They may reject it, but not change it again."""

    def stand_in(guard: Guard) -> Guard:
        async def run(method: str, ctx: Context, *args: Any) -> Any:
            replacement = await invoke(getattr(guard, method), ctx, *copy.deepcopy(args))
            return replacement if method == "result" and not is_recorded_result(args[-1]) else None

        changed = copy.copy(guard)
        methods = [each for each in ("message", "result", "answer") if defining([guard], each)]
        vars(changed).update({method: partial(run, method) for method in methods})
        return changed

    copied.guards = [stand_in(guard) for guard in copied.guards]
    for agent in copied.agents.values():
        agent.guards = [stand_in(guard) for guard in agent.guards]


def start_from(copied: App, first: JsonObject) -> None:
    """Give new sessions this state, since a default factory would give another."""
    if model := copied.state:

        def load(stored: JsonObject | None, **options: Any) -> Any:
            return model.load(first if stored is None else stored, **options)

        try:
            load(None)
        except InvalidInput as error:
            raise InvalidInput(
                f"The recorded state does not fit {model.name}: {error} Export a newer session."
            ) from None
        copied.state = copy.copy(model)
        vars(copied.state).update(load=load)


def own_tools(app: App) -> set[str]:
    tools = (tool for agent in app.agents.values() for tool in agent.tools.values())
    return {tool.name for tool in tools if not isinstance(tool, Builtin)}


def check_known(names: Collection[str], known: Collection[str], what: str) -> None:
    if unknown := sorted(set(names) - set(known)):
        choices = ", ".join(sorted(known)) or "none"
        raise InvalidInput(f"The app has no {what} {unknown[0]!r}. It has: {choices}.")
