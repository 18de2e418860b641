import asyncio
import json
import uuid

import pytest

from tests.cli.driving import Command
from tests.transcripts.recordings import as_exported, recorded, result, says, user
from turnkeep import Agent, InvalidInput
from turnkeep.core.asks.models import Ask
from turnkeep.testing import ScriptedModel
from turnkeep.testing.replay import replay
from turnkeep.transcripts import read_file, read_messages
from turnkeep.transcripts.transcript import NO_RESULT

WRITES = (
    "book_reservation",
    "cancel_reservation",
    "send_certificate",
    "bash",
    "str_replace_editor",
)
REFUND = says("On it.", ("a", "refund", '{"order":  "A1"}'))


async def played(tk, messages, **options):
    done = await replay(tk, read_messages(messages), **options)
    assert done.completed, done.turns[-1].error
    return done, await tk.session(done.session).export("openai")


@pytest.mark.parametrize("path", recorded("tau-airline/*.json", "swe-smith/*.json", every=5))
async def test_a_real_conversation_replays_gated_and_exports_as_recorded(tk, path):
    expected = as_exported(json.loads(path.read_text()))
    calls = [call["function"] for message in expected for call in message.get("tool_calls", [])]
    writes = [c for c in calls if c["name"] in WRITES or c["name"].startswith("update_")]
    seen = []

    done = await replay(tk, read_file(path), approve=[*WRITES, "update_*"], on_progress=seen.append)

    assert await tk.session(done.session).export("openai") == expected
    assert [turn.status for turn in done.turns] == [
        "completed" for message in expected if message["role"] == "user"
    ]
    assert (done.calls, done.approvals) == (len(calls), len(writes))
    assert [(ask.kind, ask.tool, ask.args) for ask in seen if isinstance(ask, Ask)] == [
        ("approval", call["name"], json.loads(call["arguments"])) for call in writes
    ]
    assert await tk.inbox.list(session=done.session) == []


@pytest.mark.parametrize(
    "messages",
    [
        pytest.param([user("hi")], id="only-a-request"),
        pytest.param([user("hi"), says("Hello."), user("bye")], id="ends-on-user"),
        pytest.param([user("go"), REFUND, result("a", "")], id="ends-on-result"),
        pytest.param([user("a"), user("b"), says("Both.")], id="two-requests"),
        pytest.param([says("Welcome."), user("hi"), says("Hello.")], id="model-first"),
        pytest.param([says("Welcome.")], id="only-a-greeting"),
        pytest.param([says("Hm."), REFUND, result("a", "1"), says("Done.")], id="no-request"),
        pytest.param([user("go"), says("Hm."), says("So."), REFUND, result("a", "1")], id="run-on"),
        pytest.param(
            [user("go"), REFUND, result("a", "1"), user("and?"), says("Done.")], id="cut-in"
        ),
        pytest.param(
            [
                user("go"),
                says(None, ("a", "x.y z", "{}"), ("b", "final_result", "{}")),
                result("a", "1"),
                result("b", "2"),
            ],
            id="odd-names",
        ),
    ],
)
async def test_any_order_of_speakers_comes_back_as_recorded(tk, messages):
    done, export = await played(tk, messages, approve=["refund"])
    assert export == messages
    assert done.approvals == messages.count(REFUND)


async def test_equal_parallel_calls_each_get_their_own_result(tk):
    calls = [("x", tool, "{}") for tool in ("roll", "pay", "roll", "pay")]
    messages = [user("go"), says(None, *calls), *(result("x", str(n)) for n in range(4))]
    done, export = await played(tk, messages, approve=["pay"])
    assert (export, done.approvals, done.warnings) == (messages, 2, [])


async def test_an_unanswered_call_ends_with_a_result_that_says_so(tk):
    done, export = await played(tk, [user("go"), REFUND], approve=["refund"])
    assert export == [user("go"), REFUND, result("a", NO_RESULT)]
    assert done.warnings == ["Message 2 calls 'refund', and no result was recorded."]


async def test_a_recording_longer_than_the_default_step_limit_plays_whole(tk):
    one_round = [says(None, *[("x", "look", "{}")] * 50), *[result("x", "ok")] * 50]
    messages = [user("go"), *one_round * 11, says("Done.")]
    done, export = await played(tk, messages)
    assert (export, done.calls) == (messages, 550)


