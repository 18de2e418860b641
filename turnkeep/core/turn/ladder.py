"""The fallbacks ("rungs") to try when a provider refuses a request, from least loss to most.

A rung leaves something out of the request, or compacts the session. A provider's error seldom says
what it objects to, so a hint from it mostly just changes the order. Each rung is added to the
reduction that the session already has, and is tried only if it changes the request.
"""

from collections.abc import Iterator
from typing import Literal

from turnkeep.core.compaction import cuts
from turnkeep.core.errors import RefusalHint
from turnkeep.core.messages import Message, ModelReply, UserMessage
from turnkeep.core.session.reduction import Content, Place, Reduction, is_out_of_turn
from turnkeep.core.session.view import View

Depth = Literal["usual", "deep"]
"""A compaction. A deep one covers all that came before the current request."""

_FILES: tuple[Content, ...] = ("pdf", "image")


class Ladder:
    def __init__(self, view: View, turn: str, known: Reduction) -> None:
        self._view, self._turn, self._known = view, turn, known
        self._shown = [
            (rev, each) for rev, each in view.numbered() if not known.omits("text", (rev, 0))
        ]
        # What came after the last answer is what the provider has never accepted.
        self._answered = max((rev for rev, each in self._shown if _is_answer(each)), default=0)
        at = cuts.start_of_request(view.rounds, turn)
        self._request = view.rounds[at].first if view.rounds else 0

    @property
    def earlier_unanswered(self) -> list[Place]:
        """The messages that earlier turns ended on with no answer."""
        return [(rev, 0) for rev, _ in self._shown if self._answered < rev < self._request]

    def rungs(self, hint: RefusalHint | None) -> Iterator[Reduction | Depth]:
        known = self._known
        if hint == "roles" or (hint is None and is_out_of_turn(self._view.messages)):
            known = known.replace(alternate=True)
            yield known
        earlier = known.without("text", self.earlier_unanswered)
        results = known.without("text", self._new_results())
        if hint == "filter":
            yield earlier
        for content in _FILES:
            yield from self._fewer(known, content)
        yield self._no_files(known)
        yield earlier
        yield self._no_files(earlier)
        if hint == "size":
            return
        # Unless a filter is to blame, a summary may make room for the results.
        yield from (results,) if hint == "filter" else ("usual", results)
        yield "deep"
        yield known.without("text", [(rev, 0) for rev, _ in self._shown if rev < 0])

    def can_cut(self, depth: Depth) -> bool:
        return not isinstance(cuts.find_cut(self._view, turn=self._turn, deep=depth == "deep"), str)

    def _fewer(self, known: Reduction, content: Content) -> Iterator[Reduction]:
        """Leave out old files, then new ones, then all.

        There may be too many, a new one may be bad, or the model may not read this kind at all.
        """
        places = self._files(content)
        new = [place for place in places if place[0] > self._answered]
        for kept in (max(len(places) // 2, len(new)), len(places) // 4, 1):
            yield known.without(content, places[: -max(kept, 1)])
        yield known.without(content, [place for place in new if place[0] < self._request])
        yield known.without(content, new)
        yield known.without(content, places)

    def _no_files(self, known: Reduction) -> Reduction:
        for content in _FILES:
            known = known.without(content, self._files(content))
        return known

    def _files(self, content: Content) -> list[Place]:
        return [
            (rev, at)
            for rev, message in self._shown
            if not isinstance(message, ModelReply)
            for at, file in enumerate(message.attachments or ())
            if file.kind == content and not self._known.omits(content, (rev, at))
        ]

    def _new_results(self) -> list[Place]:
        since = max(self._answered, self._request)
        return [(rev, 0) for rev, each in self._shown if rev > since and each.kind == "tool"]

    def newly_omitted(self, trial: Reduction) -> dict[str, int]:
        images, pdfs = (
            sum(trial.omits(content, place) for place in self._files(content))
            for content in ("image", "pdf")
        )
        messages = sum(trial.omits("text", (rev, 0)) for rev, _ in self._shown)
        return {"images": images, "pdfs": pdfs, "messages": messages}


def probe(view: View) -> list[Message]:
    """The request with no history. If that is refused too, no summary can help."""
    requests = (
        m for m in reversed(view.messages) if isinstance(m, UserMessage) and not m.synthetic
    )
    return [UserMessage(text=next((each.as_text for each in requests), "Hello."))]


def _is_answer(message: Message) -> bool:
    return isinstance(message, ModelReply) and (message.finish != "refused" or bool(message.calls))
