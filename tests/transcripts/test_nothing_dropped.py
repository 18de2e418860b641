"""A call, a result or a reply is kept, warned of or refused, in every format."""

import copy
import random

import pytest

from tests.transcripts.recordings import recorded, result, says, user
from tests.transcripts.test_formats import LINKS, places
from tests.transcripts.test_other_tools import EACH, sample
from turnkeep.core.errors import InvalidInput, TooLarge
from turnkeep.core.session.view import View
from turnkeep.transcripts import NAMES, export, read_file, read_messages

CLEAN = {name: export(LINKS, name) for name in NAMES} | EACH | {"dumpd": sample("langchain-dumpd")}
MARK = "needle"
CALL = {"name": MARK, "arguments": "{}"}
KEYS = {
    "toolInvocations": [{"state": "result", "toolName": "f", "args": {}, "result": MARK}],
    "parts": [{"type": "tool-find", "input": {}, "output": MARK}],
    "function_call": CALL,
    "functionCall": CALL,
    "tool_calls": [{"id": "z", "function": CALL}],
    "toolCalls": [{"id": "z", **CALL}],
    "tool_results": [MARK],
    "refusal": MARK,
    "output": MARK,
    "reply": MARK,
    "x_vendor": {"data": [CALL]},
}
BLOCKS = [
    {"type": "tool-call", "toolName": MARK},
    {"type": "server_tool_use", "id": "z", "name": MARK, "input": {}},
    {"type": "novel", "part_kind": "novel", "value": MARK},
    {"type": "text", "part_kind": "text", "text": "a", "content": "a", "toolResult": MARK},
]
MESSAGES = [
    {"role": "critic", "content": MARK},
    {"role": "assistant", "content": MARK},
    {"type": "novel", "output": MARK},
    {"type": "novel_call", "id": "z", "query": MARK},
]
HARMLESS = {
    "timestamp": "2026-01-01T00:00:00Z",
    "createdAt": 1,
    "message_type": "action",
    "tool_name": "find",
    "cache_control": {"type": "ephemeral"},
    "token_usage": {"output": 3, "input_tokens": 2},
    "logprobs": {"content": [{"token": "a"}]},
    "annotations": [{"type": "url_citation", "text": "a source"}],
    "content_filter_results": {"hate": {"severity": "safe"}},
    "labels": {"user": "ana", "trace_id": "1"},
    "toolInvocations": [],
    "audio": None,
}


def spoken(items):
    """The objects that hold a message's fields, at each level that wraps them."""
    for item in items:
        if (
            item.get("type") in ("summary", "progress", "file-history-snapshot")
            or "subtype" in item
        ):
            continue
        yield item
        yield from (item[key] for key in ("data", "kwargs", "message", "body") if key in item)


def add_stray(items, chance):
    holder = chance.choice(list(spoken(items)))
    lists = [holder[key] for key in ("content", "parts") if isinstance(holder.get(key), list)]
    key = chance.choice([key for key in KEYS if key not in holder])
    match chance.choice(["key", "key", "block", "message", "beside"]):
        case "block" if lists:
            lists[0].append(chance.choice(BLOCKS))
        case "message":
            items.insert(chance.randrange(len(items) + 1), chance.choice(MESSAGES))
        case "beside" if key != "function_call":  # there, it is a request's setting
            return {"messages": items, key: KEYS[key]}
        case _:
            holder[key] = KEYS[key]
    return items


@pytest.mark.parametrize("name", CLEAN)
def test_nothing_is_dropped_in_silence(name):
    accepted = 0
    for seed in range(250):
        data = add_stray(copy.deepcopy(CLEAN[name]), random.Random(seed))
        try:
            read = read_messages(data)
        except InvalidInput:
            continue
        accepted += 1
        assert MARK in repr(read) or read.warnings, (seed, data)
    assert accepted > 100


@pytest.mark.parametrize("name", CLEAN)
def test_metadata_gets_no_warning(name):
    items = copy.deepcopy(CLEAN[name])
    for holder in list(spoken(items)):
        holder.update(HARMLESS)
    tools = [{"type": "function", "function": {"name": "find", "parameters": {"type": "object"}}}]
    read = read_messages({"messages": items, "tools": tools, "tool_choice": tools[0], **HARMLESS})
    assert read.warnings == []


@pytest.mark.parametrize("name", EACH)
def test_a_damaged_value_is_refused_clearly_or_gives_a_usable_session(name):
    chance = random.Random(1)
    for _ in range(250):
        items = copy.deepcopy(EACH[name])
        holder, key = chance.choice(list(places(items)))
        holder[key] = chance.choice([None, 7, "\ud83d", "", [], {}, [{}], [[1]], float("nan")])
        try:
            read = read_messages(items)
        except (InvalidInput, TooLarge):
            continue
        "".join(read.warnings).encode()
        assert View(links := read.chain()).messages[0].kind == "user"
        assert all(export(links, each) for each in NAMES)


def test_the_ai_sdks_calls_are_named_and_its_copy_of_the_text_is_not():
    copied = {"parts": [{"type": "step-start"}, {"type": "text", "text": "Hi"}]}
    called = {"toolInvocations": KEYS["toolInvocations"]}
    assert read_messages([user("Hi") | copied, says("Done") | called]).warnings == [
        "Message 2 has 'toolInvocations', which was left out. It may hold calls, results or text."
    ]


def test_arguments_under_another_key_and_further_choices_are_named():
    call = {"id": "a", "function": {"name": "f", "args": {"n": 1}}}
    (warning,) = read_messages([says("") | {"tool_calls": [call]}, result("a", "ok")]).warnings
    assert "'args'" in warning
    response = {"choices": [{"message": says("One")}, {"message": says("Two")}]}
    (warning,) = read_messages([{"messages": [user("Hi")]}, response]).warnings
    assert "'response'" in warning


def test_a_call_with_an_empty_name_is_named():
    reply = says([{"type": "tool_use", "id": "a", "name": "", "input": {}}])
    assert "names no tool" in read_messages([reply]).warnings[0]


def test_a_repeated_warning_is_counted():
    warnings = read_messages([user("Hi") | {"output": "x"}] * 100).warnings
    assert (len(warnings), warnings[-1].endswith("The same goes for 95 more.")) == (5, True)


@pytest.mark.parametrize("path", recorded("anthropic/*", "tau-airline/*", "swe-*/*", every=2))
def test_a_real_conversation_gets_no_warning(path):
    assert read_file(path).warnings == []
