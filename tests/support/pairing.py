"""The rule that every provider enforces: each call is answered at once, in order, and only once."""


def assert_paired(messages):
    """Fail unless a provider would accept the calls and results in these pydantic-ai messages."""
    seen, waiting = set(), []
    for index, message in enumerate(messages):
        assert message.parts, f"message {index} is empty"
        if message.kind == "response":
            assert not waiting, f"message {index} follows unanswered calls {waiting}"
            waiting = [(part.tool_call_id, part.tool_name) for part in message.tool_calls]
            for call_id, _ in waiting:
                assert call_id not in seen, f"call id {call_id!r} repeats in message {index}"
                seen.add(call_id)
            continue
        for part in message.parts:
            if part.part_kind == "tool-return":
                answered = (part.tool_call_id, part.tool_name)
                assert waiting[:1] == [answered], f"result {answered} is not for {waiting[:1]}"
                waiting.pop(0)
            else:
                assert not waiting, f"message {index} has text before the results of {waiting}"
    assert not waiting, f"the history ends with unanswered calls {waiting}"
