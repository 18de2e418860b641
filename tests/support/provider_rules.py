"""The histories that each provider refuses with 400.

`thoughts` maps each signature that the server gave out to its thinking and its reply's call ids.
"""

import json
import re
from itertools import pairwise

_NAME = re.compile(r"[A-Za-z0-9_-]+")


class Refused(Exception):
    def __init__(self, reason, status=400):
        super().__init__(reason)
        self.status = status


def need(condition, reason, status=400):
    if not condition:
        raise Refused(reason, status)


def _check_openai_call(call_id, name, arguments, longest_id):
    need(0 < len(call_id) <= longest_id, f"call id {call_id!r} has a bad length")
    need(_NAME.fullmatch(name), f"tool name {name!r} does not match the pattern")
    try:  # OpenAI lets these pass; compatible servers do not
        value = json.loads(arguments, parse_constant=lambda word: need(False, f"{word} in JSON"))
    except ValueError:
        value = None
    need(isinstance(value, dict), f"arguments {arguments!r} are not a JSON object")


def chat(body, thoughts):
    waiting = []
    need(body["messages"], "no messages")
    for message in body["messages"]:
        if message["role"] == "tool":
            need(message["tool_call_id"] in waiting, "a tool message answers no call")
            waiting.remove(message["tool_call_id"])
            continue
        need(not waiting, f"calls {waiting} have no tool message")
        need(message.get("content") or message.get("tool_calls"), "a message is empty")
        for call in message.get("tool_calls", ()):
            function = call["function"]
            _check_openai_call(call["id"], function["name"], function["arguments"], 40)
            need(call["id"] not in waiting, "a call id repeats in one message")
            waiting.append(call["id"])
    need(not waiting, f"calls {waiting} have no tool message")


def responses(body, thoughts):
    waiting, signatures = [], set()
    need(body["input"], "no input")
    for item, following in zip(body["input"], [*body["input"][1:], {"role": "user"}], strict=True):
        kind = item.get("type", "message")
        if kind == "reasoning":
            signature = item.get("encrypted_content")
            need(signature in thoughts, "encrypted reasoning could not be verified")
            need(following.get("role") != "user", "reasoning lacks its following item")
            signatures.add(signature)
        elif kind == "function_call":
            _check_openai_call(item["call_id"], item["name"], item["arguments"], 64)
            need(item["call_id"] not in waiting, "a call id repeats")
            _check_thought_came_back(item["call_id"], signatures, thoughts)
            waiting.append(item["call_id"])
        elif kind == "function_call_output":
            need(item["call_id"] in waiting, "an output answers no call")
            waiting.remove(item["call_id"])
        elif kind == "web_search_call":
            need(item["id"].startswith("ws_"), "a search is not one of this provider's")
        else:
            need(item["content"], "a message is empty")
            need(item["role"] != "user" or not waiting, f"calls {waiting} have no output")
    need(not waiting, f"calls {waiting} have no output")


def anthropic(body, thoughts):
    waiting, used = [], set()
    need(body["messages"], "no messages")
    for message in body["messages"]:
        blocks, signatures = message["content"], set()
        blocks = [{"type": "text", "text": blocks}] if isinstance(blocks, str) else blocks
        need(blocks, "a message is empty")
        first = [block.get("tool_use_id") for block in blocks[: len(waiting)]]
        need(set(first) == set(waiting), f"tool_use ids {waiting} lack results straight after")
        blocks, waiting = blocks[len(waiting) :], []
        for block in blocks:
            need(block["type"] != "tool_result", "a tool_result answers no tool_use")
            if block["type"] == "text":
                need(block["text"].strip(), "a text block is blank")
            elif block["type"] == "thinking":
                thinking, _ = thoughts.get(block["signature"], (None, None))
                need(block["thinking"] == thinking, "a thinking block was altered")
                signatures.add(block["signature"])
            elif block["type"] == "tool_use":
                need(_NAME.fullmatch(block["id"]), f"id {block['id']!r} does not match the pattern")
                need(block["id"] not in used, "tool_use ids must be unique")
                need(isinstance(block["input"], dict), "a tool's input is not an object")
                _check_thought_came_back(block["id"], signatures, thoughts)
                used.add(block["id"])
                waiting.append(block["id"])
    need(not waiting, f"tool_use ids {waiting} lack results straight after")


def gemini(body, thoughts):
    waiting = []
    need(body["contents"], "no contents")
    for content in body["contents"]:
        parts = content.get("parts")
        need(parts and parts != [{"text": ""}], "a content is empty")
        answers = [part["functionResponse"]["name"] for part in parts if "functionResponse" in part]
        need(answers == waiting, f"responses {answers} do not match calls {waiting}")
        calls = [part["functionCall"] for part in parts if "functionCall" in part]
        signatures = {part.get("thoughtSignature") for part in parts}
        for call in calls:
            _check_thought_came_back(call.get("id"), signatures, thoughts)
        waiting = [call["name"] for call in calls]
    need(not waiting, f"calls {waiting} have no response")


def _check_thought_came_back(call_id, signatures, thoughts):
    for signature, (_, call_ids) in thoughts.items():
        need(call_id not in call_ids or signature in signatures, "a call lost its thinking")


RULES = {"chat": chat, "responses": responses, "anthropic": anthropic, "gemini": gemini}


# What only some servers refuse. Give these to `Provider(rules=)`.


def alternating(status=400):
    """The chat templates of Gemma and Mistral, which pass over calls and their results."""

    def rule(body):
        messages = [each for each in body["messages"] if each["role"] != "system"]
        for before, after in pairwise(each["role"] for each in messages):
            need((before, after) != ("tool", "user"), "Unexpected role 'user' after role 'tool'")
        spoken = [m["role"] for m in messages if m["role"] != "tool" and not m.get("tool_calls")]
        in_turn = all(role == ("user", "assistant")[n % 2] for n, role in enumerate(spoken))
        need(in_turn, "Conversation roles must alternate user/assistant/user/assistant/...", status)
        need(messages[-1]["role"] != "assistant", "Expected last role User or Tool")

    return rule


def at_most(count, text, reason="The request is not valid.", status=400):
    """Limits how often `text` is in a request: a media type, a file's data or a word."""
    return lambda body: need(json.dumps(body).count(text) <= count, reason, status)


def filtering(word, status=400):
    return at_most(0, word, "The prompt was flagged by our content management policy.", status)


def no_longer_than(tokens, reason):
    return lambda body: need(len(json.dumps(body)) // 4 <= tokens, reason)
