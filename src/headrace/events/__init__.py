"""Everything that happens in Headrace is one of these events. Importing this package registers them all."""

from headrace.events import (  # noqa: F401
    access,
    approvals,
    between,
    context,
    copies,
    delivery,
    deployed,
    guards,
    inputs,
    late_context,
    memory,
    plumbing,
    schedules,
    steps,
)
from headrace.events.envelope import PAYLOADS, Custom, Event, Payload

__all__ = ["PAYLOADS", "Custom", "Event", "Payload"]
