"""Carries out a compaction: the summariser's requests, the fallback ladder, the new entry.

Each answer is journalled under its request's hash, so a crash pays for none twice.
"""

import logging

from turnkeep.activities.seat import Interrupted, Seat
from turnkeep.agents.agent import Agent, window_of
from turnkeep.agents.compaction import Compaction, summariser_window, window_for
from turnkeep.agents.model import ModelCaller
from turnkeep.core import cutting, summarising
from turnkeep.core.chain import Summary
from turnkeep.core.cutting import Cut
from turnkeep.core.errors import ModelBusy, ModelFailure
from turnkeep.core.messages import Prompt, ToolSpec, Usage, UserMessage
from turnkeep.core.snapshot import Note
from turnkeep.core.state import Compacted, CompactionCause
from turnkeep.core.summarising import Job
from turnkeep.core.tokens import estimate, size_of
from turnkeep.core.view import Round, opening_for, rounds_of
from turnkeep.core.wire import canonical, clip, digest

log = logging.getLogger("turnkeep")

_LONGEST_WAIT = 60.0
_tool_tokens: dict[str, tuple[list[ToolSpec], int]] = {}
"""By agent's name: the tools that it had last, and their size."""


class _Unusable(Exception):
    """The summariser answered, but not with a summary. Asking again would give the same."""


def is_due(seat: Seat, agent: Agent) -> bool:
    """Whether to compact before the agent's next model call."""
    window = window_of(agent)
    if window is None or seat.machine.snapshot.squeeze:
        return False
    view, fixed = seat.view.fit(window), _fixed_tokens(agent)
    # Bytes outnumber tokens, so a session far from full needs no count.
    if view.reported() + view.size + fixed < cutting.TRIGGER * window:
        return False
    return cutting.is_due(view.tokens(fixed), window, seat.machine.snapshot.tip.failures)


def _fixed_tokens(agent: Agent) -> int:
    """The estimate for instructions and tools."""
    specs = [tool.spec for tool in agent.tools.values()]
    # Comparing costs next to nothing, and notices a toolset that now offers something else.
    known = _tool_tokens.get(agent.name)
    if known is None or known[0] != specs:
        text = canonical([(spec.name, spec.description, spec.schema) for spec in specs])
        known = _tool_tokens[agent.name] = specs, estimate(text) if specs else 0
    return known[1] + (estimate(agent.instructions) if isinstance(agent.instructions, str) else 0)


class Compactor:
    def __init__(self, seat: Seat, agent: Agent, cause: CompactionCause) -> None:
        self._seat = seat
        self._agent = agent
        self._cause = cause
        self._settings = agent.compaction or Compaction()
        self._window = window_for(self._settings, agent.caller)
        self._view = seat.view.fit(window_of(agent))
        self._started = seat.ledger.now
        self._errors: list[str] = []

    async def run(self) -> None:
        seat, view = self._seat, self._view
        fixed = _fixed_tokens(self._agent)
        before = view.tokens(fixed)
        result = Compacted(status="noop", tokens_before=before, tokens_after=before)
        cut = cutting.find_cut(view, turn=seat.claim.turn, forced=self._cause == "manual")
        if isinstance(cut, str):
            seat.machine.compacted(self._cause, result.but(reason=cut))
            return
        seat.machine.begin_compaction(self._cause, before)
        await seat.write()
        rounds = await self._unsummarised(cut)
        job = self._job(rounds)
        try:
            summary = cutting.summary_at(cut, await self._climb(job))
            self._check_smaller(summary, cut, rounds)
        except (ModelFailure, _Unusable) as error:
            result = result.but(status="failed", reason=clip(str(error), 500))
            log.warning("Compaction of session %r failed: %s", seat.claim.session, result.reason)
            if self._cause == "manual" or (self._cause == "auto" and before < self._window):
                seat.machine.compacted(self._cause, result)
                return
            summary = cutting.stand_in_at(cut, summarising.note_in_place(job))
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

    async def _unsummarised(self, cut: Cut) -> list[Round]:
        """The rounds up to the cut that no real summary covers."""
        if not cutting.is_degraded(cut.previous):
            return cut.covered
        chains, (_, solid) = self._seat.engine.backend.store.chains, cutting.solid(cut.previous)
        return rounds_of(await chains.read(self._seat.claim.session, solid + 1, cut.through))

    def _job(self, rounds: list[Round]) -> Job:
        window = summariser_window(self._settings, self._agent.caller)
        return Job(
            rounds=[each.stored for each in rounds],
            window=window,
            words=min(2000, max(50, min(window, self._window) // 16)),
            previous=cutting.solid(self._view.summary)[0],
            focus=self._seat.journal.request.focus,
        )

    def _check_smaller(self, summary: Summary, cut: Cut, rounds: list[Round]) -> None:
        replaced = sum(map(size_of, self._view.opening)) + sum(each.tokens for each in rounds)
        if size_of(opening_for(summary.text)) + sum(r.tokens for r in cut.pinned) >= replaced:
            raise _Unusable("The summary is no shorter than what it covers.")

    async def _climb(self, job: Job) -> str:
        """The first summary that a rung of the ladder gives."""
        for rounds in summarising.ladder(job):
            for attempt in range(1, summarising.ATTEMPTS + 1):
                try:
                    return await self._summarise(job, rounds)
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
