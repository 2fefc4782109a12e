"""What a collector gets from a real exporter."""

import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import grpc
import numpy as np
import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as otlp
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as otlp_grpc

import flatgraph
from flatgraph.formats.samediff.messages import read_reply, write_request
from tests.support import models
from tests.support.open_inference import ask, body_of
from tests.support.processes import started
from tests.support.queueing import Rig
from tests.support.watching import wait_until

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
SAMPLED, UNSAMPLED = (f"00-{TRACE}-{PARENT}-{flags}" for flags in ("01", "00"))
SERVER_KIND, ERROR = 2, 2


class Collector:
    def __init__(self):
        self.spans, self.resources = [], []

    def Export(self, request, context):  # noqa: N802
        for group in request.resource_spans:
            self.resources.append(facts(group.resource))
            self.spans += [span for scope in group.scope_spans for span in scope.spans]
        return otlp.ExportTraceServiceResponse()

    def calls(self, method, count):
        """Each call's span and its children by name, in order of arrival."""

        def found():
            return [span for span in self.spans if span.name == method]

        wait_until(lambda: len(found()) >= count)
        return [
            (span, {s.name: s for s in self.spans if s.parent_span_id == span.span_id})
            for span in sorted(found(), key=lambda span: span.start_time_unix_nano)
        ]


def facts(holder):
    def plain(value):
        inner = getattr(value, value.WhichOneof("value"))
        return [plain(x) for x in inner.values] if value.HasField("array_value") else inner

    return {pair.key: plain(pair.value) for pair in holder.attributes}


@pytest.fixture
def collector(monkeypatch):
    collector = Collector()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            if self.path == "/v1/traces":
                collector.Export(otlp.ExportTraceServiceRequest.FromString(body), None)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{http.server_port}")
        monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "10")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield collector
        http.shutdown()


def infer(address, graph="g", traceparent=SAMPLED, times=0):
    """Unary, or so many `times` on one stream."""
    request = write_request(graph, {"in": models.X}, (), False)
    metadata = ("traceparent", traceparent), ("tracestate", "vendor=7"), ("other-bin", b"\xff")
    with grpc.insecure_channel(address) as channel:
        if times:
            call = channel.stream_stream("/graph.GraphInferenceServer/StreamInference")
            return list(call(iter([request] * times), 60, metadata))
        call = channel.unary_unary("/graph.GraphInferenceServer/InferenceRequest")
        return read_reply(call(request, 60, metadata)).result


def test_an_inference_continues_its_callers_trace(collector, start):
    server, client = start()
    client.register(models.trained(), "g")
    result = infer(server.address)
    ((call, parts),) = collector.calls("InferenceRequest", 1)
    assert (call.trace_id.hex(), call.parent_span_id.hex()) == (TRACE, PARENT)
    assert (call.kind, call.trace_state, call.status.code) == (SERVER_KIND, "vendor=7", 0)
    assert facts(call) == {
        "flatserve.graph": "g",
        "flatserve.version": "1",
        "flatserve.status": "OK",
    }
    queue, plan, compute = (parts[name] for name in ("queue", "plan", "compute"))
    times = [
        t for s in (queue, plan, compute) for t in (s.start_time_unix_nano, s.end_time_unix_nano)
    ]
    times = [call.start_time_unix_nano, *times, call.end_time_unix_nano]
    assert times == sorted(times)
    slowest = max(result.timings, key=lambda timing: timing.nanoseconds)
    assert facts(compute)["flatserve.slowest_nodes_ns"][0] == slowest.nanoseconds
    assert slowest.name in facts(compute)["flatserve.slowest_nodes"]
    assert collector.resources[0]["service.name"] == "flatserve"


def test_an_inference_over_http_continues_its_callers_trace(collector, start):
    server, client = start()
    client.register(models.trained(), "g")
    for graph, traceparent in (("g", UNSAMPLED), ("g", SAMPLED), ("secret", SAMPLED)):
        path, headers = f"/v2/models/{graph}/infer", {"TraceParent": traceparent}
        ask(server, path, body_of({"in": models.X}), headers)
    (call, parts), (unknown, none) = collector.calls("ModelInfer", 2)
    assert (call.trace_id.hex(), call.parent_span_id.hex()) == (TRACE, PARENT)
    assert (facts(call)["flatserve.graph"], sorted(parts)) == ("g", ["compute", "plan", "queue"])
    assert (facts(unknown), none) == ({"flatserve.status": "NOT_FOUND"}, {})


