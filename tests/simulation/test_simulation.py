"""Every guarantee in `checks` holds under faults, and stops holding without what it rests on."""

import os

import pytest

from tests.simulation.checks import violations
from tests.simulation.faults import KINDS, Plan
from tests.simulation.scenarios import Scenario, Send, generate
from tests.simulation.world import World
from turnkeep.core.turn.transaction import Journal
from turnkeep.store.attempts import ToolAttempts
from turnkeep.store.journals import Journals

_FIRST, _, _LAST = os.environ.get("SIMULATION_SEEDS", "").rpartition(":")
SEEDS = range(int(_FIRST or 0), int(_LAST or 30))
EXHAUSTED = [seed for seed in SEEDS if seed % 50 in (3, 12)]
STORM = Plan(rate=0.12)
REFUND = Scenario(0, [Send([[("put", "ok"), ("gated_pay", "ok")]])])


def run(url, scenario, plan, world=World):
    trace = world(url, scenario, plan).run()
    found = violations(trace)
    assert not found, f"seed {scenario.seed} broke {found}\nfaults: {trace.struck}\n{scenario}"
    return trace


def each_point(url, scenario, fault, world=World):
    """A plan for each point of the undisturbed run at which `fault` can fall."""
    calm = world(url, scenario, Plan())
    calm.run()
    points = [point for point, kinds in KINDS.items() if fault in kinds]
    plans = [Plan({(p, n): fault}) for p in points for n in range(calm.faults.counts[p])]
    assert plans
    return plans


def faults(*kinds):
    """A fault before a write is much like one after the write before it."""
    return [pytest.param(k, marks=[pytest.mark.thorough] * k.endswith("_before")) for k in kinds]


@pytest.mark.parametrize("fault", faults(*KINDS["write"], *KINDS["delivery"]))
def test_an_approved_payment_survives_a_fault_at_every_point(url, fault):
    for plan in each_point(url, REFUND, fault):
        assert run(url, REFUND, plan).struck


@pytest.mark.parametrize("fault", faults("crash_before", "crash_after"))
@pytest.mark.parametrize("seed", EXHAUSTED)
def test_generated_turns_survive_a_crash_at_every_write(url, seed, fault):
    for plan in each_point(url, generate(seed), fault):
        assert run(url, generate(seed), plan).struck


@pytest.mark.parametrize("seed", SEEDS)
def test_generated_turns_survive_many_faults_at_once(url, seed):
    run(url, generate(seed), STORM)


def test_a_seed_repeats_its_run(url):
    first, second = (World(url, generate(0), STORM).run() for _ in range(2))
    assert first.struck
    assert (first.struck, first.writes, first.story) == (second.struck, second.writes, second.story)


def breaks(url, check):
    return any(check in violations(World(url, generate(s), STORM).run()) for s in range(60))


def test_without_the_intent_marker_a_once_tool_runs_twice(url, monkeypatch):
    async def unmarked(*_):
        return True

    monkeypatch.setattr(ToolAttempts, "begin", unmarked)
    assert breaks(url, "each_once_try_runs_at_most_once")


def test_without_the_fence_a_zombie_corrupts_the_turn(url, monkeypatch):
    monkeypatch.setattr(Journals, "_fence", lambda *_: None)
    assert breaks(url, "each_stream_has_one_last_event")


def test_without_the_unchained_changes_the_state_is_wrong(url, monkeypatch):
    monkeypatch.setattr(Journal, "session_state", property(lambda journal: journal.chain_state))
    calls = [("gated_look", "ok"), ("put", "ok"), ("put", "ok")]
    trace = World(url, Scenario(0, [Send([calls])], guarded=True), Plan()).run()
    assert list(violations(trace)) == ["the_state_is_that_of_the_calls_in_the_chain"]
