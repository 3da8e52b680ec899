"""Logs as JSON lines on standard error. JSON's escaping keeps a caller's text on its own line."""

import json
import logging
import os
import queue
import threading
from collections.abc import Generator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

_MAX_WAITING_LINES = 4096
_STDERR = 2


class _JsonFormatter(logging.Formatter):
    """Adds the map given as `extra={"fields": ...}` to the line."""

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": time, "level": record.levelname.lower(), "message": record.getMessage()}
        line |= getattr(record, "fields", {})
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


class _BackgroundHandler(logging.Handler):
    """Drops lines rather than let a log that nobody reads stop the event loop."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: queue.Queue[str | None] = queue.Queue(_MAX_WAITING_LINES)

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(queue.Full):
            self.lines.put_nowait(self.format(record))

    def write_lines(self) -> None:
        while (line := self.lines.get()) is not None:
            with suppress(OSError):
                os.write(_STDERR, f"{line}\n".encode())


def configure(level: str) -> None:
    _use(logging.StreamHandler())
    logging.getLogger("ndops").setLevel(level.upper())
    logging.captureWarnings(True)


def announce(message: str) -> None:
    """Written at every log level."""
    logging.getLogger().handle(logging.LogRecord("ndops", logging.INFO, "", 0, message, (), None))


@contextmanager
def written_in_background() -> Generator[None]:
    handler = _BackgroundHandler()
    _use(handler)
    writer = threading.Thread(target=handler.write_lines, name="ndops-log", daemon=True)
    writer.start()
    try:
        yield
    finally:
        with suppress(queue.Full):
            handler.lines.put(None, timeout=1)
        writer.join(timeout=1)


def _use(handler: logging.Handler) -> None:
    handler.setFormatter(_JsonFormatter())
    logging.getLogger().handlers = [handler]
