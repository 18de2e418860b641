"""A user's app under test: a blocking client, and a worker that can be cut off and started again."""

import asyncio
import threading
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from datetime import timedelta
from typing import Any, Self, Unpack

from pydantic_ai.models import Model
from pydantic_core import to_jsonable_python

from turnkeep import blocking
from turnkeep.agents.builtin import Builtin
from turnkeep.agents.context import Context
from turnkeep.agents.signature import plain
from turnkeep.agents.tools import Tool
from turnkeep.app import App
from turnkeep.blocking.portal import Portal
from turnkeep.client import connect
from turnkeep.clock import now
from turnkeep.core.asks.models import Ask, Outcome, ValidatedArgs
from turnkeep.core.errors import InvalidInput
from turnkeep.core.turn.state import TurnState
from turnkeep.core.wire import canonical
from turnkeep.settings import Settings
from turnkeep.testing import standins, waiting
from turnkeep.testing.options import (
    ApproveOptions,
    Decider,
    DenyOptions,
    ResolveOptions,
    ResumeOptions,
    SendOptions,
)
from turnkeep.testing.scripted import Reply, ScriptedModel
from turnkeep.workers import Tuning, running

_NO_DRAIN = Tuning(drain=0, model_tries=6, model_backoff=0.01)
_ADMIN = ("admin",)


