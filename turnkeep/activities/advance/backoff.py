"""How long to wait between the tries of one model request, and when to give up."""

import random
from datetime import datetime

from turnkeep.activities.worker_context import Tuning
from turnkeep.core.errors import ModelBusy, ModelFailure
from turnkeep.core.text import clip

_LONGEST_BACKOFF = 30.0
# The longest wait when `Tuning.model_tries` is set, and so tries are counted rather than timed.
_LONGEST_COUNTED_WAIT = 300.0
_MAX_CUT_ANSWERS = 6
_KEPT_ERRORS = 10


class Backoff:
    def __init__(self, tuning: Tuning) -> None:
        self.tries = 0
        self.errors: list[str] = []
        """Why the first tries failed, and the latest."""
        self._tuning = tuning
        self._since: datetime | None = None
        self._cut_answers = 0

    def record(self, error: ModelFailure) -> None:
        self.errors[_KEPT_ERRORS - 1 :] = [clip(str(error), 300)]

    def failed(self, error: ModelFailure, now: datetime, *, had_text: bool = False) -> float | None:
        """The seconds until the next try, if there is to be one."""
        self.record(error)
        self.tries += 1
        self._since = self._since or now
        self._cut_answers += had_text
        if not isinstance(error, ModelBusy):
            return None
        tuning, asked = self._tuning, error.retry_after
        doubled: float = tuning.model_backoff * 2 ** min(self.tries - 1, 64)
        if tuning.model_tries is not None:
            if self.tries >= tuning.model_tries or (asked or 0) > _LONGEST_COUNTED_WAIT:
                return None
            return _jittered(doubled, _LONGEST_COUNTED_WAIT) if asked is None else asked
        left = tuning.model_wait - (now - self._since).total_seconds()
        # An answer that breaks off is billed, so those are not repeated for the whole time.
        if left <= 0 or (asked or 0) > left or self._cut_answers >= _MAX_CUT_ANSWERS:
            return None
        return max(asked or 0, min(_jittered(doubled, _LONGEST_BACKOFF), left))


def _jittered(seconds: float, longest: float) -> float:
    """Spread out at the cap too, so that turns which failed together do not return together."""
    return min(seconds, longest / 1.25) * random.uniform(1, 1.25)
