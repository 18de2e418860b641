"""What starts a turn. A `Request` is the workflow's input, whoever sent it.

Replayed by Temporal: see CONTRIBUTING.md before changing its logic.
"""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, Field, ValidationError
from pydantic_core import to_jsonable_python

from turnkeep.core import limits
from turnkeep.core.attachments import Attachment, stored_size
from turnkeep.core.errors import InvalidInput, NotFound, TooLarge
from turnkeep.core.ids import check_id, check_not_subsession
from turnkeep.core.limits import StoredLimits, check_size
from turnkeep.core.messages import UserMessage
from turnkeep.core.text import storable
from turnkeep.core.turn.breakpoints import Breakpoint, Breakpoints
from turnkeep.core.wire import JsonObject, Wire, canonical, check_depth, digest, explain, stored_as

IfBusy = Literal["queue", "reject", "steer", "interrupt"]


class Parent(Wire):
    """A turn above a sub-agent, with the limits that they share."""

    turn: str
    session: str
    limits: StoredLimits
    deadline: datetime | None = None
    retried_by: list[str] | None = None


class Retry(Wire):
    """Makes a request go on from where a failed or cancelled turn stopped."""

    turn: str
    by: list[str] = []
    """Whoever retried it, or the turns that it was itself a retry of."""


class ClientTool(Wire):
    """A tool that the sender's front end runs. Its result comes as a notification."""

    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
    description: str = ""
    parameters: JsonObject = {"type": "object", "properties": {}}


class Request(Breakpoints):
    session: str
    text: str | None = None
    """With none, the turn goes on from where the session stands."""
    is_args: bool | None = None
    """`text` is a flow's arguments, as JSON. From outside, they come as `args`."""
    attachments: list[Attachment] | None = None
    agent: str | None = None
    key: str | None = None
    by: str | None = None
    roles: list[str] | None = None
    if_busy: IfBusy = "queue"
    labels: dict[str, str] = {}
    context: JsonObject | None = None
    kind: Literal["message", "compaction"] = "message"
    focus: str | None = None
    """What a compaction's summary should give most room to."""
    traceparent: str | None = None
    """The W3C header of the span that the turn goes under."""
    sent_at: AwareDatetime | None = None
    stored_fingerprint: Annotated[str | None, stored_as("stored")] = None
    """The fingerprint of the whole request, which is in Redis: this copy lacks its content."""
    parents: list[Parent] = []
    """The outermost first."""
    retry: Retry | None = None
    state: JsonObject | None = None
    """For a sub-agent: its copy of the session's state."""
    in_thread: bool | None = None
    """For a sub-agent: other agents share its session."""
    due_at: AwareDatetime | None = None
    client_tools: list[ClientTool] | None = None
    schedule: str | None = None
    """The id of the schedule that sent it. It is queued only if the session still has that."""

    @property
    def senders(self) -> list[str]:
        """Who sent or retried this turn or a turn above it."""
        above = [name for parent in self.parents for name in parent.retried_by or ()]
        return [*filter(None, [self.by]), *(self.retry.by if self.retry else ()), *above]

    @property
    def fingerprint(self) -> str:
        """Equal for two sends that mean the same."""
        if self.stored_fingerprint:
            return self.stored_fingerprint
        files = (each.encode() for each in self.attachments or ())
        return digest(canonical([self.session, self.text, self.agent, self.context]), *files)

    @property
    def size(self) -> int:
        return stored_size(self.text, self.attachments)

    @property
    def message(self) -> UserMessage:
        assert self.text is not None
        return UserMessage(
            text=self.text, by=self.by, attachments=self.attachments, is_args=self.is_args
        )

    def may_be_steered_by(self, other: "Request") -> bool:
        """Tools act with the turn's `by`, `roles` and `context`, which no other sender may borrow."""
        same = other.by in (None, self.by) or (self.by is None and not self.context)
        return same and not other.is_args and set(self.roles or ()) <= set(other.roles or ())

    def deadline(self, limits: StoredLimits, started: datetime) -> datetime | None:
        """The earliest of the turn's own deadline and its parents'."""
        deadlines = [parent.deadline for parent in self.parents if parent.deadline]
        if limits.duration is not None:
            deadlines.append(started + timedelta(seconds=limits.duration))
        return min(deadlines, default=None)

    def without_content(self) -> "Request":
        """The copy for Temporal, when the whole is large and is stored in Redis."""
        return self.replace(
            stored_fingerprint=self.fingerprint,
            text=None,
            attachments=None,
            context=None,
            state=None,
            client_tools=None,
        )


