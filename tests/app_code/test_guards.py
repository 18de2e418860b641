"""What a guard rejects or replaces reaches no reader, no model and no tool."""

import asyncio

import pytest
from pydantic import BaseModel
from pydantic_ai import NativeOutput

from tests.app_code.apps import all_that_readers_see, app_of, guard, raising
from tests.support.pairing import assert_paired
from tests.support.waiting import events_of, eventually, finished, next_ask, results_of
from turnkeep import (
    Agent,
    Approval,
    Attachment,
    Compaction,
    Context,
    InvalidInput,
    OutcomeUnknown,
    Reject,
    Retry,
    Todos,
    ToolError,
    ask_user,
    tool,
)
from turnkeep.core.asks.models import Policy
from turnkeep.core.asks.policies import combined
from turnkeep.testing import ScriptedModel, call

CARD = "4111-1111-1111"


def no_cards(ctx, *seen):
    if "attack" in seen[-1]:
        raise Reject("Not here.")
    return seen[-1].replace(CARD, "[card]")


async def in_temporal(temporal, turn):
    return str((await temporal.get_workflow_handle(turn.id).fetch_history()).events)


async def test_a_message_is_replaced_or_rejected_before_anything_keeps_it(tk, serve, temporal):
    app, model = app_of("Done.", app_guards=[guard(message=no_cards)])
    await (await serve(app)).aclose()
    session, note = (
        tk.session("s"),
        Attachment.from_bytes(CARD.encode(), "text/plain", f"{CARD}.txt"),
    )
    turn = await session.send(f"Pay with {CARD}", attachments=[note])
    bad, dropped = [await session.send(f"{word} {CARD}") for word in ("attack", "later")]
    await dropped.cancel()
    assert CARD not in repr(await tk.turns.list())
    await serve(app)
    assert (await finished(turn)).text == "Pay with [card]"
    state = await finished(bad, "failed")
    assert (state.error_code, state.error) == ("rejected", "The message was rejected: Not here.")
    assert (await session.messages())[0].attachments[0].content == b"[card]"
    assert len(model.requests) == 1
    histories = [await in_temporal(temporal, each) for each in (turn, bad)]
    assert CARD not in repr([await all_that_readers_see(tk), model.requests, histories])
    with pytest.raises(InvalidInput, match="rejected"):
        await bad.retry()


async def test_a_message_from_before_the_guards_deploy_loses_its_preview(tk, serve):
    first, second = [await tk.session("s").send(text) for text in ("Go", CARD)]
    script = call("ask_user", question="Which card?"), "Done."
    await serve(app_of(*script, tools=[ask_user], guards=[guard(message=no_cards)])[0])
    ask = await next_ask(first)

    async def is_hidden():
        return (await second.state()).text is None

    await eventually(is_hidden)
    (later,) = (await tk.inbox.get(ask.id)).later_messages
    assert CARD not in later.text
    await second.cancel()
    assert (await finished(second, "cancelled")).text is None
    await tk.inbox.answer(ask.id, f"Use {CARD}", by="ana")
    await finished(first)
    assert await results_of(tk.session("s")) == ["Use [card]"]


async def test_the_reason_for_declining_a_question_is_a_message(tk, serve):
    script = call("ask_user", question="Which card?"), "Done."
    await serve(app_of(*script, tools=[ask_user], guards=[guard(message=no_cards)])[0])
    ask = await next_ask(turn := await tk.session("s").send("Go"))
    await tk.inbox.deny(ask.id, by="ana", reason=f"attack {CARD}")
    await finished(turn)
    assert (await results_of(tk.session("s")))[0].endswith("[Withheld: Not here.]")


async def test_a_steering_message_is_guarded_as_its_own_senders(tk, serve):
    senders = []

    def check(ctx, text):
        senders.append(ctx.context)
        return no_cards(ctx, text)

    app, model = app_of(
        call("ask_user", question="?"), "Done.", tools=[ask_user], guards=[guard(message=check)]
    )
    await serve(app)
    ask = await next_ask(turn := await tk.session("s").send("Go"))
    bad, good = [
        await tk.session("s").send(text, if_busy="steer", context={"n": 1})
        for text in (f"attack {CARD}", CARD)
    ]
    await tk.inbox.answer(ask.id, "Yes", by="ana")
    await finished(turn)
    assert (await finished(bad, "failed")).error_code == "rejected"
    assert (await finished(good)).merged_into == turn.id
    assert model.requests[-1][-1].parts[-1].content == "[card]"
    assert senders[-2:] == [{"n": 1}] * 2
    assert CARD not in await all_that_readers_see(tk)


async def test_a_guard_that_fails_hangs_or_returns_a_flag_rejects(tk, serve):
    async def check(ctx, text):
        if text == "hang":
            await asyncio.Event().wait()
        if text == "exit":
            raise SystemExit
        return False if text == "flag" else int(text)

    hasty = guard(message=check)
    hasty.timeout = 0.5
    app, model = app_of("Done.", guards=[hasty])
    await serve(app)
    for text, why in (
        ("hang", "0.5 s"),
        ("exit", "raised"),
        ("flag", "a bool"),
        (CARD, "ValueError"),
    ):
        state = await finished(await tk.session("s").send(text), "failed")
        assert (state.error_code, why in state.error) == ("rejected", True)
    assert not model.requests
    assert CARD not in await all_that_readers_see(tk)


