"""Work for later. A schedule belongs to the session that it wakes."""

from headrace.events.envelope import Payload
from headrace.events.inputs import Input


class ScheduleCreated(Input):
    """Start a turn at `due_at` and, with a `cron` line, again and again. Replaces one with the same id."""

    TYPE = "schedule.created"
    id: str
    task: str
    due_at: int
    cron: str = ""
    timezone: str = "UTC"


class ScheduleCancelled(Input):
    """A schedule will not fire again."""

    TYPE = "schedule.cancelled"
    id: str


class ScheduleFired(Payload):
    """A schedule came due, and starts a turn. One run stands for all that downtime missed."""

    TYPE = "schedule.fired"
    id: str
    due_at: int
    next_at: int | None = None
