"""`sessions`, and `show` and `tail` given a session."""

from tests.cli.driving import Command
from tests.support.bank import Bank
from tests.support.waiting import finished, next_ask
from turnkeep import Agent, tool
from turnkeep.testing import ScriptedModel, call

HELLO = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi."}]
LINES = [f"line {n} " + "word " * 30 + "end" for n in range(200)]


async def test_a_session_is_listed_shown_and_followed(tk, serve):
    await serve(Bank().app)
    await tk.session("old \x1b[2J").load(HELLO)
    turn = await tk.session("acme/1").send("pay please")
    ask = await next_ask(turn)
    infos = [info.model_dump(mode="json") for info in await tk.sessions.list()]
    assert (await Command("sessions", "--json")).json == infos
    assert (await Command("sessions", "--json", "--prefix", "acme/")).json == infos[:1]
    assert (await Command("show", "acme/1", "--json")).json == infos[0]
    _, first, second = (await Command("sessions")).out.splitlines()
    assert first.split()[:2] == ["acme/1", "open"]
    assert second.startswith(r"old \x1b[2J")
    assert "There are more" in (await Command("sessions", "--limit", "1")).err
    shown = await Command("show", "acme/1")
    assert "pay please" in shown.out
    assert ask.id[:10] in shown.out
    following = Command("tail", "acme/1")
    await following.says("pay please")
    await tk.inbox.approve(ask.id, by="ana")
    assert (await following).status == 0
    for words in ("tail", "--json"), ("show", "--steps"):
        assert (await Command(*words, "acme/1")).out == (await Command(*words, turn.id)).out
    assert "Hi." in (await Command("show", "old \x1b[2J")).out
    assert "no turn to follow" in (await Command("tail", "old \x1b[2J")).err
    assert "turnkeep sessions" in (await Command("show", "acme")).err


async def test_an_id_comes_before_a_session_unless_it_is_ambiguous(tk):
    turn = await tk.session("s").send("one")
    await tk.session("s").send("two")
    for name in "t", (start := turn.id[:8]):
        await tk.session(name).load(HELLO)
    both = await Command("show", start, "--json")
    assert both.json["id"] == turn.id
    assert f"turnkeep show --session {start}" in both.err
    assert (await Command("show", "--session", start, "--json")).json["id"] == start
    assert (await Command("show", "t", "--json")).json["id"] == "t"


async def test_full_prints_every_line_of_a_result(tk, serve):
    @tool
    def report() -> str:
        """Report."""
        return "\n".join([*LINES, "\x1b[2J"])

    model = ScriptedModel(call("report"), "Done.", per_turn=True)
    await serve(Agent("a", model=model, tools=[report]))
    await finished(await tk.session("s").send("go"))
    await finished(turn := await tk.session("s").send("again"))
    full = (await Command("show", turn.id, "--full")).out
    assert [each.strip() for each in full.splitlines()[-201:]] == [*LINES, r"\x1b[2J"]
    (result,) = (await Command("show", turn.id, "--full", "--json")).json
    assert result["text"].split("\n")[:-1] == LINES
    assert "line 100 " not in (short := (await Command("show", "s")).out)
    assert "add --full" in short
    assert (await Command("show", "s", "--full")).out.count("line 100 ") == 2
