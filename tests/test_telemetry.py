"""Real OTLP from real worker processes, received on loopback."""

import json
import logging
import os
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from signal import SIGTERM
from types import SimpleNamespace

import pytest
from opentelemetry import trace
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic import SecretStr

from tests.support.processes import Ledger, WorkerProcess
from tests.support.waiting import eventually, finished, next_ask
from turnkeep import Agent, App, Guard, InvalidInput, Retry, Settings, ToolError, flow, tool
from turnkeep.telemetry import exporting, instruments, steps
from turnkeep.telemetry.turns import called_from
from turnkeep.testing import ScriptedModel, call
from turnkeep.workers import Tuning

TRACE, CALLER = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


class Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.bodies.append(body)
        if self.path == "/v1/traces":
            for each in ExportTraceServiceRequest.FromString(body).resource_spans:
                self.server.spans += [span for scope in each.scope_spans for span in scope.spans]
        else:
            for each in ExportMetricsServiceRequest.FromString(body).resource_metrics:
                self.server.metrics += [m for scope in each.scope_metrics for m in scope.metrics]
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def collector():
    with ThreadingHTTPServer(("127.0.0.1", 0), Collector) as server:
        server.bodies, server.spans, server.metrics = [], [], []
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


def build(ledger):
    os.environ.update(json.loads((ledger.folder / "env.json").read_text()))

    @tool(approval=True)
    def pay(to: str) -> str:
        with trace.get_tracer("shop").start_as_current_span("bank call"):
            return "private result"

    payer = Agent(
        "payer",
        model=ScriptedModel(call("pay", to="private name"), "Paid.", name="small"),
        tools=[pay],
    )
    script = ScriptedModel(call("delegate_to_payer", task="Pay"), "Done.", name="large")
    return App(Agent("boss", model=script, subagents=[payer]))


def tree(spans, parent):
    below = sorted(
        (s for s in spans if s.parent_span_id == parent), key=lambda s: s.start_time_unix_nano
    )
    return [(s.name, children) if (children := tree(spans, s.span_id)) else s.name for s in below]


@pytest.mark.parametrize("opted_in", [False, True])
async def test_a_turn_that_crosses_two_workers_is_one_tree_with_no_span_twice(
    tk, collector, tmp_path, opted_in
):
    variables = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}",
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": str(opted_in),
    }
    (tmp_path / "env.json").write_text(json.dumps(variables))
    ledger = Ledger(tmp_path)

    async def on_a_new_worker(work):
        worker = WorkerProcess(build, ledger, Settings.from_env(), Tuning(sweep_every=0.05))
        try:
            await eventually(lambda: worker.passed("serving"))
            done = await work
            worker.signal(SIGTERM)
            await eventually(lambda: worker.exit_code is not None)
        finally:
            worker.kill()
        return done

    # One run has a caller, and the other starts its own trace.
    with called_from(None if opted_in else f"00-{TRACE}-{CALLER}-01"):
        turn = await tk.session("s").send("private request")
    ask = await on_a_new_worker(next_ask(turn))

    async def approve():
        await tk.inbox.approve(ask.id, by="ana")
        await finished(turn)

    await on_a_new_worker(approve())
    spans = collector.spans
    payer = ["chat small", "wait approval", ("execute_tool pay", ["bank call"]), "chat small"]
    assert tree(spans, b"" if opted_in else bytes.fromhex(CALLER)) == [
        ("invoke_agent boss", ["chat large", ("invoke_agent payer", payer), "chat large"])
    ]
    (trace_id,) = {span.trace_id.hex() for span in spans}
    assert (len(spans), trace_id == TRACE) == (9, not opted_in)
    for secret in b"private request", b"private name", b"private result":
        assert any(secret in body for body in collector.bodies) == opted_in

    def total(name):
        metric = [m for m in collector.metrics if m.name == name][-1]
        points = metric.sum.data_points or metric.histogram.data_points
        return sum(getattr(point, "count", None) or point.as_int for point in points)

    assert (total("turnkeep.turns"), total("turnkeep.ask.wait.duration")) == (2, 1)
    names = {"turnkeep.steps", "turnkeep.asks.open", "gen_ai.client.token.usage"}
    assert names <= {metric.name for metric in collector.metrics}


async def test_logs_carry_the_session_and_the_turn(tk, serve, caplog):
    @tool
    def pay() -> None:
        logging.getLogger("shop").warning("paying")
        raise RuntimeError("100% no")

    await serve(Agent("a", model=ScriptedModel(call("pay"), "Done."), tools=[pay]))
    turn = await tk.session("s").send("Pay")
    await finished(turn)
    (own,) = [record for record in caplog.records if record.name == "shop"]
    assert (own.getMessage(), own.turnkeep_session, own.turnkeep_turn) == ("paying", "s", turn.id)
    assert f"100% no (session 's', turn '{turn.id}')" in caplog.text