async def test_a_call_that_the_engine_refuses_is_reported(tk):
    broken = says(None, ("a", "refund", '{"order": '))
    done, export = await played(tk, [user("go"), broken, result("a", "paid"), says("Done.")])
    assert (export[1], export[3]) == (broken, says("Done."))
    assert "A result of refund is not the recorded one: Not run" in done.warnings[0]


async def test_a_name_that_gates_nothing_is_reported(tk):
    done, _ = await played(tk, [user("go"), REFUND, result("a", "1")], approve=["refnud"])
    assert done.approvals == 0
    assert done.warnings == ["No recorded tool matches 'refnud'. The recording calls refund."]


async def test_a_session_in_use_is_refused_and_left_as_it_was(tk):
    done, before = await played(tk, [user("hi"), says("Hello.")])
    with pytest.raises(InvalidInput, match="needs an empty one"):
        await played(tk, [user("again")], session=done.session)
    assert await tk.session(done.session).export("openai") == before


async def test_an_interrupted_replay_leaves_no_open_turn(tk):
    session = uuid.uuid4().hex
    transcript = read_messages([user("go"), *[REFUND, result("a", "1")] * 3])
    task = asyncio.create_task(
        replay(tk, transcript, session=session, approve=["*"], on_progress=lambda _: task.cancel())
    )
    with pytest.raises(asyncio.CancelledError):
        await task
    assert [turn.status for turn in await tk.turns.list(session=session)] == ["cancelled"]
    assert await tk.inbox.list(session=session) == []


async def turnkeep(*words):
    done = await Command(*map(str, words))
    return done.status, done.out, done.err


@pytest.fixture
def chat(tmp_path):
    messages = [user("go \x1b[2J[red]"), REFUND, result("a", "1"), says("Done.")]
    (path := tmp_path / "chat.json").write_text(json.dumps(messages))
    return path, messages


async def test_the_command_plays_beside_the_apps_own_worker(tk, serve, chat):
    own_model = ScriptedModel("Not the recording.")
    await serve(Agent("own", model=own_model))
    path, messages = chat
    status, out, err = await turnkeep(
        "replay", path, "--session", "s", "--approve", "ref*", "--json"
    )
    assert (status, err) == (0, "")
    assert (json.loads(out)["session"], json.loads(out)["approvals"]) == ("s", 1)
    assert await tk.session("s").export("openai") == messages
    (turn,) = await tk.turns.list(session="s")
    (ask,) = await tk.turn(turn.id).asks()
    assert [(each.verdict, each.by) for each in ask.decisions] == [("approve", "replay")]
    assert own_model.requests == []


async def test_the_command_narrates_and_shows_recorded_text_as_text(env, chat):
    status, out, err = await turnkeep("replay", chat[0], "--approve", "refund", "--approve", "x")
    assert status == 0
    assert "1 turn, 1 tool call, 1 approval" in out
    assert "[2J[red]" in out
    assert "\x1b" not in out
    assert "No recorded tool matches 'x'" in err


async def test_the_command_refuses_a_broken_file_and_stores_nothing(tk, chat):
    chat[0].write_text(json.dumps([user("go"), result("a", "1")]))
    status, out, err = await turnkeep("replay", chat[0])
    assert (status, out) == (2, "")
    assert "Message 2 is a result of call 'a'" in err
    assert await tk.sessions.list() == []


async def test_attached_images_are_played_with_their_messages(tk):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw0KGgo="}}
    asked = user([{"type": "text", "text": "And this?"}, image])
    messages = [user([image]), says("A cat."), asked, says("A dog.")]
    done, export = await played(tk, messages)
    named = user([{"type": "text", "text": "[Attached: a file (image/png)]"}, image])
    assert (export, done.warnings) == ([named, *messages[1:]], [])


async def test_our_own_export_of_a_turn_with_no_reply_plays_on_past_it(tk):
    messages = [user("a"), user("b"), says("Both."), user("c"), says("That too.")]
    first, _ = await played(tk, messages)
    done, export = await played(tk, await tk.session(first.session).export("turnkeep"))
    assert (export, done.warnings) == (messages, [])
