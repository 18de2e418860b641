"""What starts a turn. A `Request` is the workflow's input, whichever door it came through."""

import operator
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import datetime
from typing import Any, Literal

from pydantic import AwareDatetime, ValidationError, field_validator

from turnkeep.core import limits
from turnkeep.core.attachments import Attachment, stored_size
from turnkeep.core.errors import InvalidInput, NotFound, TooLarge
from turnkeep.core.limits import Bounds
from turnkeep.core.messages import UserMessage
from turnkeep.core.wire import JsonObject, Wire, canonical, check_depth, digest, explain, storable

IfBusy = Literal["queue", "reject", "steer", "interrupt"]

SUBSESSION = "/~sub/"
"""Joins a session's id to the suffix that names one of its sub-agents' sessions."""

_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
    "contains": operator.contains,
}


class Breakpoint(Wire):
    """Stop at an agent, a tool or `*`.

    `when` maps argument names (dotted for nested ones) to a value, or to tests such as
    `{">": 100}`. All must hold.
    """

    at: str
    when: JsonObject | None = None

    @field_validator("when")
    @classmethod
    def _known_tests(cls, when: JsonObject | None) -> JsonObject | None:
        for wanted in (when or {}).values():
            if isinstance(wanted, dict) and (unknown := wanted.keys() - _TESTS.keys()):
                raise ValueError(f"unknown test {min(unknown)!r}; use {', '.join(_TESTS)}")
        return when

    def stops(self, place: str, args: JsonObject) -> bool:
        return self.at in ("*", place) and all(
            _holds(args, path, wanted) for path, wanted in (self.when or {}).items()
        )


def _holds(args: JsonObject, path: str, wanted: Any) -> bool:
    tests = wanted if isinstance(wanted, dict) else {"==": wanted}
    try:
        value: Any = args
        for name in path.split("."):
            value = value[name]
        return all(_TESTS[test](value, operand) for test, operand in tests.items())
    except (KeyError, TypeError):
        return False


class Breakpoints(Wire):
    break_on: list[Breakpoint] = []

    @field_validator("break_on", mode="before")
    @classmethod
    def _from_names(cls, value: Any) -> Any:
        places = [value] if isinstance(value, str | Breakpoint) else value or []
        if not isinstance(places, list | tuple):
            return places
        return [{"at": place} if isinstance(place, str) else place for place in places]


class Parent(Wire):
    """A turn above a sub-agent, with the limits that they share."""

    turn: str
    session: str
    limits: Bounds
    deadline: datetime | None = None


class Request(Breakpoints):
    session: str
    text: str | None = None
    """With none, the turn goes on from where the session stands."""
    attachments: list[Attachment] | None = None
    agent: str | None = None
    key: str | None = None
    by: str | None = None
    if_busy: IfBusy = "queue"
    labels: dict[str, str] = {}
    context: JsonObject | None = None
    kind: Literal["message", "compaction"] = "message"
    focus: str | None = None
    """What a compaction's summary should give most room to."""
    traceparent: str | None = None
    """The W3C header of the span that the turn goes under."""
    sent_at: AwareDatetime | None = None
    stored: str | None = None
    """The fingerprint of the whole request, which is in Redis: this copy lacks its content."""
    parents: list[Parent] = []
    """The outermost first."""

    @property
    def fingerprint(self) -> str:
        """Equal for two sends that mean the same."""
        if self.stored:
            return self.stored
        files = (each.encode() for each in self.attachments or ())
        return digest(canonical([self.session, self.text, self.agent, self.context]), *files)

    @property
    def size(self) -> int:
        return stored_size(self.text, self.attachments)

    @property
    def message(self) -> UserMessage:
        assert self.text is not None
        return UserMessage(text=self.text, by=self.by, attachments=self.attachments)

    def bare(self) -> "Request":
        return self.but(stored=self.fingerprint, text=None, attachments=None, context=None)


def root_of(session: str) -> str:
    """The session that a sub-agent's belongs to. Any other is its own root."""
    return session.partition(SUBSESSION)[0]


def check_id(value: object, what: str) -> str:
    if not isinstance(value, str) or not value:
        raise InvalidInput(f"A {what} must be non-empty text, not {value!r}.")
    # A sub-agent's session id is its parent's plus a suffix, which is not the user's doing.
    length = len(root_of(value))
    if length > limits.MAX_ID_CHARS or len(value) > 2 * limits.MAX_ID_CHARS:
        raise TooLarge(
            f"The {what} has {len(value):,} characters; shorten it to {limits.MAX_ID_CHARS}."
        )
    if storable(value) != value:
        raise InvalidInput(f"The {what} {value!r} is not valid Unicode; decode it properly.")
    return value


def check_not_subsession(session: str) -> None:
    """Such a session would share its root's asks, and so its root's approvers."""
    if SUBSESSION in session:
        raise InvalidInput(f"{SUBSESSION!r} marks sub-agents' sessions. Choose another id.")


def check_size(what: str, size: int, limit: int, way_out: str) -> None:
    if size > limit:
        raise TooLarge(f"{what} is {size:,} bytes, over the limit of {limit:,}. {way_out}")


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


def parse_request(fields: object) -> Request:
    """A request from outside, within every limit."""
    if not isinstance(fields, Mapping):
        raise InvalidInput('A turn\'s input is an object like {"session": "...", "text": "..."}.')
    if unknown := fields.keys() - Request.model_fields.keys() - {"carry"}:
        raise InvalidInput(
            f"A turn's input has no field {min(unknown)!r}. It takes session, text, agent, key, "
            "attachments, by, if_busy, break_on, labels and context."
        )
    given = {name: value for name, value in fields.items() if value is not None}
    check_id(given.get("session"), "session id")
    if isinstance(given.get("text"), str):
        given["text"] = storable(given["text"])
    if given.get("attachments") == []:
        del given["attachments"]
    try:
        check_depth(given.get("context"))
        request = Request.model_validate(given)
        context = canonical(request.context).encode()
        settings = request.bare().encode()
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
    check_size("The context", len(context), limits.MAX_CONTEXT_BYTES, "Pass ids, not records.")
    check_size(
        "The rest of the request", len(settings), limits.INLINE_TEXT_BYTES, "Shorten the labels."
    )
    return request