def test_only_the_first_of_a_kind_spends_time_on_its_plan(collector, start):
    _, client = start()
    client.register(models.trained(), "g")
    for count in (9, 5):
        client.infer("g", {"in": np.repeat(models.X, count, 0)}, ["logits"])
    new, cached = (parts["plan"] for _, parts in collector.calls("InferenceRequest", 2))
    assert [facts(span)["flatserve.plan_was_cached"] for span in (new, cached)] == [False, True]
    assert new.end_time_unix_nano > new.start_time_unix_nano
    assert cached.end_time_unix_nano == cached.start_time_unix_nano


def test_the_callers_choice_of_sampling_holds_and_a_bad_header_starts_a_trace(collector, start):
    server, client = start()
    client.register(models.trained(), "g")
    infer(server.address, traceparent=UNSAMPLED)
    infer(server.address, traceparent="nonsense")
    ((call, _),) = collector.calls("InferenceRequest", 1)
    assert (call.trace_id.hex() != TRACE, call.parent_span_id) == (True, b"")


def test_each_request_of_a_stream_has_its_spans(collector, start):
    server, client = start()
    client.register(models.trained(), "g")
    infer(server.address, times=3)
    calls = collector.calls("StreamInference", 3)
    assert [(call.parent_span_id.hex(), len(parts)) for call, parts in calls] == [(PARENT, 3)] * 3


def test_members_of_a_batch_show_their_wait_and_the_shared_run(collector, start):
    rig = Rig(start, max_running=1)
    with rig.held() as first:
        waiting = [rig.send([index]) for index in range(3)]
    for call in (first, *waiting):
        call.result()
    (_, alone), *members = collector.calls("InferenceRequest", 4)
    for _, parts in members:
        assert facts(parts["compute"])["flatserve.batch_size"] == 3
        assert parts["queue"].end_time_unix_nano >= alone["compute"].end_time_unix_nano


def test_a_failure_has_its_status_and_none_of_the_callers_text(collector, start):
    rig = Rig(start)
    with pytest.raises(flatgraph.InvalidArgumentError):
        rig.client.infer("g", {"i": [987654]})
    with pytest.raises(grpc.RpcError):
        infer(rig.server.address, "secret")
    (failed, parts), (unknown, none) = collector.calls("InferenceRequest", 2)
    assert (failed.status.code, failed.status.message) == (ERROR, "INVALID_ARGUMENT")
    assert (sorted(parts), none) == (["compute", "queue"], {})
    assert facts(unknown) == {"flatserve.status": "NOT_FOUND"}


def test_workers_send_over_grpc_and_flush_when_they_stop(tmp_path):
    collector, receiver = Collector(), grpc.server(ThreadPoolExecutor(1))
    otlp_grpc.add_TraceServiceServicer_to_server(collector, receiver)
    port = receiver.add_insecure_port("127.0.0.1:0")
    receiver.start()
    (tmp_path / "g.fb").write_bytes(models.trained())
    variables = {
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"http://127.0.0.1:{port}",
        "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
        "OTEL_SERVICE_NAME": "mine",
        "OTEL_BSP_SCHEDULE_DELAY": "600000",
    }
    with started(tmp_path / "g.fb", "--workers", 2, **variables) as running:
        infer(running.address)
    receiver.stop(None)
    assert sorted(span.name for span in collector.spans) == [
        "InferenceRequest",
        "compute",
        "plan",
        "queue",
    ]
    assert collector.resources[0]["service.name"] == "mine"


def test_a_collector_that_never_answers_holds_up_nothing(tmp_path):
    (tmp_path / "g.fb").write_bytes(models.trained())
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        endpoint = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "OTEL_EXPORTER_OTLP_TIMEOUT": "600"}
        with started(tmp_path / "g.fb", no_proxy="127.0.0.1", **variables) as running:
            assert infer(running.address)
            running.process.terminate()
            assert running.process.wait(25) == 0


@pytest.mark.parametrize("variable", ["OTEL_SDK_DISABLED=True", "OTEL_TRACES_EXPORTER=none"])
def test_the_standard_switches_turn_it_off(collector, start, monkeypatch, variable):
    monkeypatch.setenv(*variable.split("="))
    assert start()[0].metrics.traces is None


def test_a_server_that_cannot_trace_says_why_and_serves(collector, start, monkeypatch, caplog):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")
    assert start()[1].list() == []
    monkeypatch.setitem(sys.modules, "flatserve.observability.tracing.exporting", None)
    assert start()[1].list() == []
    protocol, extra = (r.fields["error"] for r in caplog.records if "traces" in r.message)
    assert ('not "http/json"' in protocol, "`tracing` extra" in extra) == (True, True)
