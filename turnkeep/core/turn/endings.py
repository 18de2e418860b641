"""The ways that a turn can end, each with its code and its message."""

from collections.abc import Sequence

from turnkeep.core.errors import OverBudget, TurnkeepError
from turnkeep.core.limits import MAX_BAD_REPLIES, MAX_CRASHES, MAX_SESSION_BYTES, StoredLimits
from turnkeep.core.turn.protocol import Cancel
from turnkeep.core.turn.snapshot import Ending


def completed() -> Ending:
    return Ending(status="completed")


def cancelled(cancel: Cancel) -> Ending:
    who = f" by {cancel.by}" if cancel.by else ""
    why = f": {cancel.reason}" if cancel.reason else "."
    return Ending(
        status="cancelled",
        error=f"The turn was cancelled{who}{why}",
        code="cancelled",
        by=cancel.by,
    )


def failed(error: TurnkeepError, advice: str = "") -> Ending:
    limit = "budget" if isinstance(error, OverBudget) else None
    return Ending(status="failed", error=f"{error}{advice}", code=error.code, limit=limit)


def limit_reached(name: str, limits: StoredLimits) -> Ending:
    value = getattr(limits, name)
    error = f"The turn reached its {name} limit of {value:g}. Raise it with Limits({name}=...)."
    return Ending(status="failed", error=error, code="limit", limit=name)


def rejected(what: str, why: str) -> Ending:
    return Ending(status="failed", error=f"The {what} was rejected: {why}", code="rejected")


def refused(text: str) -> Ending:
    return Ending(status="failed", error=f"The model refused: {text}", code="refused")


def bad_output(reason: str | None) -> Ending:
    error = (
        f"The model's last {MAX_BAD_REPLIES} replies were cut off, were refused, or did not match "
        "the output type or its guards."
    )
    return Ending(status="failed", error=f"{error} {reason or ''}".strip(), code="bad_output")


def crashed(tools: Sequence[str]) -> Ending:
    error = (
        f"{MAX_CRASHES} workers in a row died or froze while the turn {doing(tools)}. Look for a "
        "segfault, a call of os._exit, a lack of memory or a blocked event loop. Then retry the turn."
    )
    return Ending(status="failed", error=error, code="crashed")


def doing(tools: Sequence[str]) -> str:
    return f"ran {', '.join(tools)}" if tools else "loaded its session or called its model"


def session_too_large() -> Ending:
    error = f"The session is over the limit of {MAX_SESSION_BYTES:,} bytes. Start a new one."
    return Ending(status="failed", error=error, code="too_large", limit="session")
