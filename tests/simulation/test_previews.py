"""Under faults, a call runs only on a preview that a person approved, and a `once` call only once."""

from dataclasses import dataclass

import pytest

from tests.simulation.checks import violations
from tests.simulation.faults import KINDS, Plan
from tests.simulation.scenarios import Cast, Scenario, Send, generate
from tests.simulation.test_simulation import SEEDS, STORM, each_point, run
from tests.simulation.trace import Consent, Execution
from tests.simulation.world import World
from turnkeep.activities.advance import running_tools
from turnkeep.activities.tools import once

PAYMENTS = Scenario(2, [Send([[("gated_put", "ok"), ("gated_pay", "ok")]])])


@dataclass(frozen=True)
class Shown(Consent):
    preview: str = ""


class CastWithPreviews(Cast):
    """A call's preview changes once: when a person first replies to an ask about it."""

    def _tool(self, name, effect, approval):
        async def preview(ctx, _args):
            await self._faults.travel()
            replied = any(
                isinstance(each, Shown) and each.key == ctx.idempotency_key
                for each in self._trace.story
            )
            return "after" if replied else "before"

        made = super()._tool(name, effect, approval)
        made.preview = preview if approval else None
        return made


class WorldWithPreviews(World):
    cast = CastWithPreviews

    def _decisions(self, ask):
        if ask.kind != "approval":
            return super()._decisions(ask)
        self.trace.story.append(Consent(ask.call, "approve", ask.args))
        self.trace.story.append(Shown(ask.call, "saw", preview=ask.preview))
        return [{"id": ask.id, "ask": ask.id, "by": "ana", "verdict": "approve"}]


def unseen(trace):
    """The gated calls that ran although nobody had been shown their preview as it then was."""
    seen, found = set(), []
    for each in trace.story:
        if isinstance(each, Shown) and each.preview == "after":
            seen.add(each.key)
        elif isinstance(each, Execution) and each.gated and each.key not in seen:
            found.append(each)
    return found


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param(kind, marks=[pytest.mark.thorough] * (kind != "crash_after"))
        for kind in (*KINDS["write"], *KINDS["delivery"])
    ],
)
def test_a_changed_preview_survives_a_fault_at_every_point(url, fault):
    for plan in each_point(url, PAYMENTS, fault, WorldWithPreviews):
        assert not unseen(run(url, PAYMENTS, plan, WorldWithPreviews))


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 3])
def test_generated_turns_with_previews_survive_many_faults_at_once(url, seed):
    assert not unseen(run(url, generate(seed), STORM, WorldWithPreviews))


@pytest.mark.parametrize("runner", [once, running_tools])
def test_without_the_second_look_a_call_runs_on_an_old_preview(url, monkeypatch, runner):
    async def no_look(*_):
        pass

    monkeypatch.setattr(runner, "look_again", no_look)
    trace = WorldWithPreviews(url, PAYMENTS, Plan()).run()
    assert (violations(trace), len(unseen(trace))) == ({}, 1)