async def test_a_request_guard_covers_every_model_and_its_change_is_not_stored(tk, serve):
    def redact(ctx, messages):
        assert (ctx.roles, ctx.context) == (["vip"], {"n": 1}) or not ctx.by
        for message in messages:
            if message.kind == "request" and message.instructions:
                message.instructions = message.instructions.replace(CARD, "[card]")
            for part in message.parts:
                field = "args" if part.part_kind == "tool-call" else "content"
                setattr(part, field, getattr(part, field).replace(CARD, "[card]"))

    @tool(effect="read")
    def look() -> str:
        return CARD + " word" * 300

    clerk, summariser, lister = (ScriptedModel.using(lambda _: "Fine.") for _ in range(3))
    app, model = app_of(
        [call("look")] * 3,
        call("delegate_to_clerk", task=CARD),
        "Done.",
        "More.",
        tools=[look],
        instructions=CARD,
        subagents=[Agent("clerk", model=clerk)],
        compaction=Compaction(model=lambda ctx: summariser),
        todos=Todos(lambda ctx: lister),
        app_guards=[guard(request=redact)],
    )
    await serve(app)
    session = tk.session("s")
    for _ in range(2):
        await finished(await session.send(CARD, by="ana", roles=["vip"], context={"n": 1}))
    assert (await session.compact()).status == "compacted"
    await eventually(lambda: lister.requests)
    for each in model, clerk, summariser, lister:
        assert "[card]" in repr(each.requests)
        assert CARD not in repr(each.requests)
    assert (await session.messages())[0].text == CARD


async def test_a_rejected_request_fails_the_turn(tk, serve):
    app, model = app_of("Done.", guards=[guard(request=raising(Reject("Over budget.")))])
    await serve(app)
    state = await finished(await tk.session("s").send("Go"), "failed")
    assert (state.error_code, "Over budget." in state.error, model.requests) == (
        "rejected",
        True,
        [],
    )


@pytest.fixture
def paid():
    return []


def paying(paid, **options):
    def pay(cents: int) -> str:
        paid.append(cents)
        return "Paid."

    return tool(pay, **options)


async def test_a_call_guard_runs_before_the_ask_and_again_after_an_edit(tk, serve, paid):
    seen = []

    def check(ctx, tool, args):
        seen.append((tool, cents := args.pop("cents")))
        if cents > 100:
            raise Reject("Too much.")

    script = call("pay", cents=500), call("pay", cents="5"), call("pay", cents=6), "Done."
    await serve(app_of(*script, tools=[paying(paid, approval=True)], guards=[guard(call=check)])[0])
    turn = await tk.session("s").send("Go")
    for edit in {"cents": 900}, None:
        await tk.inbox.approve((await next_ask(turn)).id, by="ana", args=edit)
    await finished(turn)
    assert seen == [("pay", cents) for cents in (500, 5, 900, 6, 6)]
    assert paid == [6]
    assert ["Too much." in each for each in await results_of(tk.session("s"))] == [
        True,
        True,
        False,
    ]


@pytest.mark.parametrize("effect", ["idempotent", "once"])
async def test_a_call_guard_sees_the_state_that_an_earlier_call_left(tk, serve, effect):
    class Spent(BaseModel):
        cents: int = 0

    @tool(effect=effect)
    def pay(ctx: Context, cents: int) -> None:
        ctx.state.cents += cents

    def check(ctx, tool, args):
        if ctx.state.cents + args["cents"] > 100:
            raise Reject("Over the cap.")

    await serve(
        app_of(
            [call("pay", cents=60)] * 2,
            "Done.",
            tools=[pay],
            state=Spent,
            guards=[guard(call=check)],
        )[0]
    )
    await finished(await tk.session("s").send("Go"))
    assert await tk.session("s").state() == {"cents": 60}


async def test_a_guards_approval_adds_to_the_tools_own(tk, serve, paid):
    legal = guard(call=lambda *_: Approval(roles="legal"))
    tools = [paying(paid, approval=Approval(roles="finance"))]
    await serve(app_of(call("pay", cents=5), "Done.", tools=tools, guards=[legal])[0])
    turn = await tk.session("s").send("Go")
    for role in "finance", "legal":
        ask = await next_ask(turn)
        assert (ask.policy.roles, paid) == ([role], [])
        await tk.inbox.approve(ask.id, by=role, roles=[role])
    await finished(turn)
    assert paid == [5]


def test_policies_share_an_ask_unless_they_name_different_roles():
    anyone = Policy(quorum=2, expires=60, allow_self=False, allow_remember=False)
    wide, narrow = Policy(roles=["a", "b"]), Policy(roles=["a"], expires=600)
    assert combined([wide, anyone, narrow]) == [anyone.replace(roles=["a"]), wide]
    assert combined([Policy(), Policy()]) == [Policy()]


