"""Reads stdin without blocking the event loop. A read can be abandoned, and loses no input."""

import asyncio
import os
from typing import TextIO

from turnkeep.core.errors import InvalidInput


class Stdin:
    def __init__(self, stdin: TextIO) -> None:
        self._stdin = stdin
        self._unread = bytearray()
        self._ended = False

    async def line(self) -> str | None:
        while b"\n" not in self._unread and not self._ended:
            await self._read()
        if not self._unread:
            return None
        first, _, self._unread = self._unread.partition(b"\n")
        return _decoded(first).removesuffix("\r")

    async def rest(self) -> str:
        while not self._ended:
            await self._read()
        rest, self._unread = self._unread, bytearray()
        return _decoded(rest)

    async def _read(self) -> None:
        loop, fd, readable = asyncio.get_running_loop(), self._stdin.fileno(), asyncio.Event()
        try:
            loop.add_reader(fd, readable.set)
        except (OSError, NotImplementedError):
            pass  # a plain file cannot be watched, and never blocks
        else:
            try:
                await readable.wait()
            finally:
                loop.remove_reader(fd)
        data = os.read(fd, 1 << 16)
        self._unread += data
        self._ended = not data


def _decoded(data: bytearray) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        raise InvalidInput(f"Stdin is not UTF-8 ({error.reason}). Convert it first.") from None
