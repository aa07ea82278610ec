"""Events as JSON that reads back exactly, with no schema or broker at hand."""

from typing import Any

import orjson
from pydantic import ValidationError

from headrace.errors import explain
from headrace.events import PAYLOADS, Event
from headrace.events.codec import FromNewerRelease, Undecodable


def to_portable(event: Event) -> dict[str, Any]:
    fields = {name: value for name, value in vars(event).items() if value is not None}
    return {"type": event.payload.TYPE, **fields, "payload": event.payload.model_dump(mode="json")}


def from_portable(fields: Any) -> Event:
    """The models' defaults stand in for fields that an older release lacked."""
    match fields:
        case {"type": str(name), "payload": payload, **envelope}:
            if name not in PAYLOADS:
                raise FromNewerRelease(f"{name[:100]!r} events are from a newer release of Headrace; upgrade")
            try:
                payload = PAYLOADS[name].model_validate_json(orjson.dumps(payload), extra="forbid")
                return Event.model_validate({**envelope, "payload": payload}, extra="forbid")
            except ValidationError as error:
                if all(fault["type"] == "extra_forbidden" for fault in error.errors()):
                    raise FromNewerRelease(
                        f"this {name} is from a newer release of Headrace; upgrade"
                    ) from None
                raise Undecodable(f"not a valid {name} ({explain(error)})") from None
    raise Undecodable("an event has no `type` or no `payload`")
