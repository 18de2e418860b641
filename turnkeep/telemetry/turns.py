"""The spans of a turn and its waits. Ids derive from the turn, so every worker knows the parent."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime
from typing import Any

from opentelemetry import context, trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from turnkeep.core.asks.models import Ask
from turnkeep.core.messages import Usage
from turnkeep.core.session.chain import Step
from turnkeep.core.turn.requests import Request
from turnkeep.core.turn.transaction import Journal
from turnkeep.core.wire import digest
from turnkeep.telemetry import instruments as names

_WAITS = {"sleep_for": "sleep", "wait_for_event": "event"}
"""The built-in tools through which a flow waits."""
_W3C = TraceContextTextMapPropagator()
_preset_ids: ContextVar[trace.SpanContext] = ContextVar("wanted")


def traceparent() -> str | None:
    """The current span as a W3C `traceparent`, to be the parent of a turn's span."""
    headers: dict[str, str] = {}
    _W3C.inject(headers)
    return headers.get("traceparent")


def _context_of(header: str | None) -> context.Context:
    return _W3C.extract({"traceparent": header or ""})


@contextmanager
def _attached(ambient: context.Context) -> Iterator[None]:
    token = context.attach(ambient)
    try:
        yield
    finally:
        context.detach(token)


@contextmanager
def called_from(header: str | None) -> Iterator[None]:
    """Go on with a remote caller's trace, unless a span is already open here."""
    is_open = trace.get_current_span().get_span_context().is_valid
    with _attached(context.get_current() if is_open else _context_of(header)):
        yield


def _sampler() -> Any:
    """The tracer provider's sampler, or None if no SDK is installed."""
    return getattr(trace.get_tracer_provider(), "sampler", None)


def _span_of(request: Request, turn: str, app: str) -> context.Context:
    """The context in which the span of `turn`, the request's turn or an ancestor, is current."""
    root = request.parents[0].turn if request.parents else turn
    outer = _context_of(request.traceparent)
    caller = trace.get_current_span(outer).get_span_context()
    trace_id = caller.trace_id or int(digest("trace", app, root), 16)
    sampled = _sampler().should_sample(outer, trace_id, "invoke_agent").decision.is_sampled()
    span_id = int(digest("span", turn)[:16], 16)
    own = trace.SpanContext(trace_id, span_id, False, trace.TraceFlags(int(sampled)))
    return trace.set_span_in_context(trace.NonRecordingSpan(own), outer)


@contextmanager
def within(app: str, journal: Journal) -> Iterator[None]:
    """Make the turn's span the parent of every span started in the block, the user's included."""
    if _sampler() is None:
        yield
        return
    with _attached(_span_of(journal.request, journal.record.state.id, app)):
        yield


def written(
    app: str, journal: Journal, steps: Sequence[Step], closed: Sequence[Ask], now: datetime
) -> None:
    """Emit the metrics and spans for the steps, asks and turn that a committed write ended."""
    state = journal.record.state
    for step in steps:
        kind = "flow" if step.is_flow else step.kind
        labels = {names.KIND: kind, names.STATUS: step.status, names.AGENT: step.agent or ""}
        names.steps.add(1, {names.APP: app, **labels})
        if journal.snapshot and journal.snapshot.is_flow and step.tool in _WAITS:
            # No event's name: like any argument, it may hold users' data.
            labels |= {names.APP: app, names.KIND: _WAITS[step.tool]}
            with within(app, journal):
                start, end = step.started_at or now, step.ended_at or now
                _emit(f"wait {_WAITS[step.tool]}", start, end, labels)
    for ask in closed:
        labels = {names.APP: app, names.KIND: ask.kind, names.TOOL: ask.tool or ""}
        names.wait_duration.record(max((now - ask.opened_at).total_seconds(), 0), labels)
        with within(app, journal):
            _emit(f"wait {ask.kind}", ask.opened_at, now, {**labels, names.ASK: ask.id})
    if state.ended:
        labels = {names.APP: app, names.STATUS: state.status, names.AGENT: state.agent or ""}
        names.turns.add(1, labels)
        names.turn_duration.record(max((now - state.created_at).total_seconds(), 0), labels)
        if _sampler():
            _emit_turn(app, journal, labels, now)


def usage_attributes(usage: Usage) -> dict[str, float]:
    return {
        names.INPUT_TOKENS: usage.input_tokens,
        names.OUTPUT_TOKENS: usage.output_tokens,
        names.CACHE_READ_TOKENS: usage.cache_read_tokens,
        names.CACHE_WRITE_TOKENS: usage.cache_write_tokens,
        names.COST: usage.cost,
    }


def _emit_turn(app: str, journal: Journal, labels: dict[str, str], now: datetime) -> None:
    request, state = journal.request, journal.record.state
    parent = _context_of(request.traceparent)
    if request.parents:
        parent = _span_of(request, request.parents[-1].turn, app)
    attributes: dict[str, Any] = {
        **labels,
        **usage_attributes(state.usage),
        names.OPERATION: "invoke_agent",
        names.CONVERSATION: state.session,
        names.TURN: state.id,
    }
    if state.status == "failed":
        attributes[names.ERROR] = state.error_code or "failed"
    tracer: Any = trace.get_tracer(f"{names.SCOPE}.turn")
    tracer.id_generator = _PresetIdGenerator
    token = _preset_ids.set(
        trace.get_current_span(_span_of(request, state.id, app)).get_span_context()
    )
    try:
        with _attached(parent):
            _emit(
                f"invoke_agent {state.agent or ''}".strip(),
                state.created_at,
                now,
                attributes,
                tracer,
            )
    finally:
        _preset_ids.reset(token)


class _PresetIdGenerator:
    """Gives a turn's span the ids that its children, long since exported, name as their parent."""

    @staticmethod
    def generate_span_id() -> int:
        return _preset_ids.get().span_id

    @staticmethod
    def generate_trace_id() -> int:
        return _preset_ids.get().trace_id

    @staticmethod
    def is_trace_id_random() -> bool:
        return False


def _emit(
    name: str,
    start: datetime,
    end: datetime,
    attributes: dict[str, Any],
    tracer: trace.Tracer | None = None,
) -> None:
    tracer = tracer or trace.get_tracer(names.SCOPE)
    span = tracer.start_span(name, attributes=attributes, start_time=int(start.timestamp() * 1e9))
    if names.ERROR in attributes:
        span.set_status(trace.StatusCode.ERROR)
    span.end(int(max(start, end).timestamp() * 1e9))
