"""Carries out a compaction: the summariser's requests, its fallbacks, and the new entry.

Each answer is journalled under its request's hash, so a crash pays for none twice.
"""

import logging
from functools import partial

from turnkeep.activities.advance.backoff import Backoff
from turnkeep.activities.advance.lease import Interrupted, TurnLease
from turnkeep.activities.advance.model_call import wait_to_retry
from turnkeep.activities.budgets import within_budget
from turnkeep.activities.choices import caller_for
from turnkeep.activities.guards import Guards
from turnkeep.agents.agent import Agent
from turnkeep.agents.compaction import Compaction, window_for
from turnkeep.agents.model import ModelCaller
from turnkeep.core.compaction import cuts, summaries
from turnkeep.core.compaction.cuts import Cut
from turnkeep.core.compaction.summaries import SummaryJob
from turnkeep.core.errors import (
    ContextOverflow,
    ModelBusy,
    ModelFailure,
    OverBudget,
    Rejected,
    RequestRefused,
)
from turnkeep.core.messages import Prompt, UserMessage
from turnkeep.core.session import threads
from turnkeep.core.session.chain import Summary
from turnkeep.core.session.reduction import Reduction
from turnkeep.core.session.tokens import size_of
from turnkeep.core.session.view import Round, opening_for, rounds_of
from turnkeep.core.text import clip
from turnkeep.core.turn import endings
from turnkeep.core.turn.state import Compacted, CompactionCause
from turnkeep.core.wire import digest

log = logging.getLogger("turnkeep")

_LONGEST_WAIT = 60.0
_MAX_REFUSALS = 32


class _Unusable(Exception):
    """The summariser answered, but not with a summary. Asking again would give the same."""


