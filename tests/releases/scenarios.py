"""What `make record` records. Each scenario is one function, which leaves its turns at rest."""

import base64

from tests.operations.support import approved, delegating
from tests.support.bank import Bank
from tests.support.waiting import finished, next_ask
from turnkeep import App, Approval, Compaction, tool
from turnkeep.testing import ScriptedModel, call

KEYS = (base64.b64encode(bytes(range(32))).decode(),)
SCENARIOS = {}


def scenario(function):
    """`function(tk, serve)` gets an app of its own. One named `encrypted...` also gets `KEYS`."""
    SCENARIOS[function.__name__] = function
    return function


def keys_for(name):
    return KEYS if name.startswith("encrypted") else ()


async def asking(tk, serve, bank, **tuning):
    await serve(bank.app, **tuning)
    turn = await tk.session("s").send("Pay", by="sam", labels={"team": "a"})
    return turn, await next_ask(turn)


@scenario
async def completed(tk, serve):
    await serve(Bank(call("balance"), "It is 1000.").app)
    await finished(await tk.session("s").send("Balance?", key="first"))


@scenario
async def failed(tk, serve):
    await serve(Bank(RuntimeError("no model")).app)
    await finished(await tk.session("s").send("Pay"), "failed")


@scenario
async def waiting_and_queued(tk, serve):
    await asking(tk, serve, Bank(approval=Approval(expires=50 * 365 * 86400)))
    await tk.session("s").send("And then")


@scenario
async def edited(tk, serve):
    turn, ask = await asking(tk, serve, Bank())
    await tk.inbox.approve(ask.id, by="ana", args={"to": "acme", "cents": 5})
    await finished(turn)


@scenario
async def expired(tk, serve):
    await serve(Bank(approval=Approval(expires=1)).app)
    await finished(await tk.session("s").send("Pay"))


@scenario
async def cancelled(tk, serve):
    turn, _ = await asking(tk, serve, Bank())
    await turn.cancel(by="ana")
    await finished(turn, "cancelled")


@scenario
async def unknown_outcome(tk, serve):
    @tool
    async def charge() -> str:
        raise TimeoutError

    turn, ask = await asking(tk, serve, Bank(call("charge"), "Done.", tools=[charge]))
    await tk.inbox.resolve(ask.id, by="ana", outcome="retry")
    await next_ask(turn, "unknown_outcome")


@scenario
async def continued_as_new(tk, serve):
    turn, ask = await asking(tk, serve, Bank(), always_renew=True)
    await tk.inbox.approve(ask.id, by="ana")
    await finished(turn)


@scenario
async def sub_agent(tk, serve):
    await serve(delegating()[0])
    await approved(tk, "s")


@scenario
async def encrypted(tk, serve):
    await asking(tk, serve, Bank())


@scenario
async def compacted(tk, serve):
    compaction = Compaction(model=ScriptedModel("They asked four times."))
    await serve(App(Bank("A long answer. " * 20, compaction=compaction).billing))
    for n in range(4):
        await finished(await tk.session("s").send(f"Question {n}"))
    assert (await tk.session("s").compact()).status == "compacted"


@scenario
async def short_of_a_quorum(tk, serve):
    _, ask = await asking(tk, serve, Bank(approval=Approval(roles="finance", quorum=2)))
    await tk.inbox.approve(ask.id, by="ana", roles=["finance"], remember=True)
