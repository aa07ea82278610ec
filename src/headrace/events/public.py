"""Events as the HTTP API shows them."""

from datetime import UTC, datetime
from typing import Any

import orjson

from headrace.events import Custom, Event


def iso_time(time: int) -> str:
    return datetime.fromtimestamp(time / 1000, UTC).isoformat(timespec="milliseconds")


def as_json(event: Event) -> dict[str, Any]:
    """For orjson to write."""
    payload = event.payload
    return {
        "type": event.type,
        **vars(event),
        "time": iso_time(event.time),
        "payload": orjson.Fragment(payload.body)
        if isinstance(payload, Custom)
        else payload.model_dump(mode="json"),
    }