def test_a_missing_exporter_names_its_package_unless_the_sdk_is_off(monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "zipkin")
    with pytest.raises(InvalidInput, match="pip install opentelemetry-exporter-zipkin"):
        exporting.configure()
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    exporting.configure()


@pytest.fixture
def kept(monkeypatch):
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    # A provider that was installed for the process could not be taken out again.
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    monkeypatch.setattr(steps, "_tracer", provider.get_tracer("test"))
    return exporter


async def test_captured_content_has_nothing_that_a_guard_kept_out(tk, serve, kept, monkeypatch):
    class Private(Guard):
        def message(self, ctx, text):
            return text.replace("private", "public")

        def result(self, ctx, tool, text):
            return "a replaced result"

        def answer(self, ctx, output):
            if "private" in output:
                raise Retry("No.")

    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    model, look = (
        ScriptedModel(call("look"), "private", "Done."),
        tool(lambda: "private", name="look"),
    )
    await serve(Agent("a", model=model, tools=[look], guards=[Private()]))
    await finished(await tk.session("s").send("A private word"))
    captured = "".join(span.to_json() for span in kept.get_finished_spans())
    assert "A public word" in captured
    assert "a replaced result" in captured
    assert "private" not in captured


async def test_failures_reach_the_users_own_provider_without_their_text(tk, serve, kept):
    @tool
    def pay() -> None:
        raise RuntimeError("private")

    model = ScriptedModel(call("pay"), RuntimeError("private"), name="m")
    await serve(Agent("a", model=model, tools=[pay]))
    state = await finished(await tk.session("s").send("Pay"), "failed")
    await eventually(lambda: kept.get_finished_spans()[-1].name == "invoke_agent a")
    first, *failed = spans = kept.get_finished_spans()
    assert first.status.is_ok
    assert {s.name for s in failed} == {"execute_tool pay", "chat m", "invoke_agent a"}
    assert all(s.attributes.get("error.type") and not s.status.is_ok for s in failed)
    assert "private" not in "".join(span.to_json() for span in spans)
    tokens = [span.attributes["gen_ai.usage.input_tokens"] for span in (first, spans[-1])]
    assert tokens == [state.usage.input_tokens] * 2 != [0, 0]


async def test_a_flows_trace_has_its_waits_and_its_agents_but_no_model_and_no_secret(
    tk, serve, kept, monkeypatch
):
    @tool
    def confirm(code: SecretStr) -> None:
        raise ToolError(f"{code.get_secret_value()} is wrong.")

    writer = Agent("writer", model=ScriptedModel("A draft.", name="m"))

    @flow(uses=[writer, confirm])
    async def publish(ctx):
        await ctx.run(writer, "Write")
        with suppress(ToolError):
            await ctx.call(confirm, code=await ctx.ask("The code?", secret=True))
        await ctx.sleep(0.05)
        await ctx.event("private name")
        with suppress(TimeoutError):
            await ctx.event("late", timeout=0.01)

    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    counted = []
    monkeypatch.setattr(instruments, "steps", SimpleNamespace(add=lambda _, by: counted.append(by)))
    await serve(publish)
    await tk.session("s").notify("private name", "private data")
    turn = await tk.session("s").send(args={})
    await tk.inbox.answer((await next_ask(turn)).id, "private code", by="ana")
    await finished(turn)
    await eventually(lambda: kept.get_finished_spans()[-1].name == "invoke_agent publish")
    spans = kept.get_finished_spans()
    names = {span.context.span_id: span.name for span in spans}
    assert [(s.name, names[s.parent.span_id]) for s in spans[:-1]] == [
        ("chat m", "invoke_agent writer"),
        ("invoke_agent writer", "invoke_agent publish"),
        ("wait question", "invoke_agent publish"),
        ("execute_tool confirm", "invoke_agent publish"),
        ("wait sleep", "invoke_agent publish"),
        ("wait event", "invoke_agent publish"),
        ("wait event", "invoke_agent publish"),
    ]
    waits = spans[4:7]
    assert [span.attributes["turnkeep.status"] for span in waits] == ["ok", "ok", "error"]
    (slept,) = [step for step in await turn.steps() if step.tool == "sleep_for"]
    length = (slept.ended_at - slept.started_at).total_seconds()
    assert 0 < (waits[0].end_time - waits[0].start_time) / 1e9 == pytest.approx(length, abs=1e-4)
    assert "private" not in "".join(span.to_json() for span in spans)
    kinds = {(by["gen_ai.agent.name"], by["turnkeep.kind"]) for by in counted}
    assert kinds == {("publish", "flow"), ("publish", "tool"), ("writer", "model")}
