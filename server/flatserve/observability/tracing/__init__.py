"""OpenTelemetry traces. Its packages are optional, and are imported only when traces are wanted."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from flatserve.observability import logs

if TYPE_CHECKING:
    from flatserve.observability.tracing.spans import Traces


@contextmanager
def from_environment() -> Iterator["Traces | None"]:
    endpoint = _otlp_setting("ENDPOINT")
    is_off = _setting("OTEL_SDK_DISABLED") == "true" or _setting("OTEL_TRACES_EXPORTER") == "none"
    traces = None
    if endpoint and not is_off:
        # A cluster may set these for every pod, so a fault in them does not stop the server.
        try:
            from flatserve.observability.tracing.exporting import exporting_to

            traces = exporting_to(endpoint, _otlp_setting("PROTOCOL"))
        except ImportError:
            logs.warning("cannot send traces", error="install flatserve's `tracing` extra")
        except (ValueError, OSError) as error:
            logs.warning("cannot send traces", error=str(error))
    try:
        yield traces
    finally:
        if traces is not None:
            traces.close()


def _otlp_setting(name: str) -> str:
    return _setting(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or _setting(f"OTEL_EXPORTER_OTLP_{name}")


def _setting(name: str) -> str:
    return os.environ.get(name, "").strip().lower()
