"""A person's go-ahead holds only for the preview that they were shown."""

import asyncio
import json

import pytest
from pydantic import BaseModel, SecretStr
from pydantic_ai.toolsets import FunctionToolset

from tests.support.waiting import eventually, finished, next_ask, results_of
from turnkeep import (
    Agent,
    App,
    Approval,
    Breakpoint,
    Context,
    Diff,
    FlowContext,
    Guard,
    InvalidDecision,
    OutcomeUnknown,
    ToolError,
    Toolset,
    flow,
    tool,
)
from turnkeep.client import decisions
from turnkeep.core.asks.webhook import events_of
from turnkeep.core.limits import MAX_PREVIEW_CHANGES
from turnkeep.testing import ScriptedModel, call

PAY = call("pay", cents=5)


class Till:
    """`pay` takes from a balance, which its preview names."""

    def __init__(self, *script, **options):
        self.balance, self.paid, self.looks = 100, [], 0
        self.fault = None
        self.script = script or (PAY, "Done.")
        self.options = {"approval": True, "preview": self.preview, **options}

    def preview(self, ctx, args):
        self.looks += 1
        if isinstance(self.balance, Exception):
            raise self.balance
        return f"Pay {args['cents']} of {self.balance}."

    def tool(self, **options):
        @tool(**{**self.options, **options})
        async def pay(cents: int) -> str:
            """Pay a bill."""
            self.paid.append(cents)
            fault, self.fault = self.fault, None
            if fault:
                await fault()
            return "paid"

        return pay

    def agent(self, **options):
        return Agent("a", model=ScriptedModel(*self.script), tools=[self.tool(**options)])

    async def start(self, tk, serve, **send):
        await serve(self.agent())
        turn = await tk.session("s").send("Pay", **send)
        return turn, await next_ask(turn)


async def ask_after(tk, earlier):
    async def new():
        return [ask for ask in await tk.inbox.list() if ask.id != earlier.id]

    (ask,) = await eventually(new)
    return ask


async def approve(tk, ask, by="ana", **fields):
    return await tk.inbox.approve(ask.id, by=by, **fields)


async def test_an_ask_has_the_preview_and_so_do_its_webhook_and_its_record(tk, serve):
    till = Till()
    turn, ask = await till.start(tk, serve)
    assert (ask.preview, ask.preview_kind, ask.description) == (
        "Pay 5 of 100.",
        "text",
        "Pay a bill.",
    )
    assert json.loads(events_of(ask)[0].body("app", ask))["data"]["preview"] == ask.preview
    await approve(tk, ask)
    await finished(turn)
    assert (till.paid, till.looks) == ([5], 2)
    assert [record.preview for record in await tk.inbox.audit()] == [ask.preview]


@pytest.mark.parametrize("effect", ["once", "idempotent", "read"])
async def test_a_changed_preview_asks_again(tk, serve, effect):
    till = Till(effect=effect)
    turn, first = await till.start(tk, serve)
    till.balance = 7
    await approve(tk, first)
    second = await ask_after(tk, first)
    assert (second.kind, second.preview, till.paid) == ("approval", "Pay 5 of 7.", [])
    assert (second.preview_changed, second.approved_preview) == (True, first.preview)
    assert second.detail.endswith("was stopped to ask again.")
    await approve(tk, second)
    await finished(turn)
    assert till.paid == [5]


async def test_a_denial_after_a_change_says_that_nothing_ran(tk, serve):
    till = Till(effect="idempotent")
    turn, first = await till.start(tk, serve)
    till.balance = 7
    await approve(tk, first)
    await tk.inbox.deny((await ask_after(tk, first)).id, by="ana")
    await finished(turn)
    assert await results_of(tk.session("s")) == ["Not run: denied by ana."]


