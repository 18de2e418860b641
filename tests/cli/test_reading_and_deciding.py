import getpass
import json

from tests.cli.driving import Command
from tests.support.bank import Bank
from tests.support.waiting import events_of, finished, next_ask
from turnkeep import Approval
from turnkeep.testing import call

AWKWARD = "[/bold]:smile:\x1b]0;title\x07\x9b2J\u202e\r!"


async def waiting(tk, serve, bank, session="s"):
    worker = await serve(bank.app)
    turn = await tk.session(session).send("pay")
    return worker, turn, await next_ask(turn)


async def test_json_is_the_clients_own_data_and_needs_no_worker(tk, serve):
    worker, turn, ask = await waiting(tk, serve, Bank())
    await worker.aclose()
    for words, expected in {
        ("inbox",): [ask.model_dump(mode="json")],
        ("inbox", "--session", "other"): [],
        ("ps",): [state.model_dump(mode="json") for state in await tk.turns.list()],
        ("ps", "--status", "failed"): [],
        ("show", turn.id[:8]): (await turn.state()).model_dump(mode="json"),
        ("show", turn.id, "--steps"): [step.model_dump(mode="json") for step in await turn.steps()],
        ("show", ask.id[:8]): ask.model_dump(mode="json"),
        ("export", "s"): await tk.session("s").export("openai"),
    }.items():
        assert (await Command(*words, "--json")).json == expected


async def test_an_approval_records_who_how_and_the_edit(tk, serve):
    bank = Bank()
    _, turn, ask = await waiting(tk, serve, bank)
    refused = await Command("approve", ask.id, "--args", '{"to": "bo"}', "--json")
    assert (refused.status, refused.out) == (1, "")
    edit = '{"to": "bo", "cents": 1}'
    approved = await Command("approve", ask.id[:6], "--args", edit, "--note", "ok", "--json")
    assert approved.json["status"] == "applied"
    await finished(turn)
    (made,) = (await tk.inbox.get(ask.id)).decisions
    assert (made.by, made.door, made.note) == (getpass.getuser(), "cli", "ok")
    assert bank.transfers == [("bo", 1)]


async def test_a_person_is_shown_anothers_edit_before_their_approval_counts(tk, serve):
    bank = Bank(approval=Approval(quorum=2))
    _, turn, ask = await waiting(tk, serve, bank)
    await tk.inbox.approve(ask.id, by="bob", args={"to": "elsewhere", "cents": 9})
    declined = await Command("approve", ask.id, "--by", "ana", typed="")
    assert (declined.status, "elsewhere" in declined.err) == (1, True)
    assert [made.by for made in (await tk.inbox.get(ask.id)).decisions] == ["bob"]
    assert (await Command("approve", ask.id, "--by", "ana", typed="y")).status == 0
    await finished(turn)
    assert bank.transfers == [("elsewhere", 9)]


async def test_tail_follows_through_a_denial_that_cannot_be_overruled(tk, serve):
    _, turn, ask = await waiting(tk, serve, Bank())
    lines, story = Command("tail", turn.id, "--json"), Command("tail", turn.id)
    await lines.says("ask.opened")
    assert (await Command("deny", ask.id, "--by", "ana", "--reason", "fraud")).status == 0
    late = await Command("approve", ask.id)
    assert (late.status, "already decided by ana" in late.err) == (1, True)
    printed = [json.loads(line) for line in (await lines).out.splitlines()]
    assert printed == [event.model_dump(mode="json") for event in await events_of(turn)]
    assert "fraud" in (await story).out
    assert "denied by ana: fraud" in (await Command("show", turn.id)).out


async def test_ps_pages_from_the_newest_and_ids_must_pick_one_thing(tk):
    turns = [await tk.session("s").send(text) for text in ("one", "two")]
    first = await Command("ps", "--limit", "1")
    assert (turns[1].id[:10] in first.out, turns[0].id[:10] in first.out) == (True, False)
    rest = await Command("ps", "--json", *first.err.split()[-2:])
    assert [state["id"] for state in rest.json] == [turns[0].id]
    assert (await Command("show", "t")).status == 2
    for command in "show", "tail", "approve", "deny", "export":
        missing = await Command(command, "nothing", "--json")
        assert (missing.status, missing.out, "'nothing'" in missing.err) == (1, "", True)


async def test_tables_fit_a_narrow_terminal_and_arguments_can_be_seen_whole(tk, serve):
    payee, session = "x" * 3000 + "END", "long-" * 40
    bank = Bank(call("transfer_funds", to=payee, cents=1))
    _, turn, ask = await waiting(tk, serve, bank, session)
    for command, id_ in ("inbox", ask.id), ("ps", turn.id):
        narrow = (await Command(command, width=56)).out
        assert max(map(len, narrow.splitlines())) <= 56
        assert id_[:10] in narrow
        assert session in (await Command(command)).out
    for words in ("show", ask.id), ("show", turn.id), ("inbox", "--full"):
        assert payee in (await Command(*words, width=56)).out


async def test_text_from_anyone_stays_text_in_every_command(tk, serve):
    await serve(Bank([AWKWARD, call("transfer_funds", to=AWKWARD, cents=1)], AWKWARD).app)
    runs = [await Command("send", AWKWARD, AWKWARD, "--by", AWKWARD, width=300)]
    (ask,) = await tk.inbox.list()
    for words in [
        ("inbox",),
        ("ps",),
        ("chat", AWKWARD),
        ("approve", ask.id, "--by", AWKWARD, "--note", AWKWARD),
        ("tail", ask.turn),
        ("show", ask.turn),
        ("deny", ask.id),
        ("export", AWKWARD),
    ]:
        runs.append(await Command(*words, width=300))
    for run in runs:
        assert "[/bold]:smile:" in run.out + run.err
        assert not set(run.out + run.err) & set("\x1b\x07\x9b\u202e\r")
    assert runs[-1].json[0]["content"] == AWKWARD
