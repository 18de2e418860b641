"""What an application's own code may know of the turn."""

from collections.abc import Awaitable, Callable, Generator
from dataclasses import dataclass, field
from typing import Any, Generic, cast

from typing_extensions import TypeVar

from turnkeep.core.ids import tenant_of

DepsT_co = TypeVar("DepsT_co", covariant=True, default=Any)
StateT_co = TypeVar("StateT_co", covariant=True, default=Any)


class Done:
    """Awaiting it is optional, so sync and async code can call the same method."""

    def __await__(self) -> Generator[Any, None, None]:
        yield  # lets the event loop run, as `asyncio.sleep(0)` does


@dataclass(frozen=True, kw_only=True)
class Context(Generic[DepsT_co, StateT_co]):
    """What your tools, guards and other functions are told about the turn.

    To receive it in a tool, give the first parameter this type. The model never sees it.
    `Context[Deps, State]` also tells a type checker what `deps` and `state` are.
    """

    session: str
    """The session's id."""
    turn: str
    """The turn's id."""
    idempotency_key: str
    """A key that is the same on every try of one call, and different for every other call."""
    agent: str = ""
    """The name of the agent that has the turn."""
    position: int = 0
    """The call's index among the calls in the model's reply."""
    by: str | None = None
    """Who sent the message."""
    roles: list[str] = field(default_factory=list)
    """The sender's roles. Over HTTP they come from the credential, and otherwise from `send`."""
    labels: dict[str, str] = field(default_factory=dict)
    """A copy of the labels given to `send`."""
    context: dict[str, Any] = field(default_factory=dict)
    """A copy of the JSON given to `send`. A change to it is not kept: use `state`."""
    deps: DepsT_co = field(default=cast(Any, None), repr=False)
    """What the app's `deps` function gave this worker."""
    state: StateT_co = field(default=cast(Any, None))
    """The session's state. Only `idempotent` and `once` tools may change it."""
    _on_progress: Callable[[Any], Awaitable[None]] | None = field(
        default=None, repr=False, compare=False
    )

    @property
    def tenant(self) -> str:
        """The session's id up to its first `/`, or "" if it has none."""
        return tenant_of(self.session)

    def progress(self, data: Any) -> Awaitable[None]:
        """Report a tool's progress as an event, in text or JSON. A sync tool omits `await`."""
        return self._on_progress(data) if self._on_progress else Done()
