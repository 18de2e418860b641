"""The formats that are only read.

langchain-core 1.9, langgraph 1.3 and openai-agents 0.30 wrote the files in `samples`.
"""

import json
from collections import namedtuple
from pathlib import Path

import pytest
from pydantic import BaseModel
from pydantic_ai.messages import ModelMessagesTypeAdapter

from tests.cli.driving import Command
from tests.support.provider import APIS, Provider
from tests.support.waiting import finished
from tests.transcripts.claude_lines import session
from tests.transcripts.recordings import result, says, user
from turnkeep import Agent
from turnkeep.core.errors import InvalidInput
from turnkeep.testing.replay import replay
from turnkeep.transcripts import NAMES, READABLE, read_messages, write

SAMPLES = Path(__file__).parent / "samples"


def sample(name):
    return json.loads((SAMPLES / f"{name}.json").read_bytes())


def compacted():
    lines = session()
    lines.compact("One order is lost.")
    lines.user("Why?")
    return list(lines)


def chat_of(data):
    read = read_messages(data)
    return write(read.messages, "openai"), read.warnings


EACH = {
    "langchain": sample("langchain-to-dict"),
    "openai-responses": sample("agents-sdk"),
    "claude-code": compacted(),
}


class Dumped(BaseModel, extra="allow"):
    """Like LangChain's messages, a pydantic model."""


def snapshot_of_objects():
    messages = [Dumped(**each) for each in sample("langchain-model-dump")]
    return namedtuple("StateSnapshot", "values next")({"messages": messages}, ())


@pytest.mark.parametrize(
    "data",
    [
        *(sample(f"langchain-{name}") for name in ("to-dict", "dumpd", "model-dump")),
        sample("langgraph-snapshot"),
        {"messages": sample("langchain-dumpd"), "remaining_steps": 3},
        {
            "channel_values": {"messages": sample("langchain-dumpd")},
            "channel_versions": {"messages": "0003"},
        },
        snapshot_of_objects(),
    ],
)
def test_langchains_messages_read_the_same_however_they_were_dumped(data):
    read = read_messages(data)
    assert (read.format, read.instructions, read.warnings) == ("langchain", "Be brief.", [])
    assert write(read.messages, "openai")[1:] == [
        says("Looking.", ("a", "find", '{"n": 1}'), ("b", "find", '{"n": ')),
        result("a", "shipped"),
        result("b", "bad arguments"),
        says("It has shipped."),
    ]
    asked, reply, _, failed, _ = read.messages
    assert (asked.text, asked.attachments[0].kind) == ("Où est ma commande? 📦", "image")
    assert (reply.parts[0]["signature"], failed.status) == ("sig", "error")


def test_a_langchain_call_is_read_once_wherever_it_is_spelt():
    raw = says(None, ("a", "f", "{}"), ("b", "g", "{}"))["tool_calls"]
    older = {"function_call": {"name": "h", "arguments": "{}"}}
    chat, warnings = chat_of(
        [
            {"type": "chat", "role": "user", "content": "go"},
            {
                "type": "AIMessageChunk",
                "content": [{"type": "function_call", "id": "fc", "call_id": "a", "name": "f"}],
                "tool_calls": [{"id": "a", "name": "f", "args": {}}],
                "additional_kwargs": {"tool_calls": raw},
            },
            {"type": "tool", "tool_call_id": "a", "content": [{"hits": 0}]},
            result("b", "2"),
            {"type": "ai", "content": "", "additional_kwargs": older},
            {"type": "function", "name": "h", "content": "3"},
        ]
    )
    assert warnings == []
    assert chat == [
        user("go"),
        says(None, ("a", "f", "{}"), ("b", "g", "{}")),
        result("a", '[{"hits": 0}]'),
        result("b", "2"),
        says(None, ("call_1", "h", "{}")),
        result("call_1", "3"),
    ]


def test_the_agents_sdks_items_join_into_replies():
    search = '{"action": {"type": "search", "query": "post strike"}}'
    assert chat_of(sample("agents-sdk")) == (
        [
            user("Où est ma commande? 📦"),
            says(None, ("h", "transfer_to_orders", "{}")),
            result("h", '{"assistant": "orders"}'),
            says("Looking.", ("a", "find", '{"n": 1}'), ("b", "find", '{"n": 2}')),
            result("a", "shipped"),
            result("b", "lost"),
            says(None, ("ws_1", "web_search", search)),
            result("ws_1", '{"status": "completed"}'),
            says("One is lost."),
        ],
        [],
    )
    assert read_messages(sample("agents-sdk")).messages[3].parts[0]["content"] == "Two orders."


