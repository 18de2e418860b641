"""Carries out a compaction: the summariser's requests, the fallback ladder, the new entry.

Each answer is journalled under its request's hash, so a crash pays for none twice.
"""

import logging

from turnkeep.activities.seat import Interrupted, Seat
from turnkeep.agents.agent import Agent
from turnkeep.agents.compaction import Compaction, summariser_window, window_for
from turnkeep.agents.model import ModelCaller
from turnkeep.core import cutting, summarising
from turnkeep.core.chain import Summary
from turnkeep.core.cutting import Cut
from turnkeep.core.errors import ModelBusy, ModelFailure
from turnkeep.core.messages import Prompt, Usage, UserMessage
from turnkeep.core.snapshot import Note
from turnkeep.core.state import Compacted, CompactionCause
from turnkeep.core.summarising import Job
from turnkeep.core.tokens import estimate, size_of
from turnkeep.core.view import opening_for, rounds_of
from turnkeep.core.wire import canonical, clip, digest

log = logging.getLogger("turnkeep")

_LONGEST_WAIT = 60.0


class _Unusable(Exception):
    """The summariser answered, but not with a summary. Asking again would give the same."""


def is_due(seat: Seat, agent: Agent) -> bool:
    """Whether to compact before the agent's next model call."""
    window = agent.window
    if window is None or seat.machine.snapshot.squeeze:
        return False
    view, fixed = seat.view.fit(window), _fixed_tokens(agent)
    # Bytes outnumber tokens, so a session far from full needs no count.
    if view.reported() + view.size + fixed < cutting.TRIGGER * window:
        return False
    return cutting.is_due(view.tokens(fixed), window, seat.machine.snapshot.tip.failures)


def _fixed_tokens(agent: Agent) -> int:
    tools = [(t.spec.name, t.spec.description, t.spec.schema) for t in agent.tools.values()]
    instructions = agent.instructions if isinstance(agent.instructions, str) else ""
    return estimate(instructions) + (estimate(canonical(tools)) if tools else 0)