async def test_a_change_restarts_the_quorum_and_each_role(tk, serve):
    class Legal(Guard):
        def call(self, ctx, tool, args):
            return Approval(roles=["legal"])

    till = Till(approval=Approval(roles=["finance"], quorum=2))
    await serve(App(till.agent(), guards=[Legal()]))
    turn = await tk.session("s").send("Pay")
    ask, shown = await next_ask(turn), []
    till.balance = 7
    for n in range(4):
        assert (till.paid, ask.votes) == ([], [])
        shown.append((*ask.policy.roles, ask.preview))
        for by in ["ana", "bo"][: ask.policy.quorum]:
            await approve(tk, ask, by, roles=ask.policy.roles)
        ask = n < 3 and await ask_after(tk, ask)
    await finished(turn)
    assert shown == [(role, f"Pay 5 of {n}.") for n in (100, 7) for role in ("finance", "legal")]
    assert till.paid == [5]


async def test_a_grant_does_not_cover_its_own_changed_call_and_later_calls_have_no_preview(
    tk, serve
):
    till = Till(PAY, call("pay", cents=6), "Done.")
    turn, first = await till.start(tk, serve)
    till.balance = 7
    await approve(tk, first, remember=True)
    second = await ask_after(tk, first)
    assert till.paid == []
    await approve(tk, second, remember=True)
    await finished(turn)
    assert (till.paid, till.looks) == ([5, 6], 3)


@pytest.mark.parametrize("verdict", ["approve", "deny"])
async def test_a_change_voids_the_grant_with_the_approval_that_made_it(tk, serve, verdict):
    till = Till(PAY, call("pay", cents=6), "Done.")
    turn, first = await till.start(tk, serve)
    till.balance = 7
    await approve(tk, first, remember=True)
    await tk.inbox.decide(ask=(await ask_after(tk, first)).id, verdict=verdict, by="ana")
    assert [ask.preview for ask in (await turn.wait()).asks] == ["Pay 6 of 7."]
    assert 6 not in till.paid


async def test_a_call_that_waits_its_turn_under_a_voided_grant_asks(tk, serve):
    words = {4: "Four", 5: "Five", 6: "Six"}
    calls = [call("pay", cents=n) for n in words]
    till = Till(calls, "Done.", preview=lambda ctx, args: words[args["cents"]])
    await serve(till.agent())
    stop = Breakpoint(at="pay", when={"cents": 6})
    turn = await tk.session("s").send("Pay", break_on=[stop])
    four, five, six = sorted((await turn.wait()).asks, key=lambda ask: ask.position)
    await approve(tk, five, remember=True)
    await tk.inbox.resume(six.id, by="ana")
    words[5] = "Another five"
    await tk.inbox.deny(four.id, by="ana")
    await tk.inbox.deny((await turn.wait()).asks[0].id, by="ana")
    assert ([ask.args for ask in (await turn.wait()).asks], till.paid) == ([six.args], [])


async def test_a_call_that_nobody_is_asked_about_has_no_preview(tk, serve):
    till = Till(approval=lambda args: args["cents"] > 50)
    await serve(till.agent())
    await finished(await tk.session("s").send("Pay"))
    assert (till.paid, till.looks) == ([5], 0)


async def test_a_breakpoint_shows_it_and_stops_again_if_it_changes(tk, serve):
    till = Till(approval=False)
    turn, first = await till.start(tk, serve, break_on=["pay"])
    till.balance = 7
    await tk.inbox.resume(first.id, by="ana")
    second = await ask_after(tk, first)
    assert (second.kind, second.preview) == ("breakpoint", "Pay 5 of 7.")
    assert (second.approved_preview, till.paid) == ("Pay 5 of 100.", [])
    await tk.inbox.resume(second.id, by="ana")
    await finished(turn)
    assert till.paid == [5]


async def test_a_pause_after_an_approval_does_not_renew_its_preview(tk, serve):
    till = Till()
    turn, first = await till.start(tk, serve)
    till.balance = 7
    await turn.pause()
    await approve(tk, first, remember=True)
    stop = await ask_after(tk, first)
    await tk.inbox.resume(stop.id, by="bo")
    again = await ask_after(tk, stop)
    assert (stop.kind, again.kind, again.approved_preview) == (
        "breakpoint",
        "approval",
        first.preview,
    )
    assert till.paid == []


