"""Logging, with secrets removed and the libraries' chatter turned down."""

import logging
import time

from headrace.redaction import redact

REPEAT_PAUSE_SECONDS = 10

_HARMLESS = (
    "Sending username and password in the clear",  # said of every SASL/PLAIN connection
    "Group Coordinator Request failed",  # the first join on a new broker
    "Heartbeat failed for group",  # how a member learns of a rebalance
    "Marking the coordinator dead",
)


class _Redacting(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))


class _Quiet(logging.Filter):
    """While a broker is down, Kafka clients repeat the same lines many times a second."""

    def __init__(self) -> None:
        super().__init__()
        self._said_at: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if not record.name.startswith(("aiokafka", "faust", "mode")):
            return True
        place, now = (record.pathname, record.lineno), time.monotonic()
        if any(text in str(record.msg) for text in _HARMLESS) or now < self._said_at.get(place, 0):
            return False
        self._said_at[place] = now + REPEAT_PAUSE_SECONDS
        return True


def start_logging(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Redacting("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    if level != "DEBUG":
        handler.addFilter(_Quiet())
    logging.basicConfig(level="ERROR" if level == "ERROR" else "WARNING", handlers=[handler])
    for package in ("headrace", "headrace_acks", "headrace_agent", "headrace_ingest", "headrace_reply"):
        logging.getLogger(package).setLevel(level)
    if level != "DEBUG":  # Faust's services log their every move under the module that subclasses them
        logging.getLogger("headrace_agent.driver").setLevel("ERROR")
