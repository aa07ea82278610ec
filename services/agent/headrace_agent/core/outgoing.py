"""What leaves a session. It is a journal event first, and depends on that event alone."""

from headrace.events import Event, Payload
from headrace.events.approvals import ApprovalDecided, ApprovalRequested
from headrace.events.between import Addressed, TaskFinished
from headrace.events.delivery import Choice, OfferWithdrawn, ReplyRequested
from headrace.events.inputs import SessionErased
from headrace.events.memory import CheckInReported
from headrace.events.schedules import ScheduleCreated
from headrace.events.steps import Ending
from headrace.paths import child_name, child_path, parent_of
from headrace_agent.core.approvals import addressee


def outgoing(event: Event) -> list[Event]:
    """A reply, which keeps the session's path, or inputs for other sessions."""
    payload = event.payload
    if event.origin:
        return []
    if isinstance(payload, CheckInReported) and payload.to == event.path:
        return [event.model_copy(update={"payload": ReplyRequested(text=payload.text)})]
    if isinstance(payload, Addressed):
        return (
            [_input(event, payload.to, payload.to_incarnation, payload)] if payload.to != event.path else []
        )
    if isinstance(payload, SessionErased):
        return _after_erasure(event, payload)
    if parent := parent_of(event.path):
        # A child has no chat of its own, and its ending goes to the parent as a report.
        is_for_user = isinstance(payload, ScheduleCreated | ReplyRequested | ApprovalRequested)
        is_news = isinstance(payload, ApprovalDecided) and not _is_relayed(event)
        return [_input(event, *parent, _reply(payload) or payload)] if is_for_user or is_news else []
    if isinstance(payload, ApprovalDecided) and (child := addressee(payload.approval_id)):
        return [] if _is_relayed(event) else [_input(event, child_path(event.path, child), None, payload)]
    reply = _reply(payload)
    return [event.model_copy(update={"payload": reply})] if reply else []


def _after_erasure(event: Event, erasure: SessionErased) -> list[Event]:
    if erasure.had_task and (parent := parent_of(event.path)):
        report = TaskFinished(to=parent[0], child=event.path, text="It was erased.", succeeded=False)
        return [_input(event, *parent, report)]
    erased = (event.incarnation or 0) - 1
    names = (child_name(number, erased) for number in range(1, erasure.children + 1))
    return [_input(event, child_path(event.path, name), None, SessionErased()) for name in names]


def _reply(payload: Payload) -> ReplyRequested | None:
    match payload:
        case ReplyRequested() if payload.text or payload.files:
            return payload
        case ApprovalRequested(text=text, reply_to=reply_to, approval_id=approval_id, expires_at=until):
            choices = (
                Choice(label="Approve", command=f"/approve {approval_id}", expires_at=until),
                Choice(label="Deny", command=f"/deny {approval_id}", expires_at=until),
            )
            return ReplyRequested(text=text, reply_to=reply_to, choices=choices)
        case OfferWithdrawn(offer=offer):
            return ReplyRequested(withdraws=offer)
        case Ending(text=text, reply_to=reply_to) if text:
            return ReplyRequested(text=text, reply_to=reply_to)
    return None


def _is_relayed(event: Event) -> bool:
    return event.provenance.startswith("session:")


def _input(event: Event, path: str, incarnation: int | None, payload: Payload) -> Event:
    return Event(
        path=path,
        incarnation=incarnation,
        time=event.time,
        idempotency_key=f"{event.path}#{event.incarnation}#{event.offset}",
        provenance=f"session:{event.path}",
        payload=payload,
    )