async def test_a_preview_that_never_settles_ends_the_call(tk, serve):
    till = Till(effect="idempotent")
    turn, ask = await till.start(tk, serve)
    for n in range(1, MAX_PREVIEW_CHANGES + 1):
        till.balance = n
        await approve(tk, ask)
        ask = n < MAX_PREVIEW_CHANGES and await ask_after(tk, ask)
    await finished(turn)
    assert "Not run: its preview changed 10 times" in (await results_of(tk.session("s")))[0]
    assert till.paid == []


async def test_the_worker_that_runs_the_call_has_the_last_word(tk, serve):
    """Its files may differ from those of the worker that opened the ask, for good."""
    till = Till()
    seen = iter(["here", "there", "there"])
    till.options["preview"] = lambda ctx, args: next(seen)
    turn, first = await till.start(tk, serve)
    await approve(tk, first)
    await approve(tk, await ask_after(tk, first))
    await finished(turn)
    assert till.paid == [5]


# Failures


async def never(ctx, args):
    await asyncio.Event().wait()


def no_such_order(ctx, args):
    raise ToolError("There is no such order.")


async def test_each_kind_of_failure_is_shown_and_opens_nothing(tk, serve):
    previews = {
        "ZeroDivisionError: division by zero": lambda ctx, args: 1 / 0,
        "RuntimeError: SystemExit(3)": lambda ctx, args: __import__("sys").exit(3),
        "There is no such order.": no_such_order,
        "it returned None, not text or a Diff.": lambda ctx, args: None,
        "it returned a dict, not text or a Diff.": lambda ctx, args: args,
        "it returned no words.": lambda ctx, args: " ",
        "Diff's before is a bytes. Give text or None.": lambda ctx, args: Diff(b"", ""),
        "it took over 0.1 s.": never,
    }
    till = Till()
    tools = [
        till.tool(name=f"pay{n}", preview=each, timeout=0.1 if each is never else None)
        for n, each in enumerate(previews.values())
    ]
    model = ScriptedModel([call(each.name, cents=5) for each in tools], "Done.")
    await serve(Agent("a", model=model, tools=tools))
    asks = (await (await tk.session("s").send("Pay")).wait(60)).asks
    assert [ask.preview for ask in asks] == [f"The preview failed: {why}" for why in previews]
    assert ({ask.preview_kind for ask in asks}, till.paid) == ({"failed"}, [])


async def test_only_an_approval_of_the_failure_itself_runs_a_call_with_no_preview(tk, serve):
    till = Till()
    turn, first = await till.start(tk, serve)
    till.balance = OSError("down at 10:00")
    await approve(tk, first)
    failed = await ask_after(tk, first)
    assert (failed.preview_kind, failed.approved_preview, till.paid) == (
        "failed",
        first.preview,
        [],
    )
    till.balance = 100
    await approve(tk, failed)
    works = await ask_after(tk, failed)
    assert (works.preview, works.approved_preview_kind, till.paid) == (first.preview, "failed", [])
    till.balance = OSError("down at 10:05")
    await approve(tk, works)
    failed = await ask_after(tk, works)
    till.balance = OSError("down at 10:06")
    await approve(tk, failed)
    await finished(turn)
    assert till.paid == [5]


async def test_a_cancel_while_it_is_first_computed_runs_nothing(tk, serve):
    till, looking = Till(), asyncio.Event()

    async def endless(ctx, args):
        looking.set()
        await asyncio.Future()

    await serve(till.agent(preview=endless))
    turn = await tk.session("s").send("Pay")
    await looking.wait()
    await turn.cancel()
    await finished(turn, "cancelled")
    assert (till.paid, await turn.asks()) == ([], [])


@pytest.mark.parametrize("returns", [True, False])
@pytest.mark.parametrize("how", ["cancel", "pause"])
@pytest.mark.parametrize("effect", ["once", "idempotent", "read"])
async def test_a_stop_while_it_is_checked_comes_before_the_call(tk, serve, effect, how, returns):
    till = Till(effect=effect)

    async def stopping(ctx, args):
        text = till.preview(ctx, args)
        if till.looks == 2:
            await getattr(turn, how)()
            if not returns:
                await asyncio.Future()
        return text

    await serve(till.agent(preview=stopping))
    turn = await tk.session("s").send("Pay")
    await approve(tk, ask := await next_ask(turn))
    if how == "cancel":
        await finished(turn, "cancelled")
        (result,) = await results_of(tk.session("s"))
        assert (till.paid, "unknown" in result) == ([], False)
    else:
        stop = await ask_after(tk, ask)
        assert (stop.kind, stop.tool, till.paid) == ("breakpoint", "pay", [])
        await tk.inbox.resume(stop.id, by="bo")
        await finished(turn)
        assert till.paid == [5]


