"""One conversation, from outside."""

import asyncio
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from os import PathLike
from typing import Any

from turnkeep import transcripts
from turnkeep.client.turn import Turn
from turnkeep.clock import now
from turnkeep.core import limits
from turnkeep.core.attachments import Attachment
from turnkeep.core.errors import InvalidInput, NotFound, SessionBusy, Unavailable, not_found
from turnkeep.core.ids import SUBSESSION, check_id, check_not_subsession, root_of
from turnkeep.core.limits import check_size
from turnkeep.core.messages import Message, ModelReply
from turnkeep.core.session.chain import Checkpoint, Link, Origin, messages_of, step_of
from turnkeep.core.session.view import View
from turnkeep.core.todos.items import Todo
from turnkeep.core.turn.breakpoints import Breakpoint
from turnkeep.core.turn.requests import IfBusy, parse_request
from turnkeep.core.turn.state import Compacted, SessionInfo
from turnkeep.core.wire import Duration, JsonObject, seconds
from turnkeep.service import deletion, notifying, sending
from turnkeep.service.backend import Backend


def _transcript(source: object, name: str | None) -> transcripts.Transcript:
    if isinstance(source, transcripts.Transcript):
        return source
    if isinstance(source, PathLike):
        return transcripts.read_file(source.__fspath__(), name)
    return transcripts.read_messages(source, name)


def _attached(given: object) -> list[Attachment]:
    items: Sequence[Any] = given if isinstance(given, list | tuple) else [given]
    # A string may be a user's text, and must never choose a file to read.
    if wrong := [item for item in items if not isinstance(item, Attachment | PathLike)]:
        raise InvalidInput(
            f"An attachment is an Attachment or a pathlib.Path, not {wrong[0]!r:.60}. "
            "For a URL, download it and use Attachment.from_bytes."
        )
    return [item if isinstance(item, Attachment) else Attachment.from_path(item) for item in items]


def _due_at(delay: Duration | None, at: datetime | None) -> datetime | None:
    if delay is not None and at is not None:
        raise InvalidInput("A send takes `delay` or `at`, not both.")
    if at is not None and not (isinstance(at, datetime) and at.utcoffset() is not None):
        raise InvalidInput(f"`at` is {at!r}. Give a datetime with a time zone, such as tzinfo=UTC.")
    if delay not in (None, 0, timedelta(0)):
        assert delay is not None
        return now() + timedelta(seconds=seconds(delay, "delay"))
    if at is None or at <= now():
        return None
    seconds(at - now(), "The time until `at`")
    return at.astimezone(UTC)


