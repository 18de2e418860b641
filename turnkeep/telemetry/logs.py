"""Puts the session and the turn on every log record made while a worker is on that turn."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

_current: ContextVar[tuple[str | None, str | None]] = ContextVar("turn", default=(None, None))


@contextmanager
def about(session: str | None, turn: str | None) -> Iterator[None]:
    token = _current.set((session, turn))
    try:
        yield
    finally:
        _current.reset(token)


@cache
def install() -> None:
    make = logging.getLogRecordFactory()

    def make_tagged(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record, (session, turn) = make(*args, **kwargs), _current.get()
        # Prefixed, since logging refuses an `extra=` whose name a record already has.
        vars(record).update(turnkeep_session=session, turnkeep_turn=turn)
        if turn and record.name == "turnkeep":
            record.msg = f"{record.getMessage()} (session {session!r}, turn {turn!r})"
            record.args = ()
        return record

    logging.setLogRecordFactory(make_tagged)
