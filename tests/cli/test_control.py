import pytest

from tests.cli.driving import Command
from tests.support.bank import Bank
from tests.support.waiting import finished, next_ask, results_of
from turnkeep import Agent, App, Context, Limits, ask_user, tool
from turnkeep.cli.turns import breakpoints
from turnkeep.testing import ScriptedModel, call

QUESTION = call("ask_user", question="Which order?")


@pytest.mark.parametrize(
    ("text", "when"),
    [
        ("t", None),
        ("t:n>5, n<=9", {"n": {">": 5, "<=": 9}}),
        (
            't:a.b=A1,zip!="1,2",note~a b',
            {"a.b": {"==": "A1"}, "zip": {"!=": "1,2"}, "note": {"contains": "a b"}},
        ),
    ],
)
def test_a_breakpoints_conditions_are_read(text, when):
    point = breakpoints.parse(text)
    assert (point.at, point.when) == ("t", when)


async def test_a_conditional_stop_is_found_by_label_edited_and_stepped(tk, serve):
    bank = Bank(approval=False)
    await serve(bank.app)
    assert (await Command("send", "a", "--break", "transfer_funds:cents>500", "pay")).status == 0
    words = "--break", "transfer_funds:cents>499", "--label", "team=eu"
    assert (await Command("send", "b", "pay", *words)).status == 3
    assert [t["session"] for t in (await Command("ps", "--label=team=eu", "--json")).json] == ["b"]
    assert (await Command("inbox", "--label=team=us", "--json")).json == []
    (stop,) = (await Command("inbox", "--label=team=eu", "--json")).json
    await Command("resume", stop["id"], "--step", "--args", '{"to": "bo", "cents": 1}')
    assert (await next_ask(tk.turn(stop["turn"]), "breakpoint")).tool is None
    assert bank.transfers == [("acme", 500), ("bo", 1)]


async def test_a_turns_id_in_place_of_an_asks_is_refused_with_its_asks(tk, serve):
    await serve(Bank(approval=False).app)
    turn = await tk.session("s").send("pay", break_on=["*"])
    stop = await next_ask(turn)
    for words in ["resume"], ["answer", "yes"], ["resolve", "happened"]:
        refused = await Command(words[0], turn.id, *words[1:])
        assert refused.status == 1
        assert f"Give one of its asks: {stop.id[:8]}" in refused.err
    assert "has no ask" in (await Command("resume", "t0000")).err


async def test_the_debugger_changes_breakpoints_edits_and_runs_on(serve):
    bank = Bank(approval=False)
    await serve(bank.app)
    script = 'pay\nb transfer_funds\nc\ne {"to": "bo", "cents": 1}\nr\npay\ncancel enough\n'
    chat = await Command("chat", "s", "--break", "*", stdin=script)
    assert (chat.out, bank.transfers) == ("Done.\n", [("bo", 1)])
    assert chat.err.count("Next step") == 4
    assert "was cancelled" in chat.err


async def test_questions_and_gated_calls_are_answered_in_chat_and_by_command(tk, serve):
    bank = Bank(QUESTION, call("transfer_funds", to="a", cents=1), "Done.", tools=[ask_user])
    await serve(bank.app)
    chat = await Command("chat", "s", stdin="pay\nno\nw paid by hand\npay\n/later\n")
    assert (chat.status, bank.transfers) == (3, [])
    (ask,) = await tk.inbox.list()
    await Command("answer", ask.id[:10], "order A1")
    await next_ask(tk.turn(ask.turn), "approval")
    _, first, second, third = await results_of(tk.session("s"))
    assert (first.endswith("no"), "paid by hand" in second, "order A1" in third) == (True,) * 3


async def test_a_steering_message_shows_on_the_ask_and_on_both_turns(tk, serve):
    await serve(Bank().app)
    ask = await next_ask(turn := await tk.session("s").send("pay"))
    chat = Command("chat", "s", stdin=None)
    await chat.says('"cents": 500')
    assert (await Command("send", "s", "x", "--if-busy=reject")).status == 1
    sent = await Command("send", "s", "hurry", "--if-busy=steer", "--no-wait")
    await chat.says("hurry")
    assert "[1 later message]" in (await Command("inbox")).out
    await tk.inbox.approve(ask.id, by="ana")
    await chat.says("Steered by")
    chat.finish_input()
    await chat
    assert "Merged into" in (await Command("tail", sent.out.strip())).out
    assert "Steered" in (await Command("show", turn.id)).out


async def test_a_turn_is_paused_then_cancelled_with_its_reason(tk, serve):
    turn = await tk.session("s").send("pay")
    assert (await Command("pause", turn.id)).status == 0
    await serve(Bank().app)
    await next_ask(turn, "breakpoint")
    cancel = await Command("cancel", turn.id[:10], "--reason", "too late", "--json")
    assert (cancel.status, cancel.json["status"]) == (0, "cancelled")
    assert "too late" in (await Command("tail", turn.id)).out
    assert (await Command("pause", turn.id)).status == 1


async def test_a_fork_goes_on_from_its_checkpoint_with_its_own_context(serve):
    seen = []

    @tool
    async def note(ctx: Context) -> str:
        seen.append(ctx.context)
        return "ok"

    await serve(Agent("a", model=ScriptedModel(call("note"), "Done."), tools=[note]))
    await Command("send", "s", "go", "--context", '{"n": 1}')
    first = (await Command("checkpoints", "s")).out.splitlines()[1].split()[0]
    assert "turnkeep send f" in (await Command("fork", "s", "--at", first, "--to", "f")).err
    assert (await Command("send", "f", "--context", '{"n": 2}')).out == "Done.\n"
    assert seen == [{"n": 1}, {"n": 2}]
    assert (await Command("fork", "s", "--to", "f")).status != 0
    assert (await Command("fork", "s", "--to", "g", "--json")).json["id"] == "g"
    assert (await Command("checkpoints", "absent")).status == 1


async def test_sub_agents_are_nested_and_kept_out_of_the_reply(tk, serve):
    low = Agent("low", model=ScriptedModel("Low text."))
    mid = Agent(
        "mid", model=ScriptedModel(call("delegate_to_low", task="b"), "Mid."), subagents=[low]
    )
    model = ScriptedModel(call("delegate_to_mid", task="a"), "Top.")
    await serve(App(Agent("top", model=model, subagents=[mid])))
    chat = await Command("chat", "s", stdin="go\n")
    assert chat.out == "Top.\n"
    assert "│ │ low#2 Low text." in chat.err
    (turn,) = await tk.turns.list(session="s")
    assert "\n│ │ low " in (await Command("show", turn.id)).out


async def test_a_limit_is_named(tk, serve):
    await serve(Bank(approval=False, limits=Limits(steps=3)).app)
    await finished(turn := await tk.session("s").send("pay"), "failed")
    assert "hit its steps limit" in (await Command("tail", turn.id)).out
    assert "Limit hit" in (await Command("show", turn.id)).out
