import json

import pytest

from tests.transcripts.recordings import as_exported, recorded, result, says, user
from turnkeep.core.errors import InvalidInput, TooLarge
from turnkeep.core.limits import MAX_MESSAGE_BYTES
from turnkeep.core.messages import ModelReply, ToolResult, UserMessage
from turnkeep.transcripts import documents, read_file, read_messages, write

CLEAN = [
    user("Où est\u2028ma commande? 📦"),
    says(None, ("a", "find", '{ "order":"A1" }'), ("b", "find", '{"order": "B2"}')),
    result("a", "shipped"),
    result("b", "lost\r\n"),
    says("One is lost."),
]
ARRAY = json.dumps(CLEAN, indent=1, ensure_ascii=False)
LINES = [json.dumps(message, ensure_ascii=False) for message in CLEAN]


def exported(data):
    return write(read_messages(data).messages, "openai")


@pytest.fixture
def saved(tmp_path):
    def save(data):
        path = tmp_path / "chat.json"
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
        return path

    return save


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize(
    "text",
    [
        ARRAY,
        ARRAY.replace("\n", "\r\n"),
        "\n".join(LINES),
        "\r\n" + "\r\n\r\n".join(LINES) + "\r\n",
        json.dumps({"model": "m", "messages": CLEAN}),
        json.dumps({"steps": [{"messages": CLEAN[:1]}], "history": CLEAN}),
        json.dumps([{"run": {"traj": CLEAN, "reward": 1}}]),
    ],
    ids=["array", "crlf", "lines", "blank-lines", "object", "agent-log", "wrapped"],
)
def test_a_file_reads_the_same_however_it_was_saved(saved, text, encoding):
    transcript = read_file(saved(text.encode(encoding)))
    assert write(transcript.messages, "openai") == CLEAN
    assert transcript.warnings == []


def test_parts_extra_keys_and_results_out_of_order_read_as_the_clean_form():
    transcript = read_messages(
        [
            {"role": "system", "content": "Be brief."},
            {"role": "developer", "content": [{"type": "text", "text": "Be kind."}]},
            {"role": "user", "content": [{"type": "text", "text": CLEAN[0]["content"]}], "x": 1},
            {**CLEAN[1], "content": "", "refusal": None, "function_call": None},
            {"role": "tool", "tool_call_ids": ["b"], "content": "lost\r\n"},
            {**CLEAN[2], "content": [{"type": "text", "text": "shipped"}]},
            {**says([{"type": "text", "text": "One "}, "is lost."]), "tool_calls": None},
        ]
    )
    assert transcript.instructions == "Be brief.\n\nBe kind."
    assert write(transcript.messages, "openai") == CLEAN


def test_repeated_call_ids_pair_with_the_latest_reply_in_call_order():
    transcript = read_messages(
        [
            user("go"),
            says(None, ("x", "never_answered", "{}")),
            says(None, ("x", "first", "{}"), ("x", "second", "{}")),
            user("hurry"),
            result("x", "1"),
            result("x", "2"),
        ]
    )
    assert [m.kind[0] for m in transcript.messages] == list("umtmttu")
    results = [m for m in transcript.messages if m.kind == "tool"]
    assert [(r.tool, r.text) for r in results[1:]] == [("first", "1"), ("second", "2")]
    assert results[0].status == "unknown"
    assert transcript.warnings == ["Message 2 calls 'never_answered', and no result was recorded."]


def test_old_function_calls_and_values_in_place_of_json_text_are_read():
    assert exported(
        [
            user("go"),
            {"role": "assistant", "function_call": {"name": "find", "arguments": {"q": "é"}}},
            {"role": "function", "name": "find", "content": [{"hits": 0}]},
        ]
    )[1:] == [says(None, ("call_1", "find", '{"q": "é"}')), result("call_1", '[{"hits": 0}]')]