class Compactor:
    def __init__(self, seat: Seat, agent: Agent, cause: CompactionCause) -> None:
        self._seat = seat
        self._agent = agent
        self._cause = cause
        self._settings = agent.compaction or Compaction()
        self._window = window_for(self._settings, agent.caller)
        self._view = seat.view.fit(agent.window)
        self._started = seat.ledger.now
        self._errors: list[str] = []

    async def run(self) -> None:
        seat, view = self._seat, self._view
        fixed = _fixed_tokens(self._agent)
        before = view.tokens(fixed)
        result = Compacted(status="noop", tokens_before=before, tokens_after=before)
        cut = cutting.find_cut(view, turn=seat.claim.turn, forced=self._cause == "manual")
        if (
            isinstance(cut, str)
            and self._cause == "manual"
            and view.summary
            and view.summary.degraded
        ):
            cut = cutting.same_cut(view)
        if isinstance(cut, str):
            seat.machine.compacted(self._cause, result.but(reason=cut))
            return
        seat.machine.begin_compaction(self._cause, before)
        await seat.write()
        job = await self._job(cut)
        try:
            summary = self._summary(cut, await self._climb(job, cut))
        except (ModelFailure, _Unusable) as error:
            result = result.but(status="failed", reason=clip(str(error), 500))
            log.warning("Compaction of session %r failed: %s", seat.claim.session, result.reason)
            if self._cause == "manual" or (self._cause == "auto" and before < self._window):
                seat.machine.compacted(self._cause, result)
                return
            note = self._summary(cut, summarising.note_in_place(job))
            summary = note.but(degraded=True, solid_text=job.previous, solid_through=self._solid())
        # The provider's count sets the scale, and the estimate the proportion.
        kept = sum(each.tokens for each in (*cut.pinned, *cut.kept))
        share = (size_of(opening_for(summary.text)) + kept + fixed) / (view.estimate() + fixed)
        after = round(before * share)
        seat.machine.compacted(
            self._cause,
            result.but(status="compacted", tokens_after=after, degraded=summary.degraded),
            summary.but(tokens_before=before, tokens_after=after),
            started_at=self._started,
            retries=self._errors,
        )

    def _solid(self) -> int:
        """The last revision that a real summary covers."""
        previous = self._view.summary
        if previous is None:
            return 0
        return previous.solid_through if previous.degraded else previous.covers_through

    def _through(self, cut: Cut) -> int:
        previous = self._view.summary
        return max([previous.covers_through if previous else 0, *(r.last for r in cut.covered)])

    async def _job(self, cut: Cut) -> Job:
        seat, previous, rounds = self._seat, self._view.summary, cut.covered
        earlier = previous.text if previous else None
        if previous and previous.degraded:
            earlier = previous.solid_text
            chains = seat.engine.backend.store.chains
            rounds = rounds_of(
                await chains.read(seat.claim.session, self._solid() + 1, self._through(cut))
            )
        window = summariser_window(self._settings, self._agent.caller)
        return Job(
            rounds=[each.stored for each in rounds],
            window=window,
            words=min(2000, max(50, min(window, self._window) // 16)),
            previous=earlier,
            focus=seat.journal.request.focus,
        )

    def _summary(self, cut: Cut, text: str) -> Summary:
        previous, through = self._view.summary, self._through(cut)
        dropped = list(previous.dropped) if previous else []
        dropped += [cut.dropped.first] if cut.dropped else []
        return Summary(
            text=text,
            covers_through=through,
            pinned=[each.first for each in cut.pinned],
            dropped=[rev for rev in dropped if rev > through],
        )

    async def _climb(self, job: Job, cut: Cut) -> str:
        """The first summary that a rung of the ladder gives."""
        for rounds in summarising.ladder(job):
            for attempt in range(1, summarising.ATTEMPTS + 1):
                try:
                    return _if_smaller(
                        await self._summarise(job, rounds), job, cut, self._view.summary
                    )
                except ModelFailure as error:
                    self._errors.append(clip(str(error), 300))
                    asked = error.retry_after if isinstance(error, ModelBusy) else None
                if attempt < summarising.ATTEMPTS:
                    backoff = self._seat.engine.tuning.model_backoff * attempt
                    await self._seat.pause(min(asked or backoff, _LONGEST_WAIT))
        raise ModelFailure(f"The summariser failed {len(self._errors)} times. {self._errors[-1]}")

    async def _summarise(self, job: Job, rounds: list[str]) -> str:
        requests = summarising.summarise(job, rounds)
        request = next(requests)
        while True:
            answer = await self._answer(request)
            try:
                request = requests.send(answer)
            except StopIteration:
                return answer

    async def _answer(self, request: str) -> str:
        seat, key = self._seat, f"summary-{digest(request)}"
        if known := seat.journal.notes.get(key, Note()).summary:
            return known
        if seat.claim.cancel or seat.engine.stopping.is_set():
            raise Interrupted
        caller: ModelCaller = self._settings.caller or self._agent.caller
        prompt = Prompt(summarising.INSTRUCTIONS, [UserMessage(text=request)])
        reply = await seat.finish(caller.request(prompt, lambda _: None))
        seat.machine.spend_on_compaction(reply.usage or Usage())
        if reply.finish != "stop" or not reply.text.strip():
            raise _Unusable(
                "The summary was blank." if reply.finish == "stop" else "The summary was cut off."
            )
        seat.ledger.note(key, summary=reply.text.strip())
        await seat.write()
        return reply.text.strip()


def _if_smaller(text: str, job: Job, cut: Cut, previous: Summary | None) -> str:
    replaced = sum(each.tokens for each in cut.covered)
    if previous and previous.degraded:
        replaced = sum(map(size_of, job.messages))
    replaced += size_of(opening_for(previous.text)) if previous else 0
    if size_of(opening_for(text)) + sum(each.tokens for each in cut.pinned) >= replaced:
        raise _Unusable("The summary is no shorter than what it covers.")
    return text
