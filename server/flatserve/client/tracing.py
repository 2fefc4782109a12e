"""Passes on the application's OpenTelemetry context, in the W3C's headers."""

import sys


def trace_headers() -> tuple[tuple[str, str], ...]:
    """An application that has not imported OpenTelemetry has no span, so we never import it."""
    trace = sys.modules.get("opentelemetry.trace")
    if trace is None or not hasattr(trace, "get_current_span"):  # it may be half imported
        return ()
    span = trace.get_current_span().get_span_context()
    if not span.is_valid:
        return ()
    parent = "traceparent", f"00-{span.trace_id:032x}-{span.span_id:016x}-{span.trace_flags:02x}"
    return (parent, ("tracestate", span.trace_state.to_header())) if span.trace_state else (parent,)
