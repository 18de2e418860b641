"""A blocking twin of each of the async client's classes.

A method takes its signature and docstring from the async one, so a new method needs one line here.
A test fails until it has that line.
"""

import functools
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any, Concatenate, ParamSpec, Self, TypeAlias, TypeVar

from turnkeep import client
from turnkeep.blocking.portal import Portal
from turnkeep.client import budgets, inbox, listing, reports, schedules, tokens

P = ParamSpec("P")
R = TypeVar("R")

Method: TypeAlias = Callable[Concatenate[Any, P], R]


class Handle:
    def __init__(self, portal: Portal, target: object) -> None:
        self._portal = portal
        self._target = target

    def __repr__(self) -> str:
        return f"<blocking {self._target!r}>"


def _twin(method: Callable[..., Any], wrap: Callable[[Portal, Any], Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(self: Handle, /, *args: Any, **kwargs: Any) -> Any:
        self._portal.check()
        # By name, so that a test's patch of the async class applies here too.
        bound = getattr(self._target, method.__name__)
        if inspect.iscoroutinefunction(bound):
            return wrap(self._portal, self._portal.call(lambda: bound(*args, **kwargs)))
        return wrap(self._portal, bound(*args, **kwargs))

    return call


# One function for each kind of result. As overloads, mypy would find them ambiguous and infer Any.


def _value(method: Method[P, Awaitable[R]]) -> Method[P, R]:
    return _twin(method, lambda _, value: value)


def _iterator(method: Method[P, AsyncIterator[R]]) -> Method[P, Iterator[R]]:
    return _twin(method, Portal.iterate)


def _turn(method: Method[P, client.Turn | Awaitable[client.Turn]]) -> "Method[P, Turn]":
    return _twin(method, lambda portal, turn: Turn(portal, turn))  # noqa: PLW0108


def _session(method: Method[P, client.Session | Awaitable[client.Session]]) -> "Method[P, Session]":
    return _twin(method, lambda portal, session: Session(portal, session))  # noqa: PLW0108


class Turn(Handle):
    """`turnkeep.Turn`, with no `await`."""

    def __init__(self, portal: Portal, target: client.Turn) -> None:
        super().__init__(portal, target)
        self.id = target.id

    session_id = _value(client.Turn.session_id)
    state = _value(client.Turn.state)
    wait = _value(client.Turn.wait)
    result = _value(client.Turn.result)
    output = _value(client.Turn.output)
    events = _iterator(client.Turn.events)
    steps = _value(client.Turn.steps)
    history = _value(client.Turn.history)
    asks = _value(client.Turn.asks)
    cancel = _value(client.Turn.cancel)
    retry = _turn(client.Turn.retry)
    pause = _value(client.Turn.pause)
    set_breakpoints = _value(client.Turn.set_breakpoints)


class Session(Handle):
    """`turnkeep.Session`, with no `await`."""

    def __init__(self, portal: Portal, target: client.Session) -> None:
        super().__init__(portal, target)
        self.id = target.id

    send = _turn(client.Session.send)
    notify = _value(client.Session.notify)
    info = _value(client.Session.info)
    messages = _value(client.Session.messages)
    export = _value(client.Session.export)
    load = _value(client.Session.load)
    view = _value(client.Session.view)
    compact = _value(client.Session.compact)
    state = _value(client.Session.state)
    todos = _value(client.Session.todos)
    checkpoints = _value(client.Session.checkpoints)
    fork = _session(client.Session.fork)
    delete = _value(client.Session.delete)


class Inbox(Handle):
    """`turnkeep.Client.inbox`, with no `await`."""

    list = _value(inbox.Inbox.list)
    audit = _value(inbox.Inbox.audit)
    get = _value(inbox.Inbox.get)
    find = _value(inbox.Inbox.find)
    standing = _value(inbox.Inbox.standing)
    approve = _value(inbox.Inbox.approve)
    deny = _value(inbox.Inbox.deny)
    answer = _value(inbox.Inbox.answer)
    resolve = _value(inbox.Inbox.resolve)
    resume = _value(inbox.Inbox.resume)
    decide = _value(inbox.Inbox.decide)


class Turns(Handle):
    """`turnkeep.Client.turns`, with no `await`."""

    list = _value(listing.Turns.list)
    find = _turn(listing.Turns.find)


class Sessions(Handle):
    """`turnkeep.Client.sessions`, with no `await`."""

    list = _value(listing.Sessions.list)
    reseal = _value(listing.Sessions.reseal)


class Schedules(Handle):
    """`turnkeep.Client.schedules`, with no `await`."""

    put = _value(schedules.Schedules.put)
    list = _value(schedules.Schedules.list)
    delete = _value(schedules.Schedules.delete)


class Reports(Handle):
    """`turnkeep.Client.reports`, with no `await`."""

    usage = _value(reports.Reports.usage)


class Budgets(Handle):
    """`turnkeep.Client.budgets`, with no `await`."""

    set = _value(budgets.Budgets.set)
    list = _value(budgets.Budgets.list)
    delete = _value(budgets.Budgets.delete)


class Tokens(Handle):
    """`turnkeep.Client.tokens`, with no `await`."""

    create = _value(tokens.Tokens.create)
    list = _value(tokens.Tokens.list)
    revoke = _value(tokens.Tokens.revoke)


class Client(Handle):
    """All of `turnkeep.Client`, with no `await`. Use it in `with`, or keep it and `close` it."""

    def __init__(self, portal: Portal, target: client.Client) -> None:
        super().__init__(portal, target)
        self.app = target.app
        self.addresses = target.addresses
        self.inbox = Inbox(portal, target.inbox)
        self.turns = Turns(portal, target.turns)
        self.sessions = Sessions(portal, target.sessions)
        self.schedules = Schedules(portal, target.schedules)
        self.reports = Reports(portal, target.reports)
        self.budgets = Budgets(portal, target.budgets)
        self.tokens = Tokens(portal, target.tokens)

    session = _session(client.Client.session)
    turn = _turn(client.Client.turn)

    def close(self) -> None:
        """Disconnect. Calls in progress in other threads raise, but their turns keep running."""
        self._portal.close()

    def __enter__(self) -> Self:
        self._portal.check()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