# Unknown outcomes and deploys


@pytest.mark.parametrize(
    ("verdict", "paid", "result"),
    [("deny", [5], "it may have taken effect"), ("approve", [5, 5], "paid")],
)
async def test_a_retry_of_an_unknown_outcome_looks_again(tk, serve, verdict, paid, result):
    async def lose_the_reply():
        till.balance = 95
        raise OutcomeUnknown("no receipt")

    till = Till()
    till.fault = lose_the_reply
    turn, first = await till.start(tk, serve)
    await approve(tk, first)
    lost = await ask_after(tk, first)
    assert (lost.kind, lost.preview, lost.description) == (
        "unknown_outcome",
        first.preview,
        "Pay a bill.",
    )
    await tk.inbox.resolve(lost.id, by="ana", outcome="retry")
    again = await ask_after(tk, lost)
    assert (again.preview, again.preview_changed, till.paid) == ("Pay 5 of 95.", True, [5])
    assert again.detail.endswith("cut off, and may have made the change.")
    await tk.inbox.decide(ask=again.id, verdict=verdict, by="ana")
    await finished(turn)
    assert till.paid == paid
    assert result in (await results_of(tk.session("s")))[0]


async def test_a_result_that_comes_while_it_asks_again_is_not_repeated(tk, serve, store):
    till, release = Till(timeout=0.3), asyncio.Event()

    async def outlast_the_timeout():
        till.balance = 95
        with pytest.raises(asyncio.CancelledError):
            await release.wait()
        await release.wait()

    till.fault = outlast_the_timeout
    turn, first = await till.start(tk, serve)
    await approve(tk, first)
    lost = await ask_after(tk, first)
    await tk.inbox.resolve(lost.id, by="ana", outcome="retry")
    again = await ask_after(tk, lost)
    release.set()

    async def recorded():
        attempts = (await store.journals.read("s", turn.id)).journal.attempts
        return any(each.result for each in attempts.values())

    await eventually(recorded)
    await approve(tk, again)
    await finished(turn)
    assert (till.paid, await results_of(tk.session("s"))) == ([5], ["paid"])


async def test_an_idempotent_call_that_was_cut_off_is_looked_at_before_it_runs_again(tk, serve):
    async def hang():
        till.balance = 95
        await asyncio.Event().wait()

    till = Till(effect="idempotent")
    till.fault = hang
    worker = await serve(till.agent(), drain=0)
    turn = await tk.session("s").send("Pay")
    await approve(tk, first := await next_ask(turn))
    await eventually(lambda: till.paid)
    await worker.aclose()
    await serve(till.agent())
    again = await ask_after(tk, first)
    assert (again.preview, "was cut off" in again.detail) == ("Pay 5 of 95.", True)
    await tk.inbox.deny(again.id, by="ana")
    await finished(turn)
    assert ("outcome is unknown" in (await results_of(tk.session("s")))[0], till.paid) == (
        True,
        [5],
    )


@pytest.mark.parametrize(
    ("before", "after", "was", "now"),
    [
        ({"preview": None}, {}, None, "Pay 5 of 7."),
        ({}, {"preview": None}, "Pay 5 of 100.", None),
        ({}, {"approval": False}, "Pay 5 of 100.", "Pay 5 of 7."),
    ],
    ids=["added", "removed", "no approval"],
)
async def test_a_deploy_while_it_waits_asks_again(tk, serve, before, after, was, now):
    till = Till()
    worker = await serve(till.agent(**before))
    turn = await tk.session("s").send("Pay")
    first = await next_ask(turn)
    await worker.aclose()
    till.balance = 7
    await serve(till.agent(**after))
    await approve(tk, first)
    second = await ask_after(tk, first)
    assert (second.preview_changed, second.approved_preview, second.preview) == (True, was, now)
    assert till.paid == []
    await approve(tk, second)
    await finished(turn)
    assert till.paid == [5]


