"""Builds the programs that `apply.lua` runs. Every Redis write is one of these.

Lua does not roll back, so a program checks all its preconditions before its first write. Its
author makes it safe to run twice.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_json

Arg = str | bytes | int | float


class Refused(Exception):
    """A program's precondition did not hold, and nothing was written."""

    def __init__(self, label: str) -> None:
        super().__init__(label)
        self.label = label


@dataclass(frozen=True, slots=True)
class Condition:
    op: str
    operand: Arg
    command: tuple[Arg, ...]


def equals(value: Arg, *command: Arg) -> Condition:
    """The command's reply is `value`. No reply counts as the empty string."""
    return Condition("=", value, command)


def differs(value: Arg, *command: Arg) -> Condition:
    return Condition("~", value, command)


def below(value: float, *command: Arg) -> Condition:
    return Condition("<", value, command)


class Script:
    """All keys of one script must share a hash tag."""

    def __init__(self) -> None:
        self.keys: dict[Arg, int] = {}
        self.writes = False
        self.session_hash: str | None = None
        """The root session that must be in Redis for it to run."""
        self._program: list[list[Arg]] = []
        self._values: list[bytes] = []
        self._reads: list[str] = []

    @property
    def args(self) -> list[Arg]:
        """One argument for the whole program, since redis-py is slow to encode each."""
        return [to_json(self._program), *self._values]

    @property
    def is_empty(self) -> bool:
        return not self._program

    def do(self, *command: Arg) -> None:
        self.writes = True
        self._add("do", "", command)

    def allow_when_full(self, hash_key: str) -> None:
        """Let the writes that follow through when Redis is out of memory.

        Redis checks its memory only at a script's first write, and never refuses a deletion. So
        this deletes a field that does not exist. It is for small writes that are needed in order
        to delete or archive sessions, which is how a full Redis is emptied.
        """
        self.do("HDEL", hash_key, "")

    def publish(self, channel: str) -> None:
        """A message only hurries waiters, so one that Redis refuses does not stop the program."""
        self._program.append(["try", "", "", 0, "PUBLISH", channel, ""])

    def read(self, name: str, *command: Arg) -> None:
        """Not for use inside `when`."""
        self._reads.append(name)
        self._add("read", "", command)

    def require(self, label: str, condition: Condition) -> None:
        assert not self.writes, f"{label} is required after a write"
        self._add(condition.op, condition.operand, condition.command)[2] = label

    @contextmanager
    def when(self, condition: Condition) -> Iterator[None]:
        instruction = self._add(condition.op, condition.operand, condition.command)
        start = len(self._program)
        yield
        instruction[2] = len(self._program) - start

    def parse(self, reply: list[Any]) -> dict[str, Any]:
        if reply[0]:
            raise Refused(reply[0].decode())
        return dict(zip(self._reads, reply[1:], strict=True))

    def _add(self, op: str, operand: Arg, command: tuple[Arg, ...]) -> list[Arg]:
        name, key, *args = command
        index = self.keys.setdefault(key, len(self.keys) + 1)
        self._program.append([op, self._refer(operand), "", index, name, *map(self._refer, args)])
        return self._program[-1]

    def _refer(self, arg: Arg) -> str | int:
        if not isinstance(arg, bytes):
            return str(arg)
        self._values.append(arg)
        return len(self._values) + 1


def pairs(flat: list[bytes]) -> dict[str, bytes]:
    """An HGETALL reply from inside a script."""
    return {name.decode(): value for name, value in zip(flat[::2], flat[1::2], strict=True)}