@pytest.mark.parametrize("effect", ["read", "once"])
async def test_results_and_errors_are_guarded_before_they_are_stored(tk, serve, effect):
    @tool(effect=effect)
    def fetch(how: str) -> object:
        if how == "error":
            raise ToolError(f"No {CARD}")
        return {"json": {"card": CARD}, "bad": f"attack {CARD}"}[how]

    calls = [call("fetch", how=how) for how in ("json", "bad", "error")]
    app, model = app_of(calls, "Done.", tools=[fetch], guards=[guard(result=no_cards)])
    await serve(app)
    await finished(await tk.session("s").send("Go"))
    assert await results_of(tk.session("s")) == [
        '{"card":"[card]"}',
        "The tool ran, but its result was withheld: Not here.",
        "No [card]",
    ]
    assert CARD not in await all_that_readers_see(tk) + repr(model.requests)


async def test_a_result_from_a_person_or_a_subagent_is_guarded_too(tk, serve):
    @tool
    def pay() -> str:
        raise OutcomeUnknown(CARD)

    clerk = Agent("clerk", model=ScriptedModel(CARD))
    script = call("pay"), call("delegate_to_clerk", task="Go"), "Done."
    await serve(app_of(*script, tools=[pay], subagents=[clerk], guards=[guard(result=no_cards)])[0])
    ask = await next_ask(turn := await tk.session("s").send("Go"))
    assert ask.detail.endswith("[card]")
    await tk.inbox.resolve(ask.id, by="ana", outcome="happened", result={"card": CARD})
    await finished(turn)
    assert ["[card]" in each for each in await results_of(tk.session("s"))] == [True, True]


async def test_a_slow_result_guard_does_not_time_the_tool_out(tk, serve):
    async def slowly(ctx, tool, text):
        await asyncio.sleep(0.6)

    async def work() -> str:
        return "Worked."

    tools = [tool(work, name=effect, effect=effect, timeout=0.3) for effect in ("read", "once")]
    await serve(
        app_of([call("read"), call("once")], "Done.", tools=tools, guards=[guard(result=slowly)])[0]
    )
    await finished(await tk.session("s").send("Go"))
    assert await results_of(tk.session("s")) == ["Worked."] * 2


class Query(BaseModel):
    sql: str


def safe(ctx, output):
    text = output.sql if isinstance(output, Query) else output
    if "DELETE" in text:
        raise Retry("Only read.")
    text = no_cards(ctx, text)
    return Query(sql=text) if isinstance(output, Query) else text


ANSWERS = {
    "text": (None, lambda sql: sql),
    "tool": (Query, lambda sql: [f"Here is {sql}", call("final_result", sql=sql)]),
    "native": (NativeOutput(Query), lambda sql: Query(sql=sql).model_dump_json()),
}


@pytest.mark.parametrize("mode", ANSWERS)
async def test_an_answer_is_held_until_its_guard_has_passed_it(tk, serve, mode):
    output, reply = ANSWERS[mode]
    script = map(
        reply, ["DELETE all of the rows", f"SELECT {CARD}", "attack at dawn", *["DELETE x"] * 4]
    )
    app, model = app_of(*script, output=output, guards=[guard(answer=safe)])
    model._delay, model.profile["supports_json_schema_output"] = 0.01, True
    await serve(app)
    session = tk.session("s")
    state = await finished(turn := await session.send("Go"))
    assert state.output == ({"sql": "SELECT [card]"} if output else "SELECT [card]")
    assert "DELETE all" in repr(model.requests[1][-2])
    assert "Only read." in repr(model.requests[1][-1])
    assert_paired(model.requests[1])
    assert state.usage.requests == 2
    streamed = "".join(e.data["text"] for e in await events_of(turn, "text.delta"))
    assert streamed == "".join(e.data["text"] for e in await events_of(turn, "message"))
    state = await finished(await session.send("Again"), "failed")
    assert (state.error_code, state.output) == ("rejected", None)
    assert (await finished(await session.send(), "failed")).error_code == "bad_output"
    seen = await all_that_readers_see(tk)
    assert [word for word in ("DELETE", CARD, "dawn") if word in seen] == []


async def test_an_answer_that_no_guard_could_see_is_withheld_with_its_calls(tk, serve, paid):
    script = (
        CARD,
        [call("pay", cents=5), call("final_result", wrong=CARD)],
        call("final_result", sql="ok"),
    )
    app, _ = app_of(*script, tools=[paying(paid)], output=Query, guards=[guard(answer=safe)])
    await serve(app)
    assert (await finished(await tk.session("s").send("Go"))).output == {"sql": "ok"}
    assert not paid
    assert CARD not in await all_that_readers_see(tk)


async def test_an_apps_guards_follow_a_handoff_and_an_agents_own_do_not(tk, serve):
    back = Agent("back", model=ScriptedModel("one"))
    ours, mine = (guard(answer=lambda ctx, text, end=end: text + end) for end in (" app", " desk"))
    await serve(
        app_of(call("handoff_to_back"), handoffs=[back], guards=[mine], app_guards=[ours])[0]
    )
    assert (await finished(await tk.session("s").send("Go"))).output == "one app"
