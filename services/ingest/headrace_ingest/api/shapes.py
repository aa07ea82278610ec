"""What the API answers, for OpenAPI. The owners' JSON is passed on without going through these."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field


class Problem(BaseModel):
    detail: str


class Accepted(BaseModel):
    path: str
    idempotency_key: str = Field(description="Send the input again with this key, and it still counts once.")


class StoredEvent(BaseModel):
    type: str
    path: str
    incarnation: int
    offset: int
    time: datetime
    idempotency_key: str | None
    cause: int | None
    provenance: str
    origin: str | None = Field(description="Set on a copy: the session where it first happened.")
    transfer: str | None
    payload: Any


class Reply(BaseModel):
    text: str
    type: str = Field(description="Of the event that answered, such as turn.completed or turn.failed.")
    offset: int


class EventPage(BaseModel):
    events: list[StoredEvent]
    has_more: bool


class SessionSummary(BaseModel):
    path: str
    offset: int
    time: datetime
    status: Literal["idle", "working", "waiting"]


class SessionPage(BaseModel):
    sessions: list[SessionSummary]
    has_more: bool


class PendingPage(BaseModel):
    next: str | None = Field(description="Pass it as `after` for the next page, which may be empty.")


class Schedule(BaseModel):
    path: str
    id: str
    task: str
    due_at: datetime
    cron: str
    timezone: str


class SchedulePage(PendingPage):
    schedules: list[Schedule]


class Approval(BaseModel):
    path: str
    approval_id: str
    name: str
    arguments: str
    expires_at: datetime


class ApprovalPage(PendingPage):
    approvals: list[Approval]
