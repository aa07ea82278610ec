"""Everything that happens in Headrace is one of these events. Importing this package registers them all."""

from headrace.events import access, context, delivery, inputs, plumbing, steps
from headrace.events.envelope import PAYLOADS, Custom, Event, Payload

__all__ = [
    "PAYLOADS",
    "Custom",
    "Event",
    "Payload",
    "access",
    "context",
    "delivery",
    "inputs",
    "plumbing",
    "steps",
]
