"""The messages of a session, and what a model is asked.

A reply keeps pydantic-ai's parts as raw JSON, so that signatures and other provider fields go back
whole, and so that reading history never imports pydantic-ai.
"""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from turnkeep.core.arguments import masked_text
from turnkeep.core.attachments import Attachment
from turnkeep.core.wire import JsonObject, Wire

Effect = Literal["read", "idempotent", "once"]
ToolStatus = Literal["ok", "error", "denied", "cancelled", "unknown"]


class Usage(Wire):
    """What model requests used. `input_tokens` includes cache reads and writes."""

    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost: float = 0.0
    """US dollars, for the requests whose price is known."""
    unpriced_requests: int = 0

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: value + getattr(other, name) for name, value in vars(self).items()})

    def __sub__(self, other: "Usage") -> "Usage":
        return Usage(**{name: value - getattr(other, name) for name, value in vars(self).items()})


class Charge(Wire):
    """What one model request used, or all those of one compaction."""

    id: str
    """Unique in its turn."""
    kind: Literal["model", "compaction", "todos"]
    agent: str
    model: str
    """Empty if it is not known."""
    at: datetime
    usage: Usage


class UserMessage(Wire):
    kind: Literal["user"] = "user"
    text: str
    by: str | None = None
    synthetic: bool = False
    """The engine wrote it, not a person."""
    attachments: list[Attachment] | None = None
    is_args: bool | None = None
    """`text` is a flow's arguments, as JSON."""

    @property
    def as_text(self) -> str:
        """For where only text can go: with its text files whole, and the others named."""
        return "\n".join([self.text, *(file.as_text for file in self.attachments or ())])


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    """The provider's id. It can repeat, so calls and results pair by position."""
    tool: str
    args: str
    """As the model wrote them: perhaps not JSON."""


class ModelReply(Wire):
    kind: Literal["model"] = "model"
    parts: list[JsonObject]
    """pydantic-ai response parts. With none, the reply is left out of prompts and exports."""
    provider: JsonObject = Field(default_factory=dict)
    """The response's other fields that a later request needs, such as `provider_name`."""
    usage: Usage | None = None
    finish: Literal["stop", "length", "paused", "refused", "cancelled"] = "stop"
    """`length`: cut off or malformed, so none of its calls may run, as for `refused`.
    `paused`: ask again."""
    masked_args: dict[int, str] | None = None
    """By position: the arguments of the calls that hold secrets, as people may see them."""
    flow_start: int | None = None
    """Set if a flow's code made the reply: the revision of the message that started the flow."""
    repeats: list[int] | None = None
    """In a retry: for each call, the position of the one in the reply before that it makes again."""

    @classmethod
    def of(cls, text: str = "", calls: Sequence[ToolCall] = ()) -> "ModelReply":
        parts: list[JsonObject] = [{"part_kind": "text", "content": text}] if text else []
        parts += [
            {"part_kind": "tool-call", "tool_call_id": c.id, "tool_name": c.tool, "args": c.args}
            for c in calls
        ]
        return cls(parts=parts)

    @property
    def text(self) -> str:
        return "".join(part["content"] for part in self.parts if part["part_kind"] == "text")

    @property
    def model(self) -> str:
        return str(self.provider.get("model_name") or "")

    def with_parts(self, parts: list[JsonObject]) -> "ModelReply":
        """A copy with other content. It drops the ids by which a provider could fetch the original."""
        maker = {k: v for k, v in self.provider.items() if k in ("model_name", "provider_name")}
        return self.replace(parts=parts, provider=maker, masked_args=None)

    @property
    def is_final(self) -> bool:
        """Whether the reply is complete and calls no tool."""
        return not self.calls and self.finish not in ("cancelled", "paused")

    @property
    def calls(self) -> list[ToolCall]:
        return [
            ToolCall(part["tool_call_id"], part["tool_name"], _as_text(part.get("args")))
            for part in self.parts
            if part["part_kind"] == "tool-call"
        ]

    @property
    def shown_calls(self) -> list[ToolCall]:
        """The calls with their secrets masked."""
        masked = self.masked_args or {}
        return [ToolCall(c.id, c.tool, masked.get(at, c.args)) for at, c in enumerate(self.calls)]

    def with_secrets_masked(self, schemas: Mapping[str, JsonObject]) -> "ModelReply":
        """`schemas` has each tool's, by name."""
        masked = {
            at: shown
            for at, call in enumerate(self.calls)
            if (shown := masked_text(call.args, schemas.get(call.tool, {}))) != call.args
        }
        return self.replace(masked_args=masked) if masked else self


def _as_text(args: str | JsonObject | None) -> str:
    return args if isinstance(args, str) else json.dumps(args or {}, ensure_ascii=False)


class SubagentRef(Wire):
    session: str
    turn: str


class EditedArgs(Wire):
    """A call's arguments after a person's edit. `args` and `source` are as in `ValidatedArgs`."""

    by: str
    args: JsonObject
    source: JsonObject | None = None


class ToolResult(Wire):
    """One call's outcome. A reply's results follow it directly, in the order of its calls."""

    kind: Literal["tool"] = "tool"
    call_id: str = ""
    tool: str = ""
    text: str
    is_json: bool = False
    """The tool returned something other than a string, and `text` is its JSON."""
    status: ToolStatus = "ok"
    note: str | None = None
    """What the engine adds for the model, such as the arguments as a person edited them."""
    handoff: str | None = None
    grant: str | None = None
    """The earlier ask whose approvers allowed this tool for the rest of the session."""
    attachments: list[Attachment] | None = None
    by: str | None = None
    """The person who gave the text, in answer to a question or in a tool's place."""
    unfinished: SubagentRef | None = None
    """The sub-agent that failed or was cancelled. A retry goes on in its session."""
    edit: EditedArgs | None = None
    """For an edited call that never ran. A retry makes it with these arguments."""
    cause: str | None = None
    """What `status` does not tell a flow: `expired`, `rejected`, or `incomplete` for a text that
    is not the tool's whole result."""
    subagent: JsonObject | None = None
    """For a flow: the state of a sub-agent's turn that did not complete."""

    @property
    def shown(self) -> str:
        """What the model reads."""
        return f"[{self.note}]\n{self.text}" if self.note else self.text


Message = Annotated[UserMessage | ModelReply | ToolResult, Field(discriminator="kind")]


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """A tool as the model sees it."""

    name: str
    description: str
    schema: JsonObject


@dataclass(frozen=True, slots=True)
class NativeOutputSpec:
    """The options of pydantic-ai's `NativeOutput`."""

    name: str
    description: str | None
    strict: bool | None
    template: str | Literal[False] | None


@dataclass(frozen=True, slots=True)
class Prompt:
    instructions: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    output: ToolSpec | None = None
    """The tool that the model must call with its final answer."""
    native_output: NativeOutputSpec | None = None
    """If set, the provider holds the reply's text to `output`'s schema, and no such tool is offered."""
    native_tools: Sequence[Any] = ()
    guard: Callable[[list[Any]], Awaitable[list[Any]]] | None = None
    """Given the pydantic-ai messages, returns those to send."""
    trace_input: bool = True
    trace_output: bool = True
    """False keeps text that a guard may withhold out of traces."""