class Rig:
    """Runs an app in a test: it sends messages, decides asks and crashes the worker.

    Get one from the `turnkeep_rig` fixture.

    Args:
        models: maps an agent's name to a model or a list of scripted replies. Other agents keep
            their own models.
        deps: replaces the app's dependencies. Give a value, or a function as for `App(deps=)`.
        timeout: the seconds that each wait may take.
    """

    def __init__(
        self,
        app: App,
        settings: Settings,
        *,
        models: Mapping[str, Model | Sequence[Reply]] | None = None,
        deps: object = standins.APPS_OWN,
        timeout: float = 60.0,
    ) -> None:
        self._app = standins.with_deps(app, deps)
        self._settings, self._timeout = settings, timeout
        self._models = {name: _model(name, given) for name, given in (models or {}).items()}
        self._worker: Portal | None = None
        self._crash_tool: str | None = None
        self._crash_point_reached = threading.Event()
        self._portal = Portal(connect(settings=settings))
        self.client = blocking.Client(self._portal, self._portal.value)
        """The blocking client, for anything that the rig has no method for."""
        try:
            self.restart()
        except BaseException:
            self.client.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self.client:
            self.crash()

    def send(
        self, text: str | None = None, *, session: str = "test", **options: Unpack[SendOptions]
    ) -> blocking.Turn:
        """Start a turn, with the options of `Session.send`."""
        return self.client.session(session).send(text, **options)

    def wait(self, turn: blocking.Turn) -> TurnState:
        """Wait until the turn has ended, has an ask, or is waiting only for sleeps and events."""
        return self._portal.call(
            lambda: waiting.until_idle(self._portal.value, turn.id, self._timeout)
        )

    def ask(self, turn: blocking.Turn) -> Ask:
        """Wait for the turn's next ask. The test fails if the turn ends or stalls without one."""
        state = self._wait_past_short_sleeps(turn)
        if state.ended:
            detail = state.error or state.output
            raise AssertionError(f"The turn is {state.status} and asks nothing: {detail!r}")
        if not state.asks:
            raise AssertionError(waiting.where_it_stands(state))
        return state.asks[0]

    def result(self, turn: blocking.Turn) -> TurnState:
        """Wait for the turn's end. It fails the test if the turn stops at an ask or a long wait."""
        state = self._wait_past_short_sleeps(turn)
        if not state.ended:
            raise AssertionError(waiting.where_it_stands(state))
        return state

    def _wait_past_short_sleeps(self, turn: blocking.Turn) -> TurnState:
        deadline = now() + timedelta(seconds=self._timeout)

        def is_stuck(state: TurnState) -> bool:
            times = [wait.until for wait in state.waits] or [state.due_at]
            return all(time is None or time > deadline for time in times)

        return self._portal.call(
            lambda: waiting.until_idle(self._portal.value, turn.id, self._timeout, is_stuck)
        )

    def notify(
        self, turn: blocking.Turn, name: str, data: Any = None, *, key: str | None = None
    ) -> None:
        """Send an event to the turn's session. It is kept until a flow waits for it."""
        self.client.session(turn.session_id()).notify(name, data, key=key)

    def skip_sleep(self, turn: blocking.Turn) -> None:
        """When the turn is idle, end the sleep, event timeout or send delay that is due first."""
        self._portal.call(lambda: waiting.skip(self._portal.value, turn.id, self._timeout))

    def approve(self, turn: blocking.Turn, **options: Unpack[ApproveOptions]) -> Ask:
        """Wait for the next ask and approve it, as an admin unless `by` and `roles` say otherwise."""
        return self._decide(turn, verdict="approve", **options)

    def deny(self, turn: blocking.Turn, **options: Unpack[DenyOptions]) -> Ask:
        """Wait for the next ask and deny it, so that its call does not run."""
        return self._decide(turn, verdict="deny", **options)

    def resolve(
        self, turn: blocking.Turn, outcome: Outcome, **options: Unpack[ResolveOptions]
    ) -> Ask:
        """Wait for the next ask, about an unknown outcome, and say what happened to the call."""
        return self._decide(turn, verdict="resolve", outcome=outcome, **options)

    def answer(self, turn: blocking.Turn, text: object, **options: Unpack[Decider]) -> Ask:
        """Answer the next question, or give a call that awaits approval a result and skip it.

        A string is given as a person would type it, and any other value as its JSON.
        """
        return self._decide(turn, verdict="answer", text=_as_text(text), **options)

    def resume(self, turn: blocking.Turn, **options: Unpack[ResumeOptions]) -> Ask:
        """Wait for the turn to stop at a breakpoint, and continue it."""
        return self._decide(turn, verdict="resume", **options)

    def _decide(self, turn: blocking.Turn, **fields: Any) -> Ask:
        ask = self.ask(turn)
        fields = {"ask": ask.id, "by": "tester", "roles": _ADMIN, **fields}
        self.client.inbox.decide(**fields)
        return ask

    def crash(self) -> None:
        """Stop the worker abruptly: running steps are cancelled, and its caches are dropped."""
        worker, self._worker = self._worker, None
        if worker:
            worker.close()

    @contextmanager
    def crash_after(self, tool: str) -> Iterator[None]:
        """After the block, wait for `tool` to return, and crash before its result is recorded."""
        standins.check_known([tool], standins.own_tools(self._app), "tool")
        self._crash_point_reached.clear()
        self._crash_tool = tool
        try:
            yield
            if not self._crash_point_reached.wait(self._timeout):
                raise AssertionError(f"{tool} did not return within {self._timeout:g} s.")
            self.crash()
        finally:
            self._crash_tool = None

    def restart(self) -> None:
        """Start a new worker, after crashing the current one if it is running."""
        self.crash()
        app_copy = standins.with_models(self._app, self._models)
        standins.change_tools(app_copy, lambda _, tool: self._with_crash_point(tool))
        self._worker = Portal(self._run_worker(app_copy))

    @asynccontextmanager
    async def _run_worker(self, app: App) -> AsyncIterator[None]:
        async with connect(settings=self._settings) as client, running(app, client, _NO_DRAIN):
            yield

    def _with_crash_point(self, tool: Tool) -> Tool:
        async def run(ctx: Context, validated: ValidatedArgs) -> Any:
            result = await tool.run(ctx, validated)
            if tool.name == self._crash_tool:
                self._crash_point_reached.set()
                await asyncio.Event().wait()
            return result

        return tool if isinstance(tool, Builtin) else standins.with_body(tool, run)


def _as_text(answer: object) -> str:
    def revealed(value: Any) -> Any:
        return value.get_secret_value() if hasattr(value, "get_secret_value") else value

    try:
        value = to_jsonable_python(plain(answer, revealed))
        return value if isinstance(value, str) else canonical(value)
    except ValueError as error:
        raise InvalidInput(f"The answer must be text or fit in JSON: {error}.") from None


def _model(agent: str, given: Model | Sequence[Reply]) -> Model:
    if isinstance(given, Model):
        return given
    if not isinstance(given, list | tuple):
        raise InvalidInput(
            f"The model for {agent} is {given!r}; give a model or a list of replies."
        )
    return ScriptedModel(*given, name=f"scripted-{agent}")
