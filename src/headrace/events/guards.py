"""Limits that stopped something."""

from headrace.events.envelope import Payload
from headrace.events.steps import Ending


class BudgetExceeded(Payload):
    """The user's or group's daily budget is spent, so the model was not called."""

    TYPE = "budget.exceeded"
    tokens: int
    cost_usd: float


class SessionPaused(Ending):
    """The session's events were feeding themselves. It takes no more reactions until someone writes."""

    TYPE = "session.paused"
