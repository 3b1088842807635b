"""Logs on standard error: readable on a terminal, and one JSON object per line elsewhere."""

import json
import logging
import sys
from typing import Any

import msgspec
import structlog


def configure(level: str) -> None:
    renderers: list[Any]
    if sys.stderr.isatty():
        # Rich's tracebacks would show local variables, and so tokens.
        renderers = [structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)]
    else:
        renderers = [structlog.processors.format_exc_info, _as_json]
    structlog.configure(
        processors=[structlog.processors.add_log_level, structlog.processors.TimeStamper("iso"), *renderers],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(level=logging.WARNING, handlers=[_Forward()], force=True)
    logging.captureWarnings(True)


def _as_json(_logger: object, _method: str, fields: dict[str, Any]) -> str:
    try:
        return msgspec.json.encode(fields, enc_hook=str).decode()
    except UnicodeEncodeError:  # a file's name that is not UTF-8 holds lone surrogates
        return json.dumps(fields, default=str)


class _Forward(logging.Handler):
    """Puts what libraries log into the same stream and format."""

    def emit(self, record: logging.LogRecord) -> None:
        # Only the exception's type: an HTTP error's text can hold the request's headers.
        cause = {"exception": type(record.exc_info[1]).__name__} if record.exc_info else {}
        structlog.get_logger().warning("library_message", library=record.name, message=record.getMessage(), **cause)
