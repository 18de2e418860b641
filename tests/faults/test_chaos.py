"""A short `make chaos`. Its poison turn is left to test_poison.py."""

import pytest

from benchmarks.chaos.run import Plan, run

pytestmark = [pytest.mark.seam, pytest.mark.thorough]


@pytest.mark.timeout(240)
async def test_random_kills_repeat_no_effect_lose_nothing_and_leave_no_turn_stuck(tmp_path):
    report = await run(
        Plan(turns=50, kills=8, outages=1, outage_seconds=3, poison=0, workers=2, gap=1.2), tmp_path
    )
    print(report)
    assert report.passed, report
    assert report.kills == {"worker": 5, "redis": 1, "temporal": 1, "failover": 1}
    assert report.payments == 45
    assert report.client_errors
    assert report.refusals
    assert report.recoveries, "no kill cut a step off"
