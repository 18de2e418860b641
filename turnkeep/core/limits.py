"""Limits: those that users set on a turn, and the fixed ones on sizes."""

from dataclasses import dataclass

from pydantic import ValidationError, field_validator

from turnkeep.core.errors import InvalidInput, TooLarge
from turnkeep.core.wire import Duration, Wire, explain, seconds

KIB = 1024
MIB = 1024 * KIB

MAX_ID_CHARS = 512
MAX_MESSAGE_BYTES = 16 * MIB
MAX_RESULT_BYTES = 16 * MIB
MAX_SESSION_BYTES = 512 * MIB
MAX_CONTEXT_BYTES = 64 * KIB
MAX_STATE_BYTES = 256 * KIB
MAX_NOTIFICATION_BYTES = 256 * KIB
MAX_CLIENT_TOOLS_BYTES = 256 * KIB
MAX_PROGRESS_BYTES = 16 * KIB
MAX_DECISION_BYTES = 256 * KIB
SHOWN_PREVIEW_CHARS = 32_000
MAX_PREVIEW_CHANGES = 10
MAX_QUEUED_TURNS = 1000
MAX_BATCH_CALLS = 128
MAX_ATTACHMENTS = 20
MAX_CLIENT_TOOLS = 128
MAX_LABELS = 32
MAX_NOTIFICATIONS = 1000
MAX_GRANTS = 64
MAX_BAD_REPLIES = 4
MAX_CRASHES = 5

# Larger values stay in Redis, so that Temporal's payloads and histories stay small.
INLINE_TEXT_BYTES = 32 * KIB
INLINE_ARGS_BYTES = 4 * KIB
INLINE_ASKS_BYTES = 16 * KIB
INLINE_OUTPUT_BYTES = 512 * KIB


def check_limit(limit: int | None) -> None:
    if limit is not None and (not isinstance(limit, int) or limit < 0):
        raise InvalidInput(f"limit is {limit!r}; give a whole number, or None for everything.")


def check_size(what: str, size: int, limit: int, way_out: str) -> None:
    if size > limit:
        raise TooLarge(f"{what} is {size:,} bytes, over the limit of {limit:,}. {way_out}")


@dataclass(frozen=True, slots=True)
class Spent:
    """What a turn and its sub-agents have used of their limits."""

    steps: float = 0
    tokens: float = 0
    cost: float = 0

    def __add__(self, other: "Spent") -> "Spent":
        return Spent(self.steps + other.steps, self.tokens + other.tokens, self.cost + other.cost)


class StoredLimits(Wire):
    """`Limits` as they are stored."""

    steps: int | None = None
    """Model calls and tool calls."""
    tokens: int | None = None
    cost: float | None = None
    """US dollars."""
    duration: float | None = None
    """Seconds from admission, waits for people included."""
    handoffs: int | None = None
    denials: int | None = None
    """Rounds in a row in which one tool is denied."""
    depth: int | None = None
    """Levels of sub-agents below the turn."""
    fan_out: int | None = None
    """Sub-agents started by one reply."""

    def tightest(self, other: "StoredLimits") -> "StoredLimits":
        pairs = {name: (value, getattr(other, name)) for name, value in vars(self).items()}
        return StoredLimits(
            **{n: min((v for v in p if v is not None), default=None) for n, p in pairs.items()}
        )

    def passed_by(self, spent: Spent) -> str | None:
        """The limit that forbids the last step counted in `spent`, if any."""
        if self.steps is not None and spent.steps > self.steps:
            return "steps"
        if self.tokens is not None and spent.tokens >= self.tokens:
            return "tokens"
        if self.cost is not None and spent.cost >= self.cost:
            return "cost"
        return None


class _Default(int):
    """Tells a limit that was left out from one that was given the same value."""


class Limits(StoredLimits):
    """Where a turn is stopped. Sub-agents count toward their parent's. `None` lifts a limit."""

    def __init__(
        self,
        *,
        steps: int | None = _Default(500),
        tokens: int | None = None,
        cost: float | None = None,
        duration: Duration | None = None,
        handoffs: int | None = _Default(20),
        denials: int | None = _Default(3),
        depth: int | None = _Default(3),
        fan_out: int | None = 16,
    ) -> None:
        try:
            super().__init__(
                steps=steps,
                tokens=tokens,
                cost=cost,
                duration=None if duration is None else seconds(duration, "Limits(duration=)"),
                handoffs=handoffs,
                denials=denials,
                depth=depth,
                fan_out=fan_out,
            )
        except ValidationError as error:
            raise InvalidInput(f"Invalid Limits: {explain(error)}.") from None
        given = {"steps": steps, "handoffs": handoffs, "denials": denials, "depth": depth}
        self.model_fields_set.difference_update(
            name for name, value in given.items() if isinstance(value, _Default)
        )

    @field_validator("*")
    @classmethod
    def _positive(cls, value: float | None) -> float | None:
        if value is not None and not value > 0:
            raise ValueError("must be above zero, or None for no limit")
        return value
