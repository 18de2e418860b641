"""Runs the guards that apply in a scope. Each sees what the one before it passed on."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from pydantic_ai.messages import ModelRequest, ModelResponse

from turnkeep.activities.scope import Scope
from turnkeep.agents.app import guards_of
from turnkeep.agents.approval import Approval
from turnkeep.agents.guard import Guard, Reject, Retry
from turnkeep.agents.user_code import invoke
from turnkeep.core.asks.models import Policy
from turnkeep.core.attachments import Attachment
from turnkeep.core.errors import Rejected
from turnkeep.core.messages import ToolResult, UserMessage
from turnkeep.core.text import clip, storable
from turnkeep.core.turn import results
from turnkeep.core.wire import JsonObject, canonical, parse_storable, seconds

log = logging.getLogger("turnkeep")

T = TypeVar("T")


class SentBack(Exception):
    """An answer guard raised `Retry`."""


class Guards:
    """Unless a method says otherwise, it raises `Rejected` with the guard's reason."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def on(self, method: str) -> list[Guard]:
        return guards_of(self._scope.worker.app, self._scope.agent, method)

    async def message(self, message: UserMessage) -> UserMessage | Rejected:
        """The guards see each file's name, and each text file, as a text of its own."""
        try:
            text = await self._replace("message", message.text, _text)
            files = [await self._file(file) for file in message.attachments or ()]
        except Rejected as rejection:
            return rejection
        return message.replace(text=text, attachments=files or None)

    async def _file(self, file: Attachment) -> Attachment:
        file = file.replace(name=file.name and await self._replace("message", file.name, _text))
        if file.kind != "text":
            return file
        text = await self._replace("message", file.content.decode(), _text)
        return Attachment.from_bytes((text or " ").encode(), file.media_type, file.name)

    @property
    def request(self) -> Callable[[list[Any]], Awaitable[list[Any]]] | None:
        """For `Prompt.guard`."""

        async def guard(messages: list[Any]) -> list[Any]:
            try:
                return await self._replace("request", messages, _messages)
            except Rejected as why:
                raise Rejected(f"The request to the model was rejected: {why}") from None

        return guard if self.on("request") else None

    async def call(self, tool: str, args: JsonObject) -> list[Policy]:
        """The approvals that the guards demand."""
        demands = [
            await self._run(guard, "call", _policy, tool, json.loads(canonical(args)))
            for guard in self.on("call")
        ]
        return [policy for policy in demands if policy]

    async def result(self, tool: str, result: ToolResult) -> ToolResult:
        """Never raises. An unknown outcome has only its note to guard, which may quote an error."""
        if not self.on("result"):
            return result
        if result.status == "unknown":
            return result.replace(note=await self.given_result(tool, result.note))
        try:
            text = await self._replace("result", result.text, _text, tool)
        except Rejected as why:
            return results.withheld(result, str(why))
        if text == result.text:
            return result
        return result.replace(
            text=results.of_text(text).text, is_json=result.is_json and _is_json(text)
        )

    async def given_result(self, tool: str, value: Any, *, is_message: bool = False) -> Any:
        """What a person or a lookup gave for a result. Never raises. `is_message`: a user's answer."""
        if value is None:
            return None
        text = given = results.of_json(value).text
        try:
            if is_message:
                text = await self._replace("message", text, _text)
            text = await self._replace("result", text, _text, tool)
        except Rejected as why:
            return results.Withheld(f"[Withheld: {why}]")
        return value if text == given else text

    async def answer(self, output: Any, check: Callable[[Any], Any] | None = None) -> Any:
        """`check` validates a replacement, which is text by default. Also raises `SentBack`."""
        return await self._replace("answer", output, check or _text)

    async def _replace(self, method: str, value: T, check: Callable[[Any], T], *before: Any) -> T:
        for guard in self.on(method):
            replacement = await self._run(guard, method, check, *before, value)
            value = value if replacement is None else replacement
        return value

    async def _run(
        self, guard: Guard, method: str, check: Callable[[Any], T], *args: Any
    ) -> T | None:
        name, limit = f"{type(guard).__name__}.{method}", seconds(guard.timeout, "timeout")
        timeout, returned = asyncio.timeout(limit), None
        try:
            async with timeout:
                with self._scope.reading(f"The guard {name}") as ctx:
                    returned = await invoke(getattr(guard, method), ctx, *args)
            return None if returned is None else check(returned)
        except (Reject, Retry) as verdict:
            why = storable(clip(str(verdict), 2000)) or f"{name} gave no reason."
            sent_back = isinstance(verdict, Retry) and method == "answer"
            raise (SentBack if sent_back else Rejected)(why) from None
        except Exception as error:
            log.warning("The guard %s failed, so it rejects", name, exc_info=True)
            # The error's own text may quote what the guard was there to keep out.
            if timeout.expired():
                why = f"took over {limit:g} s"
            elif returned is not None:
                why = f"returned a {type(returned).__name__} that cannot be used"
            else:
                why = f"raised {type(error).__name__}"
            raise Rejected(f"the guard {name} {why}. The worker's log has more.") from None


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError("Return text to replace, None to pass, or raise Reject.")
    return storable(value)


def _messages(value: Any) -> list[Any]:
    messages = list(value)
    if not (messages and all(isinstance(each, ModelRequest | ModelResponse) for each in messages)):
        raise TypeError("Return a list of pydantic-ai messages, None to pass, or raise Reject.")
    return messages


def _policy(value: object) -> Policy:
    if not isinstance(value, Approval):
        raise TypeError(
            "A call guard cannot change arguments. Return an Approval or None, or raise Reject."
        )
    return value.policy


def _is_json(text: str) -> bool:
    with suppress(ValueError):
        parse_storable(text)
        return True
    return False
