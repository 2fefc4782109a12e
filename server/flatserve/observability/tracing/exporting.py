"""Sets up OpenTelemetry's SDK, which reads the rest of its standard variables itself."""

import uuid
from importlib.metadata import version

from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter

from flatgraph.errors import quoted
from flatserve.observability.tracing.spans import Traces

_USUAL_GRPC_PORT = ":4317"


def exporting_to(endpoint: str, protocol: str) -> Traces:
    if not protocol:
        protocol = "grpc" if endpoint.rstrip("/").endswith(_USUAL_GRPC_PORT) else "http/protobuf"
    exporter = _exporter(protocol)
    ours = {
        "service.name": "flatserve",
        "service.version": version("flatserve"),
        "service.instance.id": str(uuid.uuid4()),
    }
    resource = Resource.create(ours).merge(OTELResourceDetector().detect())
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(exporter))
    return Traces(provider)


def _exporter(protocol: str) -> SpanExporter:
    if protocol == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc

        return over_grpc.OTLPSpanExporter()
    if protocol == "http/protobuf":
        from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http

        return over_http.OTLPSpanExporter()
    raise ValueError(f"the OTLP protocol is grpc or http/protobuf, not {quoted(protocol)}")
