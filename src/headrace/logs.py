"""Logging, with secrets removed and the libraries' chatter turned down."""

import json
import logging
import time
from contextvars import ContextVar
from datetime import UTC, datetime
from logging.handlers import RotatingFileHandler

from headrace.errors import HeadraceError
from headrace.events import Event
from headrace.redaction import redact
from headrace.settings import Settings

MAX_FILE_BYTES = 10 * 2**20
OLDER_FILES_KEPT = 2
REPEAT_PAUSE_SECONDS = 10

_HARMLESS = (
    "Sending username and password in the clear",  # said of every SASL/PLAIN connection
    "Group Coordinator Request failed",  # the first join on a new broker
    "Heartbeat failed for group",  # how a member learns of a rebalance
    "Marking the coordinator dead",
)


Place = dict[str, str | int]
"""A session's `path` and an `offset` in it. Pass one as a log call's `extra`."""

_current_place: ContextVar[Place] = ContextVar("place")


def place(event: Event) -> Place:
    return {"path": event.path, "offset": event.offset}


class LoggingAbout:
    """Whatever is logged inside the block, by a tool or a library too, names this place."""

    def __init__(self, where: Place) -> None:
        self._where = where

    def __enter__(self) -> None:
        _current_place.set(self._where)

    def __exit__(self, *_: object) -> None:
        self._where.clear()  # tasks that began inside the block may outlive it


def _place_of(record: logging.LogRecord) -> Place:
    given = {name: getattr(record, name) for name in ("path", "offset") if hasattr(record, name)}
    return given or _current_place.get({})


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        where = "".join(f" {name}={value}" for name, value in _place_of(record).items())
        return f"{self.formatTime(record)} {record.levelname} {record.name}{where}: {record.message}"

    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            **_place_of(record),
            # Before escaping, which would disguise a secret.
            "message": redact(record.getMessage()),
        }
        if record.exc_info:
            fields["exception"] = redact(self.formatException(record.exc_info))
        return json.dumps(fields, default=str)


class _Quiet(logging.Filter):
    """While a broker is down, Kafka clients repeat the same lines many times a second."""

    def __init__(self) -> None:
        super().__init__()
        self._said_at: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if not record.name.startswith(("aiokafka", "faust", "mode", "opentelemetry")):
            return True
        place, now = (record.pathname, record.lineno), time.monotonic()
        if any(text in str(record.msg) for text in _HARMLESS) or now < self._said_at.get(place, 0):
            return False
        self._said_at[place] = now + REPEAT_PAUSE_SECONDS
        return True


def _handler(settings: Settings) -> logging.Handler:
    if not (file := settings.log_file):
        return logging.StreamHandler()
    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        return RotatingFileHandler(file, "a", MAX_FILE_BYTES, OLDER_FILES_KEPT, "utf-8", errors="replace")
    except OSError as error:
        raise HeadraceError(f"HEADRACE_LOG_FILE: can't write {file}: {error.strerror}") from None


def start_logging(settings: Settings) -> None:
    level, handler = settings.log_level, _handler(settings)
    handler.setFormatter(_Json() if settings.log_format == "json" else _Text())
    if level != "DEBUG":
        handler.addFilter(_Quiet())
    logging.basicConfig(level="ERROR" if level == "ERROR" else "WARNING", handlers=[handler])
    for suffix in ("", "_acks", "_agent", "_ingest", "_rag", "_reply"):
        logging.getLogger(f"headrace{suffix}").setLevel(level)
    if level != "DEBUG":  # Faust's services log their every move under the module that subclasses them
        logging.getLogger("headrace_agent.driver").setLevel("ERROR")