_INPUT_FIELDS = {
    "args",
    "carry",
    *(field.alias or name for name, field in Request.model_fields.items()),
} - {"state"}
"""`carry` is the workflow's own state, when it continues as new."""


def check_names(
    agent: str | None,
    points: Iterable[Breakpoint],
    agents: Collection[str],
    tools: Collection[str] | None,
) -> None:
    """`tools` is None where not all of them are known."""
    if agent is not None and agent not in agents:
        raise NotFound(f"There is no agent {agent!r}. The app has: {', '.join(sorted(agents))}.")
    known = ["*", *sorted(agents), *sorted(tools or ())]
    for point in points:
        if tools is not None and point.at not in known:
            raise NotFound(
                f"There is no agent or tool {point.at!r} to break on. Use: {', '.join(known)}."
            )


def _check_attachments(request: Request) -> None:
    files = request.attachments or []
    if files and request.text is None:
        raise InvalidInput("Attachments need a message. Give some text with them.")
    if len(files) > limits.MAX_ATTACHMENTS:
        raise TooLarge(f"A message takes at most {limits.MAX_ATTACHMENTS} attachments; drop some.")
    for each in files:
        if each.kind is None:
            raise InvalidInput(
                f"Cannot attach {each.name or 'a file'!r} ({each.media_type}). "
                "Convert it to PNG, JPEG, GIF, WebP, PDF or UTF-8 text."
            )


def _with_args_as_text(given: dict[str, Any]) -> dict[str, Any]:
    """A flow's arguments are the turn's message, so guards and limits apply to them as to any."""
    args = given.pop("args")
    if "text" in given:
        raise InvalidInput("A send takes `text` or `args`, not both. Put the text in `args`.")
    if not isinstance(args, Mapping):
        raise InvalidInput('`args` maps a flow\'s parameters to values, like {"topic": "wind"}.')
    try:
        check_depth(dict(args))
        text = canonical(to_jsonable_python(dict(args)))
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"`args` must fit in JSON: {error}.") from None
    return {**given, "text": storable(text), "is_args": True}


def parse_request(fields: object) -> Request:
    """A request from outside, within every limit."""
    if not isinstance(fields, Mapping):
        raise InvalidInput('A turn\'s input is an object like {"session": "...", "text": "..."}.')
    if unknown := fields.keys() - _INPUT_FIELDS:
        raise InvalidInput(
            f"A turn's input has no field {min(unknown)!r}. It takes session, text, args, agent, key, "
            "attachments, by, roles, if_busy, break_on, labels and context."
        )
    given = {name: value for name, value in fields.items() if value is not None}
    check_id(given.get("session"), "session id")
    if isinstance(given.get("text"), str):
        given["text"] = storable(given["text"])
    if "args" in given:
        given = _with_args_as_text(given)
    for name in "attachments", "roles", "client_tools":
        if given.get(name) in ([], ()):
            del given[name]
    try:
        check_depth(given.get("context"))
        request = Request.model_validate(given)
        context = canonical(request.context).encode()
        settings = request.without_content().encode()
    except ValidationError as error:
        raise InvalidInput(f"Invalid request: {explain(error)}.") from None
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"A turn's context and labels must be plain JSON: {error}.") from None
    if not request.parents:
        check_not_subsession(request.session)
    for what, value in ("key", request.key), ("sender", request.by), ("agent", request.agent):
        if value is not None:
            check_id(value, what)
    if request.text is not None and not request.text.strip():
        raise InvalidInput("The message is empty. Give some text.")
    if len(request.labels) > limits.MAX_LABELS:
        raise TooLarge(f"A turn takes at most {limits.MAX_LABELS} labels; drop some.")
    way_out = "Let a tool read it in parts."
    check_size("The message", request.size, limits.MAX_MESSAGE_BYTES, way_out)
    _check_attachments(request)
    tools = sum(len(each.encode()) for each in request.client_tools or ())
    check_size("The front end's tools", tools, limits.MAX_CLIENT_TOOLS_BYTES, "Offer fewer.")
    check_size("The context", len(context), limits.MAX_CONTEXT_BYTES, "Pass ids, not records.")
    check_size(
        "The rest of the request",
        len(settings),
        limits.INLINE_TEXT_BYTES,
        "Shorten the labels or roles.",
    )
    return request
