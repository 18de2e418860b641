"""When to compact, where to cut, and the entry that records the cut."""

from collections.abc import Sequence
from dataclasses import dataclass

from turnkeep.core.session.chain import Summary
from turnkeep.core.session.view import Round, View

DEFAULT_WINDOW = 128_000
TRIGGER = 0.7
"""The share of the window at which an automatic compaction is due."""
MAX_FAILURES = 3
"""After this many failures in a row, compaction waits until the window is full."""
# A cut goes before a user's message if it can. It then covers at least this share of the view,
# and keeps at most this share of the window.
_COVERED_SHARE = 0.7
_KEPT_SHARE_OF_WINDOW = 0.5
# With no such message, the cut keeps this many rounds.
_KEPT_ROUNDS = 2
# A cut that frees a smaller share of the view is not made.
_LEAST_SHARE = 0.05
# Shares of the window, for compacting again: the least that is worth removing, and the size at
# which what cannot be removed leaves too little room.
_WORTHWHILE_SHARE = 0.25
_HOPELESS_SHARE = 0.9
_NOTHING_BEFORE = "Nothing lies before the newest messages."


@dataclass(frozen=True)
class Cut:
    covered: list[Round]
    """What the summary replaces, pinned rounds included."""
    pinned: list[Round]
    """The current request, which stays word for word although it lies before the cut."""
    kept: list[Round]
    dropped: Round | None
    """A last reply whose calls have no results. The model will no longer see it."""
    previous: Summary | None

    @property
    def through(self) -> int:
        """The last revision that the new summary covers."""
        before = self.previous.covers_through if self.previous else 0
        return max([before, *(each.last for each in self.covered)])


def is_due(tokens: int, window: int, failures: int) -> bool:
    return tokens >= window or (tokens >= TRIGGER * window and failures < MAX_FAILURES)


def is_view_due(view: View, window: int, fixed: int, failures: int) -> bool:
    """`fixed` is the estimate for instructions and tools."""
    # A text has more bytes than tokens, so a session far from full needs no count.
    if view.reported() + view.size + fixed < TRIGGER * window:
        return False
    tokens = view.tokens(fixed)
    return is_due(tokens, window, failures) and (
        not view.summary or _can_help(view, tokens, window)
    )


def _can_help(view: View, tokens: int, window: int) -> bool:
    """False while the prompt is mostly what no summary removes, such as the instructions."""
    request = next((each.tokens for each in reversed(view.rounds) if each.is_request), 0)
    removable = sum(each.tokens for each in view.rounds) - request
    stays = tokens - removable
    if stays >= _HOPELESS_SHARE * window:
        return removable >= TRIGGER * window
    return removable >= _WORTHWHILE_SHARE * window or tokens >= window


def start_of_request(rounds: Sequence[Round], turn: str | None) -> int:
    """The index of the turn's first message or, if it has none, of the one that it goes on from."""
    requests = [at for at, each in enumerate(rounds) if each.is_request]
    own = [at for at in requests if rounds[at].links[0].entry.turn == turn]
    return next(iter(own or requests[-1:]), 0)


def find_cut(
    view: View, *, turn: str | None, forced: bool = False, deep: bool = False
) -> Cut | str:
    """The cut, or why there is none. `turn` is the turn under way, whose messages all stay.

    A `deep` cut covers all that came before the current request, however little that is.
    """
    rounds, dropped = list(view.rounds), None
    if deep:
        start = start_of_request(rounds, turn)
        return _split(view, rounds, start, turn, None) if start else _NOTHING_BEFORE
    if forced and rounds and rounds[-1].is_unanswered:
        dropped = rounds.pop()
    whole = sum(each.tokens for each in rounds) + (dropped.tokens if dropped else 0)
    at = _at_a_request(rounds, view.window)
    cut = _split(view, rounds, len(rounds) - _KEPT_ROUNDS if at is None else at, turn, dropped)
    if at is None and _too_full(cut, view.window):
        cut = _split(view, rounds, len(rounds) - 1, turn, dropped)
    freed = sum(each.tokens for each in cut.covered) - sum(each.tokens for each in cut.pinned)
    if freed and freed >= _LEAST_SHARE * whole:
        return cut
    if forced and is_degraded(view.summary):
        return _same_cut(view)
    if not freed:
        return _NOTHING_BEFORE
    return "The part before the newest messages is too small to be worth a summary."


def summary_at(cut: Cut, text: str) -> Summary:
    dropped = list(cut.previous.dropped) if cut.previous else []
    dropped += [cut.dropped.first] if cut.dropped else []
    through = cut.through
    return Summary(
        text=text,
        covers_through=through,
        # The cut may fall between rounds that the previous summary pinned.
        pinned=[each.first for each in (*cut.pinned, *cut.kept) if each.first <= through],
        dropped=[rev for rev in dropped if rev > through],
    )


def degraded_at(cut: Cut, note: str) -> Summary:
    """A degraded entry. It remembers the last real summary, for the next one to start from."""
    text, through = last_real_summary(cut.previous)
    return summary_at(cut, note).replace(degraded=True, real_text=text, real_through=through)


def is_degraded(summary: Summary | None) -> bool:
    return summary is not None and summary.degraded


def last_real_summary(summary: Summary | None) -> tuple[str | None, int]:
    """The text of the last real summary, and the last revision that it covers."""
    if summary is None:
        return None, 0
    if summary.degraded:
        return summary.real_text, summary.real_through
    return summary.text, summary.covers_through


def _same_cut(view: View) -> Cut:
    """The newest summary's own cut, to make it again."""
    pinned = [r for r in view.rounds if view.summary and r.first in view.summary.pinned]
    return Cut(pinned, pinned, view.rounds[len(pinned) :], None, view.summary)


def _at_a_request(rounds: Sequence[Round], window: int | None) -> int | None:
    """The index of the first user's message that has enough of the view before it."""
    whole, before = sum(each.tokens for each in rounds), 0
    enough = _COVERED_SHARE * whole
    if window:
        # An import, or a handoff to a smaller model, can leave many windows' worth.
        enough = max(enough, whole - _KEPT_SHARE_OF_WINDOW * window)
    for at, each in enumerate(rounds):
        if each.is_request and before >= enough:
            return at
        before += each.tokens
    return None


def _too_full(cut: Cut, window: int | None) -> bool:
    """Whether what stays would not fit even with no summary."""
    return window is not None and sum(r.tokens for r in (*cut.pinned, *cut.kept)) >= window


def _split(
    view: View, rounds: Sequence[Round], at: int, turn: str | None, dropped: Round | None
) -> Cut:
    at = max(at, 0)
    requests = [each for each in rounds if each.is_request]
    own = [each for each in requests if turn and each.links[0].entry.turn == turn]
    # Of a turn's messages, the first and the latest. Steering in between goes into the summary.
    current = {each.first for each in (*own[:1], *requests[-1:])}
    covered = list(rounds[:at])
    pinned = [each for each in covered if each.first in current]
    return Cut(covered, pinned, list(rounds[at:]), dropped, view.summary)
