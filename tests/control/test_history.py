"""A turn's history is put together from several reads, while the turn goes on."""

import pytest

from tests.cli.driving import Command
from tests.support.bank import Bank
from tests.support.stuck import Slow, above
from tests.support.waiting import finished, next_ask
from turnkeep import Approval
from turnkeep.client import backend_of, decisions


@pytest.mark.parametrize(("part", "read"), [("open_turns", "read"), ("turns", "of_subagents")])
async def test_a_step_that_ends_between_two_reads_is_there_once(tk, serve, monkeypatch, part, read):
    slow = Slow()
    await serve(above(slow.agent))
    turn = await tk.session("s").send("Go")
    await slow.entered.wait()
    reader = getattr(backend_of(tk).store, part)
    real = getattr(reader, read)

    async def and_then_the_turn_ends(*args):
        found = await real(*args)
        slow.release.set()
        await finished(turn)
        return found

    monkeypatch.setattr(reader, read, and_then_the_turn_ends)
    history = await turn.history()

    (child,) = history.subagents
    assert [step.tool for step in [*child.steps, *history.turn.running] if step.tool] == ["slow"]
    assert len(history.steps) == (3 if history.turn.ended else 1)


async def test_an_ask_decided_in_time_does_not_expire_while_no_worker_is_up(tk, serve, monkeypatch):
    monkeypatch.setattr(decisions, "_RECEIPT_SECONDS", 0)
    worker = await serve(Bank(approval=Approval(expires=3600)).billing)
    ask = await next_ask(turn := await tk.session("s").send("Pay"))
    await worker.aclose()
    await tk.inbox.approve(ask.id, by="ana")
    for module in "inbox", "standing":
        monkeypatch.setattr(f"turnkeep.client.{module}.now", lambda: ask.expires_at)

    for (seen,) in await turn.asks(), (await turn.history()).asks:
        assert (seen.status, [each.by for each in seen.pending_decisions]) == ("open", ["ana"])
    assert "expired" not in (await Command("show", turn.id)).out