class Session:
    """One conversation. Get one from `Client.session`."""

    def __init__(self, backend: Backend, id_: str) -> None:
        self._backend = backend
        self._store = backend.store
        self.id = check_id(id_, "session id")

    def __repr__(self) -> str:
        return f"Session({self.id!r})"

    async def send(
        self,
        text: str | None = None,
        agent: str | None = None,
        key: str | None = None,
        by: str | None = None,
        *,
        attachments: Sequence[Attachment | PathLike[str]] = (),
        if_busy: IfBusy = "queue",
        break_on: Sequence[str | Breakpoint] = (),
        labels: Mapping[str, str] | None = None,
        context: Mapping[str, Any] | None = None,
        roles: Sequence[str] = (),
        args: Mapping[str, Any] | None = None,
        delay: Duration | None = None,
        at: datetime | None = None,
    ) -> Turn:
        """Start a turn. Once this returns, the message is safe.

        Args:
            text: the message. With none, the turn goes on from where the session stands.
            key: makes the send safe to repeat: the same key returns the same turn.
            attachments: images, PDFs and text files. A `Path` is read here, not by the worker.
            if_busy: with a turn open, wait for it, raise `SessionBusy`, join it, or cancel it.
            break_on: agents, tools or "*" to stop before.
            context: JSON for tools and instructions. The model does not see it.
            roles: the sender's, for `ctx.roles`.
            args: a flow's arguments, in place of `text`.
            delay: the turn is listed at once, and joins the session's queue this much later.
            at: likewise, at this time.
        """
        fields = {"text": text, "agent": agent, "key": key, "by": by, "if_busy": if_busy}
        extras: JsonObject = {
            "break_on": break_on,
            "labels": labels,
            "context": context,
            "roles": roles,
        }
        extras |= {"args": args, "due_at": _due_at(delay, at)}
        files = await asyncio.to_thread(_attached, attachments) if attachments else None
        request = parse_request({"session": self.id, "attachments": files, **fields, **extras})
        if request.text is None and not (await self._store.chains.head(self.id)).rev:
            raise InvalidInput(
                f"Session {self.id!r} is empty, so its turn needs a message. "
                "For a flow with no parameters, give args={}."
            )
        record = await sending.send(self._backend, request)
        return Turn(self._backend, record.state.id, self.id)

    async def notify(self, name: str, data: Any = None, *, key: str | None = None) -> None:
        """Give an event to the flow that waits for it, or keep it for the next that does.

        Args:
            key: makes it safe to repeat: events of one name and one key count once.
        """
        check_not_subsession(self.id)
        await notifying.notify(self._backend, self.id, name, data, key)

    async def info(self) -> SessionInfo:
        """Its size, agent and open turn. Raises `NotFound` if it has not begun."""
        (info,) = await self._store.sessions.describe([self.id])
        if info is None:
            raise NotFound(f"There is no session {self.id!r}. Send it a message to start it.")
        return info

    async def messages(self) -> list[Message]:
        """The whole history, with the open turn as far as it has come."""
        return messages_of(await self._links())

    async def export(self, format: str = "openai") -> list[JsonObject]:  # noqa: A002
        """The whole history, as "openai", "anthropic" or "pydantic-ai" messages.

        "turnkeep" gives the entries themselves, with summaries, agents, usage and times.
        """
        return transcripts.export(await self._links(), format)

    async def load(self, messages: object, *, format: str | None = None) -> transcripts.Loaded:  # noqa: A002
        """Fill an empty session with a conversation from elsewhere, all or nothing.

        The result's `warnings` name whatever was left out.

        Args:
            messages: a list, an object that holds one, a file's `Path`, or its bytes.
            format: one of `export`'s, "langchain", "openai-responses" or "claude-code".
                The default is to detect it.
        """
        check_not_subsession(self.id)
        transcript = await asyncio.to_thread(_transcript, messages, format)
        links = await asyncio.to_thread(transcript.chain)
        size = sum(link.size for link in links)
        check_size("The conversation", size, limits.MAX_SESSION_BYTES, "Import a part of it.")
        await self._store.chains.create(self.id, links, now().timestamp())
        unkept = "The system prompt is not stored. Give it to the agent as its instructions."
        return transcripts.Loaded(
            session=self.id,
            format=transcript.format,
            messages=len(transcript.messages),
            calls=sum(len(m.calls) for m in transcript.messages if isinstance(m, ModelReply)),
            instructions=transcript.instructions,
            warnings=[*transcript.warnings, *([unkept] if transcript.instructions else [])],
        )

    async def view(self) -> list[Message]:
        """What the model sees: the newest summary, the request, and all that came after."""
        head = await self._store.chains.head(self.id)
        return View(await self._store.chains.visible(self.id, head)).messages

    async def compact(
        self, focus: str | None = None, *, timeout: Duration | None = None
    ) -> Compacted:
        """Summarise the older part now, for the model only. It needs a worker and an idle session."""
        lookup = await self._store.turns.lookup(self.id, "")
        if not (lookup.head.rev or lookup.holder):
            return Compacted(status="noop", reason="The session is empty.")
        if not (lookup.holder or await self._store.workers.alive(self._backend.task_queue)):
            await self._store.check_writable()
            raise Unavailable(
                "Compaction needs a worker, and none is up. Start one: turnkeep worker APP"
            )
        fields = {"session": self.id, "kind": "compaction", "focus": focus, "if_busy": "reject"}
        try:
            record = await sending.send(self._backend, parse_request(fields))
        except SessionBusy:
            reason = "The session is busy: a turn is running or waiting. Compact once it has ended."
            return Compacted(status="noop", reason=reason)
        state = await Turn(self._backend, record.state.id, self.id).result(timeout)
        if state.status != "completed":
            return Compacted(status="failed", reason=state.error, usage=state.usage)
        return Compacted.model_validate(state.output)

    async def state(self) -> JsonObject:
        """The app's state for the session, as of its newest step. Empty before its first turn."""
        chains = self._store.chains
        return (await chains.state(self.id, await chains.head(self.id)))[1] or {}

    async def todos(self) -> list[Todo]:
        """The list that the agent's small model keeps. It can still change after a turn has ended."""
        return (await self._store.todos.read(self.id)).items

    async def checkpoints(self) -> list[Checkpoint]:
        """One for each step, oldest first."""
        return [
            Checkpoint(id=link.checkpoint, turn=link.entry.turn, step=step)
            for link in await self._links()
            if (step := step_of(link))
        ]

    async def fork(self, at: str | None = None, *, to: str) -> "Session":
        """Copy the session, as it stood at a checkpoint, to a new one. No effect is undone."""
        fork, head = Session(self._backend, to), await self._store.chains.head(self.id)
        check_not_subsession(to)
        if not head.rev:
            raise NotFound(f"Session {self.id!r} has nothing to fork. Send it a message first.")
        at = head.checkpoint if at is None else at
        rev = str(at).partition("-")[0]
        known = rev.isdecimal() and len(rev) < 12 and 0 < int(rev) <= head.rev
        links = await self._store.chains.copy(self.id, int(rev)) if known else []
        if not links or links[-1].checkpoint != at:
            raise not_found(
                f"Session {self.id!r} has no checkpoint {at!r}.", "List them: turnkeep checkpoints"
            )
        origin = Origin(session=self.id, checkpoint=at)
        await self._store.chains.create(to, links, now().timestamp(), origin)
        return fork

    async def delete(self) -> None:
        """Remove the session, with its turns, asks, schedules and sub-agents' sessions."""
        if SUBSESSION in self.id:
            root = root_of(self.id)
            raise InvalidInput(f"A sub-agent's session goes with its parent's. Delete {root!r}.")
        await deletion.delete(self._backend, self.id)

    async def _links(self) -> list[Link]:
        head = await self._store.chains.head(self.id)
        return await self._store.chains.read(self.id, 1, head.rev)
