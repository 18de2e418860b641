"""Every error that turnkeep raises on purpose. A message names the cause and the way out."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple, TypeVar

from turnkeep.core.text import clip, storable

if TYPE_CHECKING:
    from turnkeep.core.turn.state import TurnState


class FieldError(NamedTuple):
    """What is wrong with one part of some arguments or an answer, in plain words."""

    path: list[str | int]
    message: str


class TurnkeepError(Exception):
    """The root of turnkeep's errors."""

    code: ClassVar[str] = "error"
    retryable: ClassVar[bool] = False
    _fields: tuple[FieldError, ...] = ()
    _without_advice: str | None = None


E = TypeVar("E", bound=TurnkeepError)


class InvalidInput(TurnkeepError, ValueError):
    """An argument, a definition, a setting or a file is wrong."""

    code = "invalid_input"


class NotFound(TurnkeepError):
    """No such agent, session, turn, ask or checkpoint."""

    code = "not_found"


class AlreadyDecided(TurnkeepError):
    """Another decision closed the ask first."""

    code = "already_decided"


class InvalidDecision(TurnkeepError):
    """The ask does not take this decision, and stays open."""

    code = "invalid_decision"


class NotAllowed(InvalidDecision):
    """The ask's policy does not let this person give this decision."""

    code = "not_allowed"


class KeyConflict(TurnkeepError):
    """A request key or an id is already in use for something else."""

    code = "key_conflict"


class SessionBusy(TurnkeepError):
    """The session has an open turn, and the request cannot wait for it."""

    code = "session_busy"
    retryable = True


class TooLarge(TurnkeepError):
    """A stated limit was passed."""

    code = "too_large"


class Unavailable(TurnkeepError):
    """Temporal, Redis or the database cannot be reached or started."""

    code = "unavailable"
    retryable = True
    _server: str | None = None


class StoreBehind(Unavailable):
    """Redis lacks data that it once acknowledged, or holds it damaged."""

    code = "store_behind"


class Misconfigured(Unavailable):
    """The database answers, but waiting will not make it usable."""


class TurnFailed(TurnkeepError):
    """The turn failed or was cancelled, so it has no answer."""

    code = "turn_failed"

    def __init__(self, state: "TurnState") -> None:
        super().__init__(state)  # pickle and copy call the class with these arguments
        self.state = state
        self.error = state.error
        self.error_code = state.error_code

    def __str__(self) -> str:
        ended = "was cancelled" if self.state.status == "cancelled" else "failed"
        return f"Turn {self.state.id} {ended} ({self.error_code}): {self.error}"

    def __repr__(self) -> str:
        # The state holds the user's message, which must not reach logs this way.
        return f"{type(self).__name__}({str(self)!r})"


class ToolError(TurnkeepError):
    """Raised by a tool that has definitely failed. The model reads the text."""

    code = "tool_error"


class OutcomeUnknown(TurnkeepError):
    """Raised by a tool that cannot tell whether its effect happened, and in a flow that called one."""

    code = "outcome_unknown"


class Denied(TurnkeepError):
    """In a flow: the call did not run. It was denied, rejected, expired, or answered in its place."""

    code = "denied"


class ResultUnavailable(TurnkeepError):
    """In a flow: the call ran, but its result is missing, cut, withheld or of another type."""

    code = "result_unavailable"


class FlowFailed(TurnkeepError):
    """A flow's function raised, or did what a flow must not."""

    code = "flow_error"


class FlowChanged(Unavailable):
    """A flow's code no longer makes the calls that its record holds."""


class ModelFailure(TurnkeepError):
    """A model request failed in a way that asking again will not fix."""

    code = "model_failure"


class ModelBusy(ModelFailure):
    """A model request failed, and the same request may work later."""

    code = "model_busy"
    retryable = True

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


RefusalHint = Literal["roles", "filter", "size"]


class RequestRefused(ModelFailure):
    """The provider refused what the request holds. It may accept less of the history."""

    def __init__(self, message: str, hint: RefusalHint | None = None) -> None:
        super().__init__(message)
        self.hint = hint
        """What the provider's words point to."""


class ContextOverflow(ModelFailure):
    """The prompt does not fit the model's window."""

    code = "context_overflow"


class Rejected(ModelFailure):
    """A guard blocked a message, a request, a call, a result or an answer."""

    code = "rejected"


class OverBudget(ModelFailure):
    """The session's tenant has spent its budget, so no model is asked."""

    code = "limit"


def with_fields(error: E, fields: Iterable[FieldError]) -> E:
    error._fields = tuple(fields)
    return error


def fields_of(error: BaseException) -> tuple[FieldError, ...]:
    return error._fields if isinstance(error, TurnkeepError) else ()


def not_found(cause: str, advice: str) -> NotFound:
    """`advice` names a command or a route, which is of no use to a person at the web page."""
    error = NotFound(f"{cause} {advice}")
    error._without_advice = cause
    return error


def without_advice(error: TurnkeepError) -> str:
    return error._without_advice or str(error)


def unavailable_at(
    server: str, address: str, problem: str, kind: type[Unavailable] = Unavailable
) -> Unavailable:
    """Its message holds an address, which the HTTP server keeps from strangers."""
    error = kind(f"{server} at {address} {problem}")
    error._server = server
    return error


def server_of(error: BaseException) -> str | None:
    """The name of the server whose address the error gives."""
    return error._server if isinstance(error, Unavailable) else None


def first_of(error: BaseException) -> BaseException:
    """The error itself, or the first one inside a group."""
    return first_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def describe(error: BaseException) -> str:
    """A user's exception as text that can be stored."""
    try:
        message = str(error)
    except Exception:
        message = ""
    return storable(clip(f"{type(error).__name__}: {message}".rstrip(": "), 4000))
