"""Waiting for a person: to allow a tool call, or to answer a question."""

from headrace.events.inputs import Input
from headrace.events.steps import Ending


class ApprovalRequested(Ending):
    """A tool call waits for permission. `cause` is the answer that made the call."""

    TYPE = "approval.requested"
    approval_id: str
    """Stands for this one call, with exactly these arguments."""
    index: int
    name: str
    arguments: str
    expires_at: int


class ApprovalDecided(Input):
    """Someone with the right allowed or refused a call."""

    TYPE = "approval.decided"
    approval_id: str
    approved: bool
    by: str = ""


class QuestionAsked(Ending):
    """The agent waits for the user's next message. `cause` is the answer that made the call."""

    TYPE = "question.asked"
    index: int
    expires_at: int
