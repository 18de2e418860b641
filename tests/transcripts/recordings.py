"""Small OpenAI-format conversations, and the recorded ones beside the repository."""

from pathlib import Path

import pytest

SHARED = Path(__file__).parents[2].parent / "shared" / "transcripts"


def recorded(*patterns, every=1):
    """Test parameters for the matching recordings, or one skip where there are none.

    All but one in `every` are marked `thorough`.
    """
    paths = sorted(path for pattern in patterns for path in SHARED.glob(pattern))
    absent = pytest.mark.skip(reason="the public recordings are not beside this checkout")
    return [
        pytest.param(p, id=p.stem, marks=[pytest.mark.thorough] * bool(n % every))
        for n, p in enumerate(paths)
    ] or [pytest.param(None, marks=absent)]


def user(text):
    return {"role": "user", "content": text}


def says(text, *calls):
    """An assistant message. Each call is (id, tool, arguments)."""
    tool_calls = [
        {"id": call_id, "type": "function", "function": {"name": tool, "arguments": args}}
        for call_id, tool, args in calls
    ]
    return {"role": "assistant", "content": text} | ({"tool_calls": tool_calls} if calls else {})


def result(call_id, text):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def as_exported(raw):
    """What an export of a public recording must be, worked out without turnkeep's reader."""
    expected = []
    for message in raw:
        content = message["content"]
        text = content[0]["text"] if isinstance(content, list) else content
        if message["role"] == "user":
            expected.append(user(text))
        elif message["role"] == "tool":
            expected.append(
                result(message.get("tool_call_id") or message["tool_call_ids"][0], text)
            )
        elif message["role"] == "assistant":
            calls = [
                (call["id"], call["function"]["name"], call["function"]["arguments"])
                for call in message.get("tool_calls") or []
            ]
            expected.append(says(text or None, *calls))
    return expected
