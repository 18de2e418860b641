import json

import pytest

from tests.transcripts.claude_lines import Lines, session, text, use
from tests.transcripts.recordings import result, says, user
from turnkeep.core.errors import InvalidInput
from turnkeep.core.session.view import View
from turnkeep.transcripts import export, read_messages, write

CHAT = [
    user("Où est ma commande? 📦"),
    says("Looking.", ("a", "find", '{"n": 1}'), ("b", "find", '{"n": 2}')),
    result("a", "shipped"),
    result("b", "lost"),
    says("One is lost."),
]


def saved(lines):
    return "\n".join(json.dumps(line, ensure_ascii=False) for line in lines).encode()


def read(lines):
    transcript = read_messages(saved(lines))
    assert transcript.format == "claude-code"
    return write(transcript.messages, "openai"), transcript.warnings


def seen(lines):
    """What the model sees, after a trip through our own export, which checks the summaries."""
    links = read_messages(export(read_messages(lines).chain(), "turnkeep")).links
    return [message.text.split("\n")[-1] for message in View(links).messages]


def test_a_split_reply_and_its_parallel_results_are_one_round():
    assert read(session()) == (CHAT, [])
    thought = read_messages(session()).messages[1].parts[0]
    assert thought == {"part_kind": "thinking", "content": "Two orders."}


def test_a_result_may_come_between_the_lines_of_its_reply():
    lines = Lines()
    lines.user(CHAT[0]["content"])
    lines.reply("m1", text("Looking."))
    lines.reply("m1", use("a", 1))
    lines.result("a", "shipped")
    lines.reply("m1", use("b", 2))
    lines.result("b", "lost")
    assert read(lines) == (CHAT[:4], [])


def test_after_an_edit_the_last_branch_is_read_and_the_other_is_counted():
    lines = session()
    fork = lines.last
    lines.user("Cancel it")
    lines.reply("m3", use("c"))
    lines.result("c", "cancelled")
    lines.user("Refund it", after=fork)
    chat, (warning,) = read(lines)
    assert chat == [*CHAT, user("Refund it")]
    assert warning.startswith("Message 13 (line 13) is on another branch")
    assert "3 in all" in warning


def test_a_subagents_lines_are_left_out_unless_the_file_is_its_own():
    lines = session()
    lines.user("Search", after=None, isSidechain=True)
    lines.reply("m3", text("Found"), isSidechain=True)
    chat, (warning,) = read(lines)
    assert (chat, "sub-agent" in warning) == (CHAT, True)
    assert read(lines[-2:]) == ([user("Search"), says("Found")], [])


def test_compactions_keep_the_history_and_the_model_sees_the_last_summary():
    lines = session()
    lines.compact("First.")
    lines.user("Why?")
    assert seen(lines) == ["First.", "Why?"]
    kept = lines.reply("m3", text("Rain."))
    lines += lines[2:5]  # a second compaction writes old lines again
    lines.compact("Second.", preservedSegment={"headUuid": kept})
    lines.user("Oh.")
    assert read(lines) == ([*CHAT, user("Why?"), says("Rain."), user("Oh.")], [])
    assert seen(lines) == ["Second.", "Rain.", "Oh."]
    assert read(lines[-3:]) == ([user("Second."), user("Oh.")], [])


def test_a_summary_after_an_open_call_closes_it():
    lines = session()
    lines.reply("m3", use("c"))
    lines.compact("Gist.")
    assert seen(lines) == ["Gist."]


def test_interruptions_meta_lines_and_queued_messages():
    lines = Lines()
    lines.user("Review the diff.", isMeta=True)
    lines.reply("m1", use("a"))
    lines.result("a", "The user doesn't want to proceed.", is_error=True)
    lines.user([text("[Request interrupted by user for tool use]")])
    lines.reply("m2", use("b"))
    lines.add("attachment", attachment={"type": "todo_reminder", "content": []})
    lines.add("attachment", attachment={"type": "queued_command", "prompt": "Stop"})
    lines.reply("m3", text("API Error: 529"), isApiErrorMessage=True)
    read = read_messages(lines)
    assert [m.status for m in read.messages if m.kind == "tool"] == ["error", "unknown"]
    assert [m.synthetic for m in read.messages if m.kind == "user"] == [True, True, False]
    assert read.messages[-1].text == "Stop"
    assert [warning[:22] for warning in read.warnings] == [
        "Message 8 is an API er",
        "Message 5 calls 'find'",
    ]


@pytest.mark.parametrize("cut", [2, 5], ids=["in the JSON", "in a character"])
def test_only_the_last_line_may_be_cut_off(cut):
    lines = session()
    lines.user("📦")
    data = saved(lines)[:-cut]
    read = read_messages(data)
    assert write(read.messages, "openai") == CHAT
    assert read.warnings == ["The last line is cut off or broken, and was left out."]
    with pytest.raises(InvalidInput, match="ine 13"):
        read_messages(data + b"\n" + saved(lines[-1:]))
    with pytest.raises(InvalidInput, match="Invalid JSON at line 6"):
        read_messages(saved([*CHAT, user("📦")])[:-cut])


def test_a_missing_line_is_named_and_a_circle_ends():
    lines = session()
    del lines[3]
    assert read(lines) == (CHAT, ["Message 4 (line 4) follows a line that is not in the file."])
    lines = session()
    lines[2]["parentUuid"] = lines.last
    assert read(lines)[0][-1] == CHAT[-1]