class Compactor:
    def __init__(
        self, lease: TurnLease, agent: Agent, caller: ModelCaller, cause: CompactionCause
    ) -> None:
        self._lease = lease
        self._agent = agent
        self._caller = self._summariser = caller
        self._scope = lease.scope(agent.name)
        self._cause = cause
        self._settings = agent.compaction or Compaction()
        self._window = window_for(self._settings, caller)
        self._view = lease.machine.view
        self._started = lease.machine.tx.now
        self._backoff = Backoff(lease.worker.tuning)
        self._refusals = 0
        recovery = lease.machine.snapshot.recovery
        self._depth = recovery.depth if recovery else None

    async def run(self) -> None:
        lease, view = self._lease, self._view
        fixed = lease.worker.fixed_tokens.of(self._agent)
        before = view.tokens(fixed)
        result = Compacted(status="noop", tokens_before=before, tokens_after=before)
        cut = cuts.find_cut(
            view, turn=lease.claim.turn, forced=self._cause == "manual", deep=self._depth == "deep"
        )
        if isinstance(cut, str):
            lease.machine.compaction_ended(self._cause, result.replace(reason=cut))
            return
        if self._settings.model:
            try:
                self._summariser = await caller_for(self._scope, self._settings.model, "Compaction")
            except ModelFailure as error:
                lease.machine.end(endings.failed(error))
                return
        lease.machine.compaction_started(self._cause, before)
        await lease.write()
        rounds = await self._unsummarised(cut)
        job = self._job(rounds)
        is_needed = self._cause == "overflow" or (self._cause == "auto" and before >= self._window)
        try:
            summary = cuts.summary_at(cut, await self._first_summary(job, is_needed))
            # After a refusal, the aim may be to get rid of a message rather than to save room.
            if not self._depth:
                self._check_smaller(summary, cut, rounds)
        except (Rejected, OverBudget) as error:
            lease.machine.end(endings.failed(error))
            return
        except (ModelFailure, _Unusable) as error:
            result = result.replace(status="failed", reason=clip(str(error), 500))
            log.warning("Compaction of session %r failed: %s", lease.claim.session, result.reason)
            if not is_needed:
                lease.machine.compaction_ended(self._cause, result)
                return
            if isinstance(error, ModelBusy) and self._settings.model is None:
                # The agent's own model is down, so a note would lose the history for nothing.
                lease.machine.end(endings.failed(error))
                return
            summary = cuts.degraded_at(cut, summaries.placeholder(job))
        # The size after is the provider's count before, times the estimated share that is kept.
        kept = sum(each.tokens for each in (*cut.pinned, *cut.kept))
        share = (size_of(opening_for(summary.text)) + kept + fixed) / (view.estimate() + fixed)
        after = round(before * share)
        lease.machine.compaction_ended(
            self._cause,
            result.replace(status="compacted", tokens_after=after, degraded=summary.degraded),
            summary.replace(tokens_before=before, tokens_after=after),
            started_at=self._started,
            retries=self._backoff.errors,
        )

    async def _unsummarised(self, cut: Cut) -> list[Round]:
        """The rounds up to the cut that no real summary covers."""
        if not cuts.is_degraded(cut.previous):
            return cut.covered
        chains, (_, through) = (
            self._lease.worker.backend.store.chains,
            cuts.last_real_summary(cut.previous),
        )
        return rounds_of(await chains.read(self._lease.claim.session, through + 1, cut.through))

    def _job(self, rounds: list[Round]) -> SummaryJob:
        # A summariser whose own window is unknown is taken to have the agent's.
        window = (self._settings.model and self._summariser.window) or self._window
        # What the agent's provider has refused must not come back to it in a summary.
        known = self._lease.machine.snapshot.tip.reductions or {}
        reduction = known.get(self._caller.name) or Reduction()
        previous = cuts.last_real_summary(self._view.summary)[0]
        if previous and reduction.omits("text", (next(self._view.numbered())[0], 0)):
            previous = None
        in_thread = self._lease.journal.request.in_thread
        shown = threads.with_speaker if in_thread else lambda _, message: message
        return SummaryJob(
            rounds=[
                [
                    shown(link.entry, reduction.reduce(link.entry.rev, body))
                    for link, body in zip(each.links, each.stored, strict=True)
                ]
                for each in rounds
            ],
            window=window,
            words=min(2000, max(50, min(window, self._window) // 16)),
            previous=previous,
            focus=self._lease.journal.request.focus,
        )

    def _check_smaller(self, summary: Summary, cut: Cut, rounds: list[Round]) -> None:
        replaced = sum(map(size_of, self._view.opening)) + sum(each.tokens for each in rounds)
        if size_of(opening_for(summary.text)) + sum(r.tokens for r in cut.pinned) >= replaced:
            raise _Unusable("The summary is no shorter than what it covers.")

    async def _first_summary(self, job: SummaryJob, is_needed: bool) -> str:
        """Try each fallback input in turn. If the turn cannot go on without it, outwait an outage."""
        lease, backoff, failures = self._lease, self._backoff, 0
        for rounds in summaries.fallback_inputs(job):
            attempt = 0
            while attempt < summaries.ATTEMPTS:
                try:
                    if summary := await self._summarise(job, rounds):
                        return summary
                    failures += 1
                    break
                except (Rejected, OverBudget):
                    raise
                except ModelFailure as error:
                    if is_needed and isinstance(error, ModelBusy):
                        if (delay := backoff.failed(error, lease.machine.tx.now)) is None:
                            raise
                        await wait_to_retry(lease, backoff, delay)
                        lease.machine.blocked(None)
                        continue
                    backoff.record(error)
                    attempt, failures = attempt + 1, failures + 1
                    asked = error.retry_after if isinstance(error, ModelBusy) else None
                if attempt < summaries.ATTEMPTS:
                    delay = asked or lease.worker.tuning.model_backoff * attempt
                    await lease.sleep(min(delay, _LONGEST_WAIT))
        raise ModelFailure(f"The summariser failed {failures} times. {backoff.errors[-1]}")

    async def _summarise(self, job: SummaryJob, rounds: list[str]) -> str | None:
        """None if the provider keeps refusing."""
        requests = summaries.summarise(job, rounds)
        request = next(requests)
        while self._refusals < _MAX_REFUSALS:
            try:
                answer = await self._answer(request)
            except (RequestRefused, ContextOverflow) as error:
                self._backoff.record(error)
                self._refusals, answer = self._refusals + 1, None
            try:
                request = requests.send(answer)
            except StopIteration:
                return answer
        return None

    async def _answer(self, request: str) -> str:
        lease, key = self._lease, f"summary-{digest(request)}"
        if known := lease.machine.tx.call_record(key).summary:
            return known
        if lease.claim.cancel or lease.worker.stopping.is_set():
            raise Interrupted
        prompt = Prompt(
            summaries.INSTRUCTIONS, [UserMessage(text=request)], guard=Guards(self._scope).request
        )
        ask = partial(self._summariser.request, prompt, lambda _: None)
        reply = await lease.run(within_budget(lease.worker, lease.claim.session, ask))
        summary = reply.text.strip() if reply.finish == "stop" else None
        lease.machine.summariser_replied(key, summary, reply)
        if reply.finish == "refused":
            raise RequestRefused("The summariser refused to answer.", "filter")
        if not summary:
            raise _Unusable(
                "The summary was blank." if reply.finish == "stop" else "The summary was cut off."
            )
        await lease.write()
        return summary