# Edits


async def test_an_edit_runs_at_once_and_the_record_says_what_its_author_saw(tk, serve):
    till = Till()
    turn, ask = await till.start(tk, serve)
    assert (await approve(tk, ask, args={"cents": 3})).note is None
    await finished(turn)
    (record,) = await tk.inbox.audit()
    assert (record.preview, record.edit_preview) == ("Pay 5 of 100.", "Pay 3 of 100.")
    assert ((await tk.inbox.get(ask.id)).preview, till.paid) == ("Pay 3 of 100.", [3])


@pytest.mark.parametrize(
    ("balance", "shown"),
    [(7, "Pay 3 of 7."), (OSError("down"), "The preview failed: OSError: down")],
)
async def test_an_edit_of_a_stale_preview_is_no_vote(tk, serve, balance, shown):
    till = Till()
    turn, ask = await till.start(tk, serve)
    till.balance = balance
    assert "not approved yet" in (await approve(tk, ask, args={"cents": 3})).note
    ask = await tk.inbox.get(ask.id)
    assert (ask.status, ask.preview, ask.votes) == ("open", shown, [])
    assert ask.detail.startswith("The preview changed")
    # A repeat, as after a lost reply, does not show that anyone has looked.
    assert "not approved yet" in (await approve(tk, ask, args={"cents": 3})).note
    await approve(tk, ask)
    await finished(turn)
    assert (await tk.inbox.get(ask.id)).detail is None
    records = [(each.verdict, each.preview) for each in await tk.inbox.audit()]
    assert (records, till.paid) == ([("edit", "Pay 5 of 100."), ("approve", shown)], [3])


async def test_an_edit_is_refused_if_an_earlier_one_replaces_the_preview_meanwhile(
    tk, serve, monkeypatch
):
    monkeypatch.setattr(decisions, "_RECEIPT_SECONDS", 0)
    worker = await serve(Till(approval=Approval(quorum=2)).agent())
    ask = await next_ask(await tk.session("s").send("Pay"))
    await worker.aclose()
    await approve(tk, ask, args={"cents": 3})
    with pytest.raises(InvalidDecision, match="Look again"):
        await approve(tk, ask, "bo", args={"cents": 4})


async def test_an_ask_that_was_withdrawn_asks_for_no_confirmation(tk, serve):
    till = Till()
    turn, ask = await till.start(tk, serve)
    till.balance = 7
    await approve(tk, ask, args={"cents": 3})
    await turn.cancel()
    await turn.result()
    assert (await tk.inbox.get(ask.id)).detail is None


async def test_a_quorum_sees_the_edits_preview_and_is_bound_to_it(tk, serve):
    till = Till(approval=Approval(quorum=2))
    _, ask = await till.start(tk, serve)
    await approve(tk, ask, args={"cents": 3})
    assert (await tk.inbox.get(ask.id)).preview == "Pay 3 of 100."
    await approve(tk, ask, args={"cents": 5})
    with pytest.raises(InvalidDecision, match="Look again"):
        await tk.inbox.decide(ask=ask.id, verdict="approve", by="bo", digest=ask.digest)
    await approve(tk, ask, args={"cents": 4})
    till.balance = 7
    await approve(tk, ask, "bo")
    again = await ask_after(tk, ask)
    assert (again.approved_preview, again.preview) == ("Pay 4 of 100.", "Pay 4 of 7.")
    assert (again.original_args, again.edited_by, till.paid) == ({"cents": 5}, "ana", [])