def test_other_tools_of_the_responses_api_keep_their_results():
    read = read_messages(
        [
            user([{"type": "input_image", "image_url": "data:image/png;base64,iVBORw0KGgo="}]),
            {"type": "mcp_list_tools", "id": "l", "tools": [{"name": "ask"}]},
            {"type": "mcp_call", "id": "m", "name": "ask", "arguments": "{}", "error": "down"},
            {"type": "custom_tool_call", "call_id": "c", "name": "sql", "input": "SELECT 1"},
            {"type": "custom_tool_call_output", "call_id": "c", "output": "1"},
            {"type": "local_shell_call", "id": "x", "call_id": "s", "action": {"command": ["ls"]}},
            {"type": "local_shell_call_output", "id": "s", "output": "a.txt"},
            {"type": "image_generation_call", "id": "i", "result": "iVBORw0KGgo="},
            {"type": "item_reference", "id": "msg_0"},
        ]
    )
    assert read.messages[0].attachments[0].kind == "image"
    assert [(m.tool, m.text, m.status) for m in read.messages if m.kind == "tool"] == [
        ("ask", "down", "error"),
        ("sql", "1", "ok"),
        ("local_shell", "a.txt", "ok"),
        ("image_generation", "[image left out]", "ok"),
    ]
    assert [warning[:9] for warning in read.warnings] == ["Message 8", "Message 9"]


def test_a_responses_request_is_followed_by_its_output():
    request = {"model": "m", "instructions": "Be brief.", "input": "Hi"}
    response = {"object": "response", "output": sample("agents-sdk")[-1:]}
    assert chat_of([request, response]) == ([user("Hi"), says("One is lost.")], [])
    assert read_messages({"request": request, "response": response}).instructions == "Be brief."


@pytest.mark.parametrize(
    ("data", "named"),
    [
        ({"contents": [{"parts": [{"text": "Hi"}]}]}, "Gemini"),
        ({"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]}, "Gemini"),
        ([{"role": "model", "parts": ["Hi"]}], "Gemini"),
        ({"conversations": [{"from": "human", "value": "Hi"}]}, "ShareGPT"),
        ([{"id": 1, "conversations": [{"from": "gpt", "value": "Hi"}]}] * 2, "ShareGPT"),
        ([{"role": "user", "parts": [{"type": "text", "text": "Hi"}]}], "AI SDK"),
    ],
)
def test_a_known_format_with_no_reader_is_refused_by_name(data, named):
    with pytest.raises(InvalidInput, match=f"{named}.* not supported.*{', '.join(READABLE)}"):
        read_messages(data)


@pytest.mark.parametrize("name", EACH)
def test_a_format_may_be_named_for_an_import_only(name):
    assert read_messages(EACH[name], name) == read_messages(EACH[name])
    with pytest.raises(InvalidInput, match=f"in the format '{name}', not 'pydantic-ai'"):
        read_messages(EACH[name], "pydantic-ai")
    with pytest.raises(InvalidInput, match=f"no format 'yaml'.*{name}"):
        read_messages(EACH[name], "yaml")
    with pytest.raises(InvalidInput, match="only for imports"):
        write([], name)
    assert name not in NAMES


@pytest.mark.parametrize(
    ("name", "api"),
    [
        pytest.param(name, api, marks=[pytest.mark.thorough] * (api != "anthropic"))
        for name in EACH
        for api in APIS
    ],
)
async def test_an_imported_session_goes_on_and_exports_in_every_format(tk, serve, name, api):
    # The loopback server knows only its own signatures.
    data = json.dumps(EACH[name]).replace('"sig"', '""').encode()
    imported = tk.session("s")
    assert (await imported.load(data, format=name)).format == name
    async with Provider("Done.") as provider:
        await serve(Agent("a", model=provider.model(api)))
        state = await finished(await imported.send("Go on"))
    assert (state.output, provider.refusals) == ("Done.", [])
    kinds = [message.kind for message in await imported.messages()]
    for each in NAMES:
        back = read_messages(await imported.export(each))
        assert (back.format, back.warnings) == (each, [])
        assert [message.kind for message in back.messages] == kinds
    ModelMessagesTypeAdapter.validate_python(await imported.export("pydantic-ai"))


@pytest.mark.thorough
@pytest.mark.parametrize(("name", "calls"), [("langchain", 2), ("openai-responses", 4)])
async def test_a_recording_replays(tk, name, calls):
    done = await replay(tk, read_messages(EACH[name]))
    assert (done.completed, done.calls) == (True, calls)
    # The engine answers LangChain's invalid call itself.
    assert len(done.warnings) == (name == "langchain")


@pytest.mark.parametrize("command", ["import", "replay"])
async def test_the_commands_take_a_format_and_print_the_warnings(env, tmp_path, command):
    lines = [*map(json.dumps, compacted()), '{"type": "assis']
    (path := tmp_path / "session.jsonl").write_text("\n".join(lines))
    done = await Command(command, str(path), "--session", "s", "--format", "claude-code")
    assert (done.status, done.err.count("Warning")) == (0, 1)
    assert "Warning: The last line is cut off" in done.err
