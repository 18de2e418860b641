from tests.transcripts.recordings import user


async def test_an_import_takes_a_state_and_a_format_and_answers_with_the_warnings(ana):
    reply = {"type": "ai", "content": "Hello", "toolInvocations": [{"toolName": "f"}]}
    body = {"session": "s", "messages": {"messages": [user("Hi"), reply]}}
    refused = await ana.post("/messages", json=body | {"format": "claude-code"})
    assert (refused.is_client_error, "'langchain'" in refused.text) == (True, True)
    loaded = (await ana.post("/messages", json=body | {"format": "langchain"})).json()
    assert (loaded["format"], loaded["messages"]) == ("langchain", 2)
    assert "Message 2 has 'toolInvocations'" in loaded["warnings"][0]
