"""Logs as JSON lines on stderr. Fields passed as `extra=` become keys."""

import json
import logging
from datetime import UTC, datetime

from trimtab.errors import InvalidInput

LEVELS = ("debug", "info", "warning", "error")

# What every record has; the rest came from `extra=`. uvicorn adds a coloured twin of its messages.
_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        for key, value in vars(record).items():
            if key not in _STANDARD:
                line.setdefault(key, value)
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        # ASCII only, so that nobody's text can start a line or steer a terminal.
        return json.dumps(line, default=str, separators=(",", ":"))


def _is_no_closed_connection(record: logging.LogRecord) -> bool:
    """uvloop calls it fatal when TLS writes to a connection that was just cut. The request is retried as usual.

    https://github.com/MagicStack/uvloop/issues/506
    """
    is_tls = str(record.msg).startswith("Fatal error on SSL protocol")
    return not (is_tls and record.exc_info and "the handler is closed" in str(record.exc_info[1]))


def configure(level: str = "info") -> None:
    if level.lower() not in LEVELS:
        raise InvalidInput(f"--log-level: {level!r} is not a level. Use one of {', '.join(LEVELS)}.")
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter())
    logging.getLogger("asyncio").addFilter(_is_no_closed_connection)
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
