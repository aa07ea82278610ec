"""Events as the HTTP API shows them."""

from datetime import UTC, datetime
from typing import Any

import orjson

from headrace.events import Custom, Event


def as_json(event: Event) -> dict[str, Any]:
    payload = event.payload
    return {
        "type": event.type,
        **vars(event),
        "time": datetime.fromtimestamp(event.time / 1000, UTC).isoformat(timespec="milliseconds"),
        "payload": orjson.loads(payload.body)
        if isinstance(payload, Custom)
        else payload.model_dump(mode="json"),
    }
