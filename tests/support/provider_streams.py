"""What the loopback provider can answer, and how each API writes it.

Each stream function returns the events of the content, and apart from them those that end it.
"""

import asyncio
import base64
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

INPUT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS = 1000, 400, 50


@dataclass
class Fault:
    """An error response. `kind` ("quota", "overflow", "key") picks the provider's own wording."""

    status: int
    message: str = "Something went wrong"
    kind: str | None = None
    headers: dict = field(default_factory=dict)


@dataclass
class Say:
    """A streamed reply. `calls` are (tool, arguments) pairs; text arguments go out as they are."""

    text: str = ""
    calls: Sequence = ()
    thinking: str = ""
    ids: Sequence = ()
    """The calls' ids, if they are not to be unique."""
    stop: str = "stop"
    """One of "stop", "length" and "refused"; or a reason of one API's own, such as "pause_turn"."""
    then: str | Fault = "finish"
    """After the content: "finish"; "cut" (the body ends early), "drop" (the connection does),
    "stall", or a Fault to send inside the stream."""
    hold: asyncio.Event | None = None
    """Awaited between the content and `then`."""
    choices: Sequence = ()
    """For the chat API: further chunks' choices, sent as they are."""
    search: str = ""
    """For the responses and Anthropic APIs: a web search that the provider ran before the text."""

    def call_ids(self, number):
        return list(self.ids) or [f"call_{number}_{n}" for n in range(len(self.calls))]

    def written_calls(self, number):
        for call_id, (tool, args) in zip(self.call_ids(number), self.calls, strict=True):
            yield call_id, tool, args if isinstance(args, str) else json.dumps(args)

    def signature(self, number):
        return base64.urlsafe_b64encode(f"signature {number:05}".encode()).decode()


def _words(text):
    return re.findall(r"\S+\s*|\s+", text)


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def frame(api, event):
    name = f"event: {event['type']}\n" if api in ("responses", "anthropic") else ""
    return f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()


