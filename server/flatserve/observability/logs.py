"""The log: one JSON object a line, one line an event."""

import json
import logging
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

_logger = logging.getLogger("flatserve")
_BURST, _LINES_A_SECOND = 20, 1
_WRITE_TIMEOUT_SECONDS = 1


def info(event: str, **fields: object) -> None:
    _logger.info(event, extra={"fields": fields})


def warning(event: str, **fields: object) -> None:
    _logger.warning(event, extra={"fields": fields})


def bug(event: str, **fields: object) -> None:
    """Call it while handling the exception."""
    _logger.exception(event, extra={"fields": fields})


class RateLimited:
    """An event that callers can cause. A line says how many were left out since the last one.

    A thread of its own writes each line, so that a log which nobody reads cannot stop a loop.
    """

    def __init__(self, event: str) -> None:
        self._event, self._lock = event, threading.Lock()
        self._allowance, self._time, self._left_out = float(_BURST), time.monotonic(), 0
        self._writing = threading.Lock()

    def warning(self, **fields: object) -> None:
        with self._lock:
            before, self._time = self._time, time.monotonic()
            self._allowance = min(self._allowance + (self._time - before) * _LINES_A_SECOND, _BURST)
            if self._allowance < 1 or not self._writing.acquire(blocking=False):
                self._left_out += 1
                return
            self._allowance -= 1
            left_out, self._left_out = self._left_out, 0
        fields |= {"left_out": left_out} if left_out else {}
        writer = threading.Thread(target=self._write, args=(fields,), daemon=True)
        try:
            writer.start()
            writer.join(_WRITE_TIMEOUT_SECONDS)  # which keeps the lines in order
        except RuntimeError:  # out of threads
            self._writing.release()

    def _write(self, fields: dict[str, object]) -> None:
        warning(self._event, **fields)
        self._writing.release()


def relay(line: str, **fields: object) -> None:
    """A line of another process's log. What is not an event, such as a crash, is made into one."""
    try:
        event = json.loads(line)
        level = logging.getLevelNamesMapping()[event["level"].upper()]
    except (ValueError, LookupError, TypeError, AttributeError):
        event, level = {"text": line.rstrip()}, logging.WARNING
    _logger.log(level, "a worker printed", extra={"fields": {**event, **fields}})


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat("T", "milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "event": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's own message is left out: it may quote a tensor or a token.
            frames = traceback.extract_tb(error.__traceback__)
            line["exception"] = type(error).__name__
            line["traceback"] = [f"{f.filename}:{f.lineno} in {f.name}" for f in frames]
        return json.dumps(line, default=str)


@contextmanager
def sent_to_stderr(level: str) -> Iterator[None]:
    """For the whole process: libraries, warnings and threads that die too."""

    def thread_died(death: threading.ExceptHookArgs) -> None:
        _logger.error("a thread failed", exc_info=death.exc_value)

    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(JsonLines())
    handler.setLevel(level.upper())
    _logger.setLevel(level.upper())
    logging.getLogger().addHandler(handler)
    logging.captureWarnings(True)
    earlier_hook, threading.excepthook = threading.excepthook, thread_died
    try:
        yield
    finally:
        threading.excepthook = earlier_hook
        logging.captureWarnings(False)
        logging.getLogger().removeHandler(handler)
