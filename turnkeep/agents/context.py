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
    """Type a tool's first parameter with this to receive it. The model never sees it.

    `Context[Deps, State]` also tells a type checker what `deps` and `state` are.
    """

    session: str
    turn: str
    idempotency_key: str
    """The same on every try of one call, and different for every other call."""
    agent: str = ""
    position: int = 0
    """The call's index in its reply."""
    by: str | None = None
    """Who sent the message."""
    roles: list[str] = field(default_factory=list)
    """The sender's: the credential's over HTTP, and otherwise those given to `send`."""
    labels: dict[str, str] = field(default_factory=dict)
    context: dict[str, Any] = field(default_factory=dict)
    """A copy of the JSON given to `send`. A change to it is not kept: use `state`."""
    deps: DepsT_co = field(default=cast(Any, None), repr=False)
    """What the app's `deps` function gave this worker."""
    state: StateT_co = field(default=cast(Any, None))
    """The session's state. A tool with effects may change it, and that is kept with its result."""
    _on_progress: Callable[[Any], Awaitable[None]] | None = field(
        default=None, repr=False, compare=False
    )

    @property
    def tenant(self) -> str:
        """The session's id up to its first `/`, or "" if it has none."""
        return tenant_of(self.session)

    def progress(self, data: Any) -> Awaitable[None]:
        """Tell readers how a tool is getting on, as text or JSON. A sync tool omits `await`."""
        return self._on_progress(data) if self._on_progress else Done()
