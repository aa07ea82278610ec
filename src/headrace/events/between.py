"""What one session says to another."""

from typing import Literal

from headrace.events.inputs import Input
from headrace.events.steps import Usage


class Addressed(Input):
    """Journalled by its sender, relayed, and journalled again by the session `to`."""

    to: str
    to_incarnation: int | None = None


class TaskDelegated(Addressed):
    """A parent gives a child session a task."""

    TYPE = "task.delegated"
    text: str
    index: int
    """Of the `delegate_task` call."""
    background: bool = False
    context: str = ""
    """The parent's conversation, for a child that was forked from it."""
    model: str = ""
    forked_from: str = ""
    """If the parent is a fork: the path that the child would have had under the original."""
    scope: str
    caller: str = ""
    deadline: int
    max_tokens: int
    max_cost_usd: float


class TaskFinished(Addressed):
    """A child's turn has ended."""

    TYPE = "task.finished"
    child: str
    text: str
    succeeded: bool
    usage: Usage = Usage()


class TaskStopped(Addressed):
    """A parent no longer waits for a child."""

    TYPE = "task.stopped"
    reason: Literal["stopped", "timeout"]


class SpendingRecorded(Addressed):
    """Counts against the daily budget of a user or group."""

    TYPE = "spending.recorded"
    tokens: int
    cost_usd: float
    spoke_at: int = 0
    """When a person wrote to the sender, if one has since its last report. The heartbeat follows this."""
    is_channel: bool = False
    """They wrote through a chat app."""
