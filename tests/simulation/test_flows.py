"""Generated flows keep every guarantee in `checks`, and return what they would undisturbed."""

import pytest

from tests.simulation.checks import violations
from tests.simulation.faults import Plan
from tests.simulation.flows import FlowScenario, FlowWorld, generate_flow
from tests.simulation.test_simulation import SEEDS, STORM, each_point, run
from turnkeep.core.turn import tool_calls

WAITS = FlowScenario(
    0, [], program=("gather", 0, [("event", 1, "ok"), ("sleep", 2, "ok"), ("flaky agent", 3, "ok")])
)


@pytest.mark.parametrize("seed", SEEDS[: max(16, len(SEEDS) // 2)])
def test_generated_flows_survive_many_faults_at_once(url, seed):
    run(url, generate_flow(seed), STORM, FlowWorld)


def test_a_flow_that_waits_and_is_retried_survives_a_crash_after_every_write(url):
    for plan in each_point(url, WAITS, "crash_after", FlowWorld):
        trace = run(url, WAITS, plan, FlowWorld)
        assert trace.struck
        assert any(state.retry_of for state in trace.states.values())


def test_a_retry_that_starts_a_failed_agent_anew_pays_twice(url, monkeypatch):
    update = tool_calls.ToolCalls.update

    def forgetful(calls, call, /, **changes):
        return update(calls, call, **{**changes, "continues": None})

    monkeypatch.setattr(tool_calls.ToolCalls, "update", forgetful)
    assert list(violations(FlowWorld(url, WAITS, Plan()).run())) == ["results_tell_the_truth"]