def test_whatever_is_left_out_is_named():
    picture = {"type": "image_url", "image_url": {"url": "data:,"}}
    late = {"role": "system", "content": "Be brief."}
    transcript = read_messages([user(["See:", picture]), says(None), user(" "), late])
    assert transcript.messages == [UserMessage(text="See:\n[image_url left out]")]
    assert [w[:9] for w in transcript.warnings] == [f"Message {n}" for n in (1, 2, 3, 4)]


def test_a_lone_surrogate_is_kept_as_an_escape(saved):
    (message,) = read_file(saved('{"role": "user", "content": "a\\ud83d"}')).messages
    assert message.text == "a\\ud83d"


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (" \n", "is empty"),
        ("[]", "no messages"),
        ('{"a": 1}', "no messages"),
        ("[1, 2]", "no format"),
        (ARRAY[: ARRAY.index('"role": "assistant"')], "line 7,"),
        ("\n".join([LINES[0], "", LINES[1][:-9], LINES[2]]), "line 3"),
        (b'[\n{"role": "user", "content": "caf\xe9"}]', "Line 2 is not UTF-8"),
        (f"{LINES[0]}\n\n{LINES[2]}", r"Message 2 \(line 3\) is a result of call 'a'"),
        ([*CLEAN, result("a", "again")], "Message 6 is a result of call 'a'"),
        ([user("a"), 7], "Message 2 is not an object"),
        ([user("a"), {"content": "b"}], "Message 2 has no role"),
        ([{"role": ["user"], "content": "b"}], "Message 1 has the role"),
        ([{"role": "user", "text": "b"}], 'Message 1 has no "content"'),
        ([user([{"type": "image"}, {"type": "Text", "text": "a"}])], "block of type 'Text'"),
        ([user(7)], "Message 1 has the content 7"),
        ([says([{"type": "tool_use", "name": "f"}])], 'Message 1 .* no text under "id"'),
        ([{**says("a"), "tool_calls": [{"id": "a"}]}], "Message 1 names no tool in call 1"),
        ([CLEAN[1], {"role": "tool", "tool_call_ids": ["a", "b"], "content": ""}], "2 calls"),
        ([{"role": "system", "content": "a"}], "no user or assistant message"),
        (2 * (json.dumps({"messages": CLEAN}) + "\n"), "2 conversations"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_broken_file_is_refused_with_its_place(saved, data, said):
    with pytest.raises(InvalidInput, match=f"chat.json: .*{said}"):
        read_file(saved(json.dumps(data) if isinstance(data, list) else data))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InvalidInput, match=r"Cannot read .*gone\.json: No such file"):
        read_file(tmp_path / "gone.json")


@pytest.mark.parametrize("depth", [documents.MAX_DEPTH + 1, 1_000_000])
def test_deep_nesting_is_refused(saved, depth):
    with pytest.raises(TooLarge, match="nested"):
        read_file(saved("[" * depth + "]" * depth))


def test_a_list_that_holds_itself_is_refused():
    loop = []
    loop += [loop, loop]
    with pytest.raises(TooLarge, match="nested"):
        read_messages(loop)


def test_a_message_over_the_limit_is_named():
    with pytest.raises(TooLarge, match="Message 3 is over the limit"):
        read_messages([*CLEAN[:2], result("a", "x" * (MAX_MESSAGE_BYTES + 1))])


def test_a_huge_file_is_refused_without_being_read_whole(saved):
    with (path := saved("")).open("wb") as file:
        file.truncate(2**40)
    with pytest.raises(TooLarge, match="over the limit"):
        read_file(path)


def test_an_export_shows_results_as_the_model_read_them_and_no_empty_reply():
    messages = [ToolResult(call_id="a", text="done", note="ana edited it"), ModelReply(parts=[])]
    assert write(messages, "openai") == [result("a", "[ana edited it]\ndone")]


def test_an_unknown_export_format_lists_the_known_ones():
    with pytest.raises(InvalidInput, match=r"'yaml'.*openai"):
        write([], "yaml")


@pytest.mark.parametrize("path", recorded("swe-agent/*.traj"))
def test_a_whole_agent_log_gives_its_history(path):
    expected = as_exported(json.loads(path.read_text())["history"])
    assert write(read_file(path).messages, "openai") == expected
