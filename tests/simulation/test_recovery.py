"""Single faults whose handling is worth spelling out."""

import pytest

from tests.simulation.checks import violations
from tests.simulation.clock import EPOCH
from tests.simulation.faults import Plan
from tests.simulation.scenarios import Scenario, Send
from tests.simulation.world import SESSION, World
from turnkeep.core.errors import StoreBehind
from turnkeep.core.turn import protocol
from turnkeep.core.turn.requests import Request
from turnkeep.core.turn.state import TurnRecord


def test_after_a_crash_in_mid_stream_the_old_text_is_discarded_before_the_new(url):
    scenario = Scenario(0, [Send([])])
    # An activity's writes here: its claim, the admission, then the first words.
    first_words = World(url, scenario, Plan()).run().writes.index(protocol.ADVANCE) + 2
    trace = World(url, scenario, Plan({("write", first_words): "crash_after"})).run()
    (events,) = trace.events.values()
    text = [(e.type, e.data["message_id"]) for e in events if "message_id" in e.data]
    old, new = text[0][1], text[-1][1]
    assert old != new
    assert text[:3] == [("text.delta", old), ("text.discarded", old), ("text.delta", new)]
    assert text[-1] == ("message", new)


class Damaged(World):
    """A worker dies inside a tool, and the chain's newest entry is damaged. Then a cancel comes."""

    whole = None
    refusals = 0

    def _engine(self):
        engine = super()._engine()
        if self.trace.struck:
            self._damage()
            engine.views = type(engine.views)(self.store.chains, 0)
            load = engine.views.load

            async def counted(*args):
                try:
                    return await load(*args)
                except StoreBehind:
                    self.refusals += 1
                    if self.refusals == 3:
                        self._meddle("cancel")
                    raise

            engine.views.load = counted
        return engine

    def _damage(self):
        if not self.whole:
            chain = self.store._db.keys.session(SESSION).chain
            self.whole = chain, self.redis.llen(chain) - 1, self.redis.lindex(chain, -1)
            self.redis.lset(chain, -1, self.whole[2] + b" ")

    async def _collect(self):
        self.redis.lset(*self.whole)
        await super()._collect()


@pytest.mark.parametrize("before", [[], [[("pay", "ok")]]], ids=["first advance", "later advance"])
def test_a_turn_that_keeps_failing_on_a_damaged_chain_can_be_cancelled(url, before):
    scenario = Scenario(0, [Send([*before, [("put", "ok")]])])
    world = Damaged(url, scenario, Plan({("tool", len(before)): "crash_after"}))
    trace = world.run()
    assert world.refusals >= 3
    assert [result["status"] for result in trace.returned.values()] == ["cancelled"]
    assert not violations(trace)


async def test_a_late_publish_does_not_hide_newer_mail_from_a_running_step(store):
    request = Request(session=SESSION, text="Hello")
    await store.turns.enqueue(TurnRecord.queued("t", request, "run", "queue", EPOCH), request)
    claim = await store.journals.read(SESSION, "t")
    for serial in 5, 3:
        await store.journals.publish(claim, [], serial, cancel=False)
    await store.journals.refresh(claim)
    assert claim.inputs_version == 5


def test_a_crash_while_an_approval_is_applied_asks_nobody_what_happened(url):
    """Only a crash once the tool may have begun leaves a doubt."""
    scenario = Scenario(2, [Send([[("gated_pay", "ok")]])])
    calm = World(url, scenario, Plan()).run()
    assert len(calm.executions) == 1
    assert protocol.RUN_ONCE not in calm.writes
    doubts = 0
    for write in range(len(calm.writes)):
        trace = World(url, scenario, Plan({("write", write): "crash_after"})).run()
        assert not violations(trace)
        doubts += any(ask.kind == "unknown_outcome" for ask in trace.asks)
    assert doubts == 1  # After the intent marker.
