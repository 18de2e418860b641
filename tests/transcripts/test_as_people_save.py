"""Files as people save them from other tools, where that is not the tidy way."""

import pytest

from tests.transcripts.claude_lines import Lines, text, use
from tests.transcripts.recordings import says, user
from tests.transcripts.test_claude_code import read, seen
from turnkeep.core.errors import InvalidInput
from turnkeep.transcripts import read_messages


def test_a_page_of_a_listing_warns_of_its_order_and_of_the_other_pages():
    chat = [user("Hi"), says("Hello")]
    assert not read_messages({"object": "list", "data": chat, "has_more": False}).warnings
    more, order = read_messages({"object": "list", "data": chat[::-1], "has_more": True}).warnings
    assert ("one page" in more, "newest message first" in order) == (True, True)


def test_chunks_of_one_reply_are_not_read_as_several_replies():
    def chunks(*ids):
        return [{"type": "AIMessageChunk", "content": "word", "id": each} for each in ids]

    assert len(read_messages(chunks("a", "b")).messages) == 2
    with pytest.raises(InvalidInput, match="Message 2 is one more chunk"):
        read_messages(chunks("a", "a"))


def test_langchains_plain_dicts_keep_their_calls_and_failures():
    call = {"name": "find", "args": {"n": 1}, "id": "a", "type": "tool_call"}
    found = read_messages(
        [
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "content": "Lost", "tool_call_id": "a", "status": "error"},
        ]
    )
    reply, result = found.messages
    assert (reply.calls[0].args, result.status, found.warnings) == ('{"n": 1}', "error", [])


def test_langchains_text_file_is_text():
    block = {"type": "file", "source_type": "text", "text": "Notes"}
    assert read_messages([{"type": "human", "content": [block]}]).messages[0].text == "Notes"


@pytest.mark.parametrize(
    ("data", "advice"),
    [
        (b"SQLite format 3\0\x10\xff", "SQLite database"),
        ({"messages": ["content='Hi' additional_kwargs={} id='1'"]}, "load.dumps"),
        (['{"type": "human", "content": "Hi"}'], "only once"),
        (b'"[{\\"role\\": \\"user\\"}]"', "only once"),
        ({"$schemaVersion": "1.0", "original_input": "Hi"}, "RunState"),
        ([{"id": 1, "message_data": "{}"}], "get_items"),
    ],
)
def test_a_refusal_says_how_to_save_it(data, advice):
    with pytest.raises(InvalidInput, match=advice):
        read_messages(data)


def test_a_summary_is_kept_when_the_next_line_follows_the_preserved_messages():
    lines = Lines()
    lines.user("old")
    lines.reply("m1", text("older"))
    head, tail = lines.user("kept"), lines.reply("m2", text("kept too"))
    lines.compact("summary", preservedSegment={"headUuid": head, "tailUuid": tail})
    lines.user("new", after=tail)
    assert (seen(lines), read(lines)[1]) == (["summary", "kept", "kept too", "new"], [])


def test_what_follows_a_parallel_result_is_not_another_branch():
    lines = Lines()
    lines.user("go")
    first, second = lines.reply("m1", use("a")), lines.reply("m1", use("b"))
    lines.result("a", "Launching skill", after=first)
    lines.user("the skill", isMeta=True)
    lines.result("b", "found", after=second)
    chat, warnings = read(lines)
    assert (chat[-1], warnings) == (user("the skill"), [])


def test_only_the_user_and_the_model_are_read_as_themselves():
    lines = Lines()
    lines.user("typed", origin={"kind": "human"})
    lines.add("system", subtype="local_command", content="output")
    lines.user("peer", origin={"kind": "peer"})
    lines.add("attachment", attachment={"type": "queued_command", "prompt": "x", "isMeta": True})
    lines.reply("m1", text("No response requested."))
    lines[-1]["message"]["model"] = "<synthetic>"
    found = read_messages(lines)
    assert [each.text for each in found.messages] == ["typed", "output", "peer", "x"]
    assert [each.synthetic for each in found.messages] == [False, True, True, True]
    assert "own note" in found.warnings[0]
