"""A receiver built on the official OTLP protobufs sees what a request did."""

import gzip
import json
import threading

from harness.processes import run, serving
from harness.provider import Reply
from harness.strict import STRICT
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
QUESTION = {"messages": [{"role": "user", "content": "a private thought"}]}


def config(mock):
    return {
        "model": {"provider": "first", "default": "one"},
        "providers": {name: {"base_url": f"{mock.url}/{name}/v1"} for name in ("first", "second")},
        "fallback_providers": [{"provider": "second", "model": "two"}],
    }


def attributes(item):
    return {it.key: getattr(it.value, it.value.WhichOneof("value")) for it in item.attributes}


def test_the_spans_and_metrics_of_a_fallback(mock, tmp_path):
    mock.script(first=Reply.error(503, "down"), second=STRICT["openai-chat"](), otlp=Reply(b""))
    with serving(tmp_path, config(mock), OTEL_EXPORTER_OTLP_ENDPOINT=f"{mock.url}/otlp") as waypost:
        waypost.call("POST", "/v1/chat/completions", QUESTION, {"traceparent": f"00-{TRACE}-{PARENT}-01"})
    sent = {call.path: call.raw for call in mock.calls if call.provider == "otlp"}
    assert not any(b"private thought" in raw for raw in sent.values())
    assert not any("traceparent" in call.headers for call in mock.calls)

    [resource] = ExportTraceServiceRequest.FromString(sent["/otlp/v1/traces"]).resource_spans
    assert attributes(resource.resource)["service.name"] == "waypost"
    request, *attempts = sorted(resource.scope_spans[0].spans, key=lambda span: span.start_time_unix_nano)
    assert (request.name, request.kind, request.parent_span_id.hex()) == ("waypost chat", Span.SPAN_KIND_SERVER, PARENT)
    assert {(it.trace_id.hex(), it.parent_span_id, it.kind) for it in attempts} == {
        (TRACE, request.span_id, Span.SPAN_KIND_CLIENT)
    }
    assert [(it.name, it.status.code, attributes(it).get("error.type")) for it in attempts] == [
        ("chat one", Status.STATUS_CODE_ERROR, "server_error"),
        ("chat one", Status.STATUS_CODE_ERROR, "server_error"),
        ("chat two", Status.STATUS_CODE_UNSET, None),
    ]
    assert attempts[0].end_time_unix_nano < attempts[1].start_time_unix_nano < request.end_time_unix_nano
    assert attributes(attempts[2])["gen_ai.usage.input_tokens"] == 20

    [resource] = ExportMetricsServiceRequest.FromString(sent["/otlp/v1/metrics"]).resource_metrics
    metrics = {metric.name: metric for metric in resource.scope_metrics[0].metrics}
    [fallback] = metrics["waypost.fallbacks"].sum.data_points
    assert (fallback.as_int, attributes(fallback)["reason"]) == (1, "server_error")
    assert metrics["gen_ai.server.request.duration"].histogram.data_points[0].count == 1


def test_a_span_has_the_user_and_the_session_and_the_content_on_request(mock, tmp_path):
    mock.script(first=STRICT["openai-chat"](), otlp=Reply(b""))
    variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"{mock.url}/otlp"}
    variables["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "true"
    headers = {"x-waypost-user": "ana", "x-waypost-session": "s1", "x-waypost-tags": "prod"}
    with serving(tmp_path, config(mock), **variables) as waypost:
        answer = waypost.call("POST", "/v1/messages", QUESTION | {"max_tokens": 50}, headers)
    [raw] = [call.raw for call in mock.calls if call.path == "/otlp/v1/traces"]
    spans = ExportTraceServiceRequest.FromString(raw).resource_spans[0].scope_spans[0].spans
    [seen] = [attributes(span) for span in spans if span.kind == Span.SPAN_KIND_SERVER]
    assert (seen["user.id"], seen["session.id"], seen["waypost.tags"].values[0].string_value) == ("ana", "s1", "prod")
    parts = [{"type": "text", "content": "a private thought"}]
    assert json.loads(seen["gen_ai.input.messages"]) == [{"role": "user", "parts": parts}]
    [text] = [block["text"] for block in answer["content"] if block["type"] == "text"]
    assert json.loads(seen["gen_ai.output.messages"])[0]["parts"][0]["content"] == text


def test_gzip_is_used_where_it_is_asked_for(mock, tmp_path):
    mock.script(first=STRICT["openai-chat"](), otlp=Reply(b""))
    variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"{mock.url}/otlp", "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip"}
    with serving(tmp_path, config(mock), **variables) as waypost:
        waypost.call("POST", "/v1/chat/completions", QUESTION)
    sent = {call.path: gzip.decompress(call.raw) for call in mock.calls if call.provider == "otlp"}
    assert ExportTraceServiceRequest.FromString(sent["/otlp/v1/traces"]).resource_spans
    assert ExportMetricsServiceRequest.FromString(sent["/otlp/v1/metrics"]).resource_metrics


def test_a_collector_that_hangs_does_not_cost_the_ledger(mock, tmp_path):
    released = threading.Event()
    mock.script(first=STRICT["openai-chat"](), otlp=lambda call: released.wait(60) and Reply(b""))
    with serving(tmp_path, config(mock), OTEL_EXPORTER_OTLP_ENDPOINT=f"{mock.url}/otlp") as waypost:
        waypost.call("POST", "/v1/chat/completions", QUESTION)
    released.set()
    assert waypost.process.returncode == 0
    assert json.loads(run([waypost.process.args[0], "usage", "--json"], tmp_path, WAYPOST_HOME="."))["requests"] == 1
    lines = [json.loads(line) for line in waypost.log().splitlines() if line.startswith("{")]
    assert [line["attempts"] for line in lines if line.get("message") == "request"] == ["first:one ok"]
