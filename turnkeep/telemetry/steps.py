"""The spans of model requests and tools' runs. Content goes in only if the user opts in."""

import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Any

from opentelemetry import trace

from turnkeep.core.messages import Message, ModelReply, Prompt, ToolResult
from turnkeep.core.text import clip
from turnkeep.core.wire import JsonObject, canonical
from turnkeep.telemetry import instruments as names
from turnkeep.telemetry.turns import usage_attributes

_CONTENT_CHARS = 16_000
_CONTENT_MESSAGES = 50
_tracer = trace.get_tracer(names.SCOPE)


def _captures_content(span: trace.Span) -> bool:
    setting = os.environ.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "")
    return span.is_recording() and setting.lower() in ("true", "span_only", "span_and_event")


@contextmanager
def _span(name: str, kind: trace.SpanKind, attributes: dict[str, Any]) -> Iterator[trace.Span]:
    # An error's text can quote content, so only its type is recorded.
    with _tracer.start_as_current_span(
        name,
        kind=kind,
        attributes=attributes,
        record_exception=False,
        set_status_on_exception=False,
    ) as span:
        try:
            yield span
        except BaseException as error:
            _fail(span, type(error).__name__)
            raise


def _fail(span: trace.Span, kind: str) -> None:
    span.set_attribute(names.ERROR, kind)
    span.set_status(trace.StatusCode.ERROR)


async def model_request(
    provider: str,
    model: str,
    prompt: Prompt,
    on_text: Callable[[str], None],
    request: Callable[[Prompt, Callable[[str], None]], Awaitable[ModelReply]],
) -> ModelReply:
    provider = names.PROVIDER_NAMES.get(provider, provider)
    labels = {names.OPERATION: "chat", names.PROVIDER: provider, names.REQUEST_MODEL: model}
    started, is_first = perf_counter(), True

    def on_chunk(text: str) -> None:
        nonlocal is_first
        if is_first:
            is_first = False
            names.first_chunk.record(perf_counter() - started, labels)
        on_text(text)

    with _span(f"chat {model}", trace.SpanKind.CLIENT, labels) as span:
        try:
            reply = await request(prompt, on_chunk)
        except Exception as error:
            failed = {**labels, names.ERROR: type(error).__name__}
            names.request_duration.record(perf_counter() - started, failed)
            raise
        names.request_duration.record(perf_counter() - started, labels)
        span.set_attribute(names.FINISH_REASONS, [reply.finish])
        span.set_attribute(names.RESPONSE_MODEL, reply.provider.get("model_name") or model)
        if usage := reply.usage:
            span.set_attributes(usage_attributes(usage))
            names.tokens.record(usage.input_tokens, {**labels, names.TOKEN_TYPE: "input"})
            names.tokens.record(usage.output_tokens, {**labels, names.TOKEN_TYPE: "output"})
        if _captures_content(span) and prompt.trace_input and not prompt.guard:
            sent = [_genai_message(message) for message in prompt.messages[-_CONTENT_MESSAGES:]]
            span.set_attribute(names.INPUT_MESSAGES, canonical(sent))
        if _captures_content(span) and prompt.trace_output:
            schemas = {tool.name: tool.schema for tool in prompt.tools}
            answer = {
                **_genai_message(reply.with_secrets_masked(schemas)),
                "finish_reason": reply.finish,
            }
            span.set_attribute(names.OUTPUT_MESSAGES, canonical([answer]))
        return reply


async def tool_run(
    tool: str,
    agent: str,
    session: str,
    key: str,
    args: JsonObject,
    run: Callable[[], Awaitable[ToolResult]],
) -> ToolResult:
    labels = {names.OPERATION: "execute_tool", names.TOOL: tool, names.TOOL_TYPE: "function"}
    labels |= {names.CALL_ID: key, names.AGENT: agent, names.CONVERSATION: session}
    with _span(f"execute_tool {tool}", trace.SpanKind.INTERNAL, labels) as span:
        result = await run()
        if result.status != "ok":
            _fail(span, result.status)
        if _captures_content(span):
            span.set_attribute(names.CALL_ARGUMENTS, clip(canonical(args), _CONTENT_CHARS))
            span.set_attribute(names.CALL_RESULT, clip(result.shown, _CONTENT_CHARS))
        return result


def _genai_message(message: Message) -> JsonObject:
    if isinstance(message, ToolResult):
        part = {"type": "tool_call_response", "id": message.call_id}
        return {
            "role": "tool",
            "parts": [{**part, "response": clip(message.shown, _CONTENT_CHARS)}],
        }
    parts = (
        [{"type": "text", "content": clip(message.text, _CONTENT_CHARS)}] if message.text else []
    )
    if not isinstance(message, ModelReply):
        return {"role": "user", "parts": parts}
    parts += [
        {"type": "tool_call", "id": c.id, "name": c.tool, "arguments": clip(c.args, _CONTENT_CHARS)}
        for c in message.shown_calls
    ]
    return {"role": "assistant", "parts": parts}
