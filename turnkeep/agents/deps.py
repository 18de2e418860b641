"""Opens and closes an app's dependencies."""

import inspect
from collections.abc import AsyncIterator, Callable
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
)
from typing import Any

from turnkeep.agents.parameters import check_arity
from turnkeep.core.errors import InvalidInput

DepsFunction = Callable[[], Any]


def checked_deps(deps: DepsFunction | None) -> DepsFunction | None:
    if deps is None:
        return None
    if isinstance(deps, AbstractAsyncContextManager | AbstractContextManager):
        raise InvalidInput(
            "App(deps=) takes the function, which each worker calls. Write deps=f, not deps=f()."
        )
    if not callable(deps):
        raise InvalidInput(
            f"App(deps=) is a {type(deps).__name__}. Give a function that opens it, or deps=lambda: it."
        )
    if inspect.isasyncgenfunction(deps) or inspect.isgeneratorfunction(deps):
        decorator = "asynccontextmanager" if inspect.isasyncgenfunction(deps) else "contextmanager"
        raise InvalidInput(f"App(deps=) yields. Decorate it with @contextlib.{decorator}.")
    check_arity(inspect.unwrap(deps), "App(deps=)")
    return deps


@asynccontextmanager
async def opened(deps: DepsFunction | None) -> AsyncIterator[Any]:
    made = deps() if deps else None
    async with AsyncExitStack() as stack:
        if isinstance(made, AbstractAsyncContextManager):
            made = await stack.enter_async_context(made)
        elif isinstance(made, AbstractContextManager):
            made = stack.enter_context(made)
        elif inspect.isawaitable(made):
            made = await made
        yield made
