"""A short `make chaos`, and each of its checks failing. Its poison turn is left to test_poison.py."""

from contextlib import closing

import pytest

from benchmarks.chaos.full_audit import (
    archive_faults,
    guard_faults,
    record_faults,
    state_faults,
    turn_faults,
    usage_faults,
)
from benchmarks.chaos.ledger import IndexedLedger
from benchmarks.chaos.orders import preview
from benchmarks.chaos.run import Plan, run
from turnkeep.core.messages import Usage
from turnkeep.core.reports.queries import UsageRow


@pytest.mark.seam
@pytest.mark.thorough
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


@pytest.mark.seam
@pytest.mark.thorough
@pytest.mark.timeout(240)
async def test_with_flows_state_guards_and_archiving_the_reports_add_up(tmp_path):
    plan = Plan(turns=30, kills=4, outages=0, poison=0, workers=2, gap=1.2, full=True)
    report = await run(plan, tmp_path)
    print(report)
    assert report.passed, report
    assert all(report.covered.values()), report


@pytest.fixture
def ledger(tmp_path):
    with closing(IndexedLedger(tmp_path)) as ledger:
        yield ledger


def test_the_audit_finds_a_state_or_a_preview_that_the_payments_do_not_imply(ledger):
    ledger.note("paid", order=1, saw=[])
    ledger.note("paid", order=3, saw=[1])
    ledger.note("asked", order=3, kind="unknown_outcome", ask="a")
    ledger.note("asked", order=2, kind="approval", ask="b", preview=preview(2, [1]))
    ledger.note("paid", order=2, saw=[1])

    def faults(stored, happened="a"):
        return state_faults("s", stored, {n: ledger.story(n) for n in (1, 2, 3)}, {happened})

    assert not faults([1, 2])
    for stored in [1], [2, 1], [1, 2, 2], [1, 3, 2]:
        assert faults(stored) == [f"s has {stored}, not [1, 2]"]
    shown, seen = faults([1, 3, 2], happened=None)
    assert "had the preview" in shown
    assert seen == "order 2 saw [1], not [1, 3]"


def test_the_audit_finds_a_step_that_a_guard_refused():
    plan, refund = ({"point": "began", "step": step} for step in ("plan", "refund"))
    message_refused, call_refused, free = 5, 6, 7
    assert not guard_faults(message_refused, [])
    assert guard_faults(message_refused, [plan])
    assert not guard_faults(call_refused, [plan])
    assert guard_faults(call_refused, [plan, refund])
    assert guard_faults(call_refused, [{"point": "asked", "kind": "approval"}])
    assert not guard_faults(free, [plan, refund])


def test_the_audit_finds_a_run_that_did_not_archive_or_restore(ledger):
    assert archive_faults([], ledger)
    ledger.note("restored", session="s")
    assert not archive_faults([], ledger)
    assert archive_faults(["s"], ledger)


def test_the_audit_finds_usage_that_was_not_billed(ledger):
    for _ in range(2):
        ledger.note("billed", order=0, agent="shop", request="r", input_tokens=9, output_tokens=2)

    def faults(key="t0", **changes):
        usage = Usage(requests=1, input_tokens=9, output_tokens=2).replace(**changes)
        return usage_faults("tenant", [UsageRow(key=key, usage=usage)], ["t0/s"], ledger)

    assert not faults()
    assert faults(key="t1")
    assert faults(requests=2)
    assert faults(input_tokens=8)
    assert faults(output_tokens=3)


def test_the_audit_finds_a_turn_that_is_missing_doubled_or_out_of_date():
    listed = [("flow", None, "completed"), *((n, "flow", "completed") for n in "abc")]
    assert not turn_faults(listed, {0: "flow"})
    for wrong in listed[:-1], [*listed, listed[0]], [("flow", None, "running"), *listed[1:]]:
        assert turn_faults(wrong, {0: "flow"})


def test_the_audit_finds_a_record_that_is_missing_doubled_or_changed(ledger):
    ledger.note("asked", ask="a", preview="Shown")
    made = [{"ask": "a", "by": "ana", "verdict": "deny"}]
    record = "a", "ana", "deny", None, "Shown"
    assert not record_faults([record], made, ledger)
    for wrong in [], [record, record], [(*record[:-1], "Other")]:
        assert record_faults(wrong, made, ledger)
