"""The trace that is active in this thread or task.

Only `Trace.active` sets it. Ops and tensors lie below the trace, so each reads it through a
protocol of the few methods that it needs.
"""

from contextvars import ContextVar
from typing import Any

ACTIVE_TRACE: ContextVar[Any] = ContextVar("trace")
