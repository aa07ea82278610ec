"""What readers outside a session may know of its state."""

from typing import Any

from headrace.events.public import iso_time
from headrace_agent.core.approvals import undecided
from headrace_agent.core.state import Session


def schedules_of(session: Session) -> list[dict[str, Any]]:
    return [
        {"path": session.path, **schedule.model_dump(), "due_at": iso_time(schedule.due_at)}
        for schedule in sorted(session.schedules.values(), key=lambda schedule: schedule.due_at)
    ]


def approvals_of(session: Session) -> list[dict[str, Any]]:
    return [
        {
            "path": session.path,
            "approval_id": approval_id,
            "name": call.request.name,
            "arguments": call.request.arguments,
            "expires_at": iso_time(call.approval.expires_at),
        }
        for approval_id, call in undecided(session).items()
        if call.approval
    ]