def chat(say, model, number):
    head = {"id": f"chat_{number}", "object": "chat.completion.chunk", "created": 1, "model": model}

    def chunk(finish=None, **delta):
        return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    events = [chunk(role="assistant")]
    events += [chunk(reasoning_content=word) for word in _words(say.thinking)]
    events += [chunk(content=word) for word in _words(say.text)]
    for index, (call_id, tool, args) in enumerate(say.written_calls(number)):
        start = {"index": index, "id": call_id, "type": "function", "function": {"name": tool}}
        events.append(chunk(tool_calls=[start]))
        for half in _halves(args):
            events.append(chunk(tool_calls=[{"index": index, "function": {"arguments": half}}]))
    events += [{**head, "choices": [{"index": 0, **choice}]} for choice in say.choices]
    reasons = {"stop": "tool_calls" if say.calls else "stop", "refused": "content_filter"}
    usage = {
        "prompt_tokens": INPUT_TOKENS,
        "prompt_tokens_details": {"cached_tokens": CACHED_TOKENS},
        "completion_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    last = {**head, "choices": [], "usage": usage}
    return events, [chunk(reasons.get(say.stop, say.stop)), last, "[DONE]"]


def responses(say, model, number):
    head = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": model}
    events, output = [], []

    def emit(kind, **fields):
        events.append({"type": f"response.{kind}", "sequence_number": len(events), **fields})

    def item(empty, whole, kind, deltas, **where):
        index = len(output)
        emit("output_item.added", output_index=index, item=empty)
        for delta in deltas:
            emit(f"{kind}.delta", output_index=index, item_id=empty["id"], delta=delta, **where)
        output.append({**empty, **whole})
        emit("output_item.done", output_index=index, item=output[-1])

    emit("created", response={**head, "status": "in_progress", "output": []})
    if say.thinking:
        summary = [{"type": "summary_text", "text": say.thinking}]
        item(
            {"type": "reasoning", "id": f"rs_{number}", "summary": []},
            {"summary": summary, "encrypted_content": say.signature(number)},
            "reasoning_summary_text",
            _words(say.thinking),
            summary_index=0,
        )
    if say.search:
        search = {"type": "web_search_call", "id": f"ws_{number}", "status": "in_progress"}
        action = {"type": "search", "query": say.search}
        item(search, {"status": "completed", "action": action}, "", [])
    if say.text:
        content = [{"type": "output_text", "text": say.text, "annotations": []}]
        item(
            {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": []},
            {"content": content, "status": "completed"},
            "output_text",
            _words(say.text),
            content_index=0,
            logprobs=[],
        )
    for call_id, tool, args in say.written_calls(number):
        call = {"type": "function_call", "id": f"fc_{number}_{len(output)}", "call_id": call_id}
        empty = {**call, "name": tool, "arguments": ""}
        item(empty, {"arguments": args}, "function_call_arguments", _halves(args))
    usage = {
        "input_tokens": INPUT_TOKENS,
        "input_tokens_details": {"cached_tokens": CACHED_TOKENS},
        "output_tokens": OUTPUT_TOKENS,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    reason = {"length": "max_output_tokens", "refused": "content_filter"}.get(say.stop)
    status = "incomplete" if reason else "completed"
    end = {"status": status, "incomplete_details": reason and {"reason": reason}}
    emit(status, response={**head, **end, "output": output, "usage": usage})
    return events[:-1], events[-1:]


def anthropic(say, model, number):
    usage = {
        "input_tokens": INPUT_TOKENS - CACHED_TOKENS,
        "cache_read_input_tokens": CACHED_TOKENS,
        "output_tokens": 1,
    }
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": model}
    events = [{"type": "message_start", "message": {**message, "content": [], "usage": usage}}]
    blocks = []
    if say.thinking:
        deltas = [{"type": "thinking_delta", "thinking": word} for word in _words(say.thinking)]
        deltas.append({"type": "signature_delta", "signature": say.signature(number)})
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
    if say.search:
        use = {"type": "server_tool_use", "id": f"srvtoolu_{number}", "name": "web_search"}
        query = {"type": "input_json_delta", "partial_json": json.dumps({"query": say.search})}
        page = {"type": "web_search_result", "title": "A page", "url": "https://example.com/page"}
        found = {"tool_use_id": use["id"], "content": [{**page, "encrypted_content": "c2VhbGVk"}]}
        blocks.append(({**use, "input": {}}, [query]))
        blocks.append(({"type": "web_search_tool_result", **found}, []))
    if say.text:
        deltas = [{"type": "text_delta", "text": word} for word in _words(say.text)]
        blocks.append(({"type": "text", "text": ""}, deltas))
    for call_id, tool, args in say.written_calls(number):
        deltas = [{"type": "input_json_delta", "partial_json": half} for half in _halves(args)]
        blocks.append(({"type": "tool_use", "id": call_id, "name": tool, "input": {}}, deltas))
    for index, (block, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    stop = "tool_use" if say.calls else "end_turn"
    reason = {"stop": stop, "length": "max_tokens", "refused": "refusal"}.get(say.stop, say.stop)
    end = {"delta": {"stop_reason": reason}, "usage": {"output_tokens": OUTPUT_TOKENS}}
    return events, [{"type": "message_delta", **end}, {"type": "message_stop"}]


def gemini(say, model, number):
    def chunk(parts, **candidate):
        candidate["content"] = {"role": "model", "parts": parts}
        return {"candidates": [candidate], "modelVersion": model, "responseId": f"gen_{number}"}

    parts = [{"text": word} for word in _words(say.text)]
    calls = [
        {"functionCall": {"id": call_id, "name": tool, "args": json.loads(args)}}
        for call_id, tool, args in say.written_calls(number)
    ]
    if say.thinking and (calls or parts):
        (calls or parts)[0]["thoughtSignature"] = say.signature(number)
    thoughts = [{"text": word, "thought": True} for word in _words(say.thinking)]
    reason = {"stop": "STOP", "length": "MAX_TOKENS", "refused": "SAFETY"}.get(say.stop, say.stop)
    usage = {
        "promptTokenCount": INPUT_TOKENS,
        "cachedContentTokenCount": CACHED_TOKENS,
        "candidatesTokenCount": OUTPUT_TOKENS,
    }
    end = {**chunk([{"text": ""}], finishReason=reason), "usageMetadata": usage}
    return [chunk([part]) for part in thoughts + parts + calls], [end]


STREAMS = {"chat": chat, "responses": responses, "anthropic": anthropic, "gemini": gemini}


def error_body(api, fault, in_stream=False):
    """The status and the body with which `api` reports `fault`."""
    status, message = fault.status, fault.message
    if api == "anthropic":
        status, message = {
            "quota": (400, "Your credit balance is too low to access the Anthropic API."),
            "overflow": (400, "prompt is too long: 250000 tokens > 200000 maximum"),
        }.get(fault.kind, (status, message))
        kinds = {
            400: "invalid_request",
            401: "authentication",
            429: "rate_limit",
            529: "overloaded",
        }
        error = {"type": f"{kinds.get(status, 'api')}_error", "message": message}
        return status, {"type": "error", "error": error}
    if api == "gemini":
        daily = {"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]}
        status, message, details = {
            "quota": (429, "You exceeded your current quota.", [daily]),
            "overflow": (400, "The input token count exceeds the number of tokens allowed.", []),
            "key": (400, "API key not valid.", [{"reason": "API_KEY_INVALID"}]),
        }.get(fault.kind, (status, message, []))
        word = {400: "INVALID_ARGUMENT", 429: "RESOURCE_EXHAUSTED"}.get(status, "UNAVAILABLE")
        error = {"code": status, "message": message, "status": word, "details": details}
        return status, {"error": error}
    code, message = {
        "quota": ("insufficient_quota", "You exceeded your current quota."),
        "overflow": ("context_length_exceeded", "Your input is too long for this model."),
        "key": ("invalid_api_key", message),
    }.get(fault.kind, ({429: "rate_limit_exceeded", 500: "server_error"}.get(status), message))
    if in_stream and api == "responses":
        return status, {"type": "error", "code": code, "message": message, "sequence_number": 99}
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return status, {"error": {"message": message, "type": kind, "code": code}}
