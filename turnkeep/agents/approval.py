"""When a call needs a person's word, and what a tool can find out without one."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, get_args

from turnkeep.core.asks import Outcome, Policy
from turnkeep.core.errors import InvalidInput
from turnkeep.core.wire import Duration, seconds


class Approval:
    """The terms on which a call is approved. One that `expires` undecided never runs."""

    def __init__(self, expires: Duration | None = None) -> None:
        self.policy = Policy(
            expires=None if expires is None else seconds(expires, "Approval(expires=)")
        )


Gate = bool | Approval | Callable[[dict[str, Any]], bool | Approval | Awaitable[bool | Approval]]


@dataclass(frozen=True)
class Resolution:
    """What a tool's `lookup` found out about a call that was cut off."""

    outcome: Outcome
    result: Any = None

    def __post_init__(self) -> None:
        if self.outcome not in get_args(Outcome):
            raise InvalidInput(
                f"{self.outcome!r} is not an outcome. Use happened, did_not_happen or retry."
            )