async def test_an_edit_into_stricter_terms_is_shown_on_the_new_ask(tk, serve):
    till = Till(approval=lambda args: Approval(quorum=1 + (args["cents"] > 50)))
    turn, first = await till.start(tk, serve)
    await approve(tk, first, args={"cents": 80})
    ask = await ask_after(tk, first)
    assert (ask.args, ask.original_args, ask.edited_by) == ({"cents": 80}, {"cents": 5}, "ana")
    assert (ask.preview, ask.preview_changed, ask.is_edited) == ("Pay 80 of 100.", False, False)
    await approve(tk, ask, "bo")
    await approve(tk, ask, "cy", args={"cents": 70})
    ask = await tk.inbox.get(ask.id)
    assert (ask.args, ask.original_args, ask.edited_by) == ({"cents": 70}, {"cents": 5}, "cy")
    await approve(tk, ask, "bo")
    await finished(turn)
    records = [(r.asked_args["cents"], r.args["cents"]) for r in await tk.inbox.audit()]
    assert (records, till.paid) == ([(5, 80), (5, 80), (5, 70), (5, 70)], [70])


# What it is given, and what is kept of it


async def test_it_reads_deps_and_state_and_cannot_change_the_call(tk, serve):
    class Cart(BaseModel):
        items: int = 2

    def preview(ctx: Context, args):
        text = f"{ctx.deps} {ctx.state.items} {args['cents']}"
        ctx.state.items, args["cents"] = 9, 9
        return text

    till = Till(preview=preview)
    await serve(App(till.agent(), deps=lambda: "shop", state=Cart))
    turn = await tk.session("s").send("Pay")
    ask = await next_ask(turn)
    await approve(tk, ask)
    await finished(turn)
    assert (ask.preview, till.paid) == ("shop 2 5", [5])


async def test_a_secret_argument_is_masked_wherever_the_preview_got_it(tk, serve):
    key = "BEGIN\nhunter2\nEND"

    def preview(ctx, args):
        return Diff(f"old={key}\n", f"old={key}\nnew={args['key']}\n")

    @tool(approval=True, preview=preview)
    def rotate(key: SecretStr) -> None: ...

    await serve(Agent("a", model=ScriptedModel(call("rotate", key=key)), tools=[rotate]))
    ask = await next_ask(await tk.session("s").send("Go"))
    assert ask.preview.endswith(" old=**********\n+new=**********\n")
    assert "hunter2" not in ask.model_dump_json()


async def test_a_huge_one_is_cut_but_compared_whole_and_stays_out_of_temporal(tk, serve, temporal):
    till = Till()
    till.options["preview"] = lambda ctx, args: "zebra " * 500_000 + str(till.balance)
    turn, first = await till.start(tk, serve)
    assert first.preview.endswith("[2,968,003 more characters are not shown]")
    till.balance = 101
    await approve(tk, first)
    second = await ask_after(tk, first)
    assert second.detail.endswith("in a part that is not shown.")
    await approve(tk, second, args={"cents": 3})
    await finished(turn)
    history = await temporal.get_workflow_handle(turn.id).fetch_history()
    assert not any(b"zebra" in event.SerializeToString() for event in history.events)
    assert till.paid == [3]


def in_a_subagent(till):
    model = ScriptedModel(call("delegate_to_a", task="Pay"), "Done.")
    return Agent("boss", model=model, subagents=[till.agent()])


def in_a_flow(till):
    pay = till.tool()

    @flow(uses=[pay])
    async def billing(ctx: FlowContext, text: str) -> str:
        return await ctx.call(pay, cents=5)

    return billing


def in_a_toolset(till):
    async def pay(cents: int) -> None:
        till.paid.append(cents)

    toolset = Toolset(FunctionToolset([pay]), approval=True, preview={"pa*": till.preview})
    return Agent("a", model=ScriptedModel(*till.script), tools=[toolset])


@pytest.mark.parametrize("make", [in_a_subagent, in_a_flow, in_a_toolset])
async def test_it_holds_wherever_the_tool_is_called(tk, serve, make):
    till = Till()
    await serve(make(till))
    turn = await tk.session("s").send("Pay")
    first = await next_ask(turn)
    till.balance = 7
    await approve(tk, first)
    second = await ask_after(tk, first)
    assert (second.approved_preview, second.preview) == ("Pay 5 of 100.", "Pay 5 of 7.")
    await approve(tk, second)
    await finished(turn)
    assert till.paid == [5]
