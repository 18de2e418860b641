"""Commands read no more than they show."""

import pytest

from tests.cli.driving import Command
from tests.support.asks import add_open_asks
from turnkeep.core.asks.models import Decision
from turnkeep.store.chains import Chains
from turnkeep.store.inbox import Inbox


def recording(monkeypatch, kind, method):
    """The list of everything that the method returns."""
    real, found = getattr(kind, method), []

    async def record(*args):
        found.extend(items := await real(*args))
        return items

    monkeypatch.setattr(kind, method, record)
    return found


async def test_a_page_of_the_inbox_reads_only_its_own_asks_and_the_decided(tk, store, monkeypatch):
    await add_open_asks(store, 60)
    last = (await tk.inbox.list(verify=False))[-1]
    decision = Decision(id="d", ask=last.id, verdict="deny", by="ana", roles=["admin"])
    await store.inbox.add_pending(last, decision, closes=True)
    read = recording(monkeypatch, Inbox, "check")

    listed = await Command("inbox", "--limit", "2")

    assert "waiting for a worker: 1 ask" in listed.err
    assert len(read) < 30


@pytest.mark.parametrize("requests", [3, 300])
async def test_chat_recalls_three_requests_from_the_sessions_end(tk, monkeypatch, requests):
    roles = "user", "assistant"
    said = [{"role": role, "content": f"{role} {n}."} for n in range(requests) for role in roles]
    await tk.session("s").load(said)
    read = recording(monkeypatch, Chains, "read")

    shown = (await Command("chat", "s", width=80, typed="/quit")).err

    assert [each for each in said if each["content"] in shown] == said[-6:]
    assert ("earlier exchanges left out" in shown) == (requests > 3)
    assert len(read) <= 100
