"""Token and cost limits: per turn, children included, and per user or group per UTC day.

A session reports to its scope's reserved session when a turn ends. The scope's own chat, the one with its
name, keeps count itself until the sum is large. A scope has only one, so little is ever held back.
"""

from headrace.events import Event
from headrace.events.between import SpendingRecorded
from headrace.events.guards import BudgetExceeded
from headrace.events.inputs import OWNER_SCOPE
from headrace.events.steps import Usage
from headrace.paths import RESERVED, scope_path
from headrace_agent.core.rules import Limits
from headrace_agent.core.state import Session, Spending, Turn
from headrace_agent.core.transitions import on
from headrace_agent.core.work import Append

DAY_MS = 86_400_000
# Spending is reported as soon as it reaches this share of the day's budget.
REPORT_AT_DAILY_SHARE = 0.01


@on(SpendingRecorded)
def _spending_recorded(session: Session, event: Event, spending: SpendingRecorded) -> None:
    if spending.to == event.path:
        count_for_day(session, event.time, spending.tokens, spending.cost_usd)
        return
    is_own = _is_own_chat_of(session, spending.to.removeprefix(scope_path("")))
    # In journals of 0.1.0, one report may cover both counts.
    if is_own or spending.tokens > session.unreported.tokens:
        session.spent_that_day = Spending()
    session.unreported = Spending()


def count_spending(session: Session, time: int, usage: Usage) -> None:
    tokens = usage.input_tokens + usage.output_tokens
    if _is_own_chat_of(session, session.scope):
        count_for_day(session, time, tokens, usage.cost_usd)
    else:
        session.unreported, session.spent_in = session.unreported.plus(tokens, usage.cost_usd), session.scope


def count_for_day(session: Session, time: int, tokens: int, cost_usd: float) -> None:
    if (day := time // DAY_MS) > session.spending_day:
        session.spending_day, session.spent_that_day = day, Spending()
    if day == session.spending_day:
        session.spent_that_day = session.spent_that_day.plus(tokens, cost_usd)


@on(BudgetExceeded)
def _budget_exceeded(session: Session, *_: object) -> None:
    session.attempts.is_over_daily_budget = True


def spent_today(session: Session, now: int) -> Spending:
    return session.spent_that_day if session.spending_day == now // DAY_MS else Spending()


def daily_excess(session: Session, by_scope: Spending, now: int, limits: Limits) -> BudgetExceeded | None:
    held_back = spent_today(session, now) if _is_own_chat_of(session, session.scope) else session.unreported
    spent = by_scope.plus(*held_back)
    if spent.tokens >= limits.tokens_per_day or spent.cost_usd >= limits.usd_per_day:
        return BudgetExceeded(tokens=spent.tokens, cost_usd=spent.cost_usd)
    return None


def owed_report(session: Session, limits: Limits) -> Append | None:
    if any(session.unreported):
        is_due = not session.turn or session.spent_in != session.scope
        if is_due or _is_large(session.unreported, limits):
            return _report(session, session.spent_in, session.unreported)
    if _is_large(session.spent_that_day, limits) and _is_own_chat_of(session, scope := session.path[1:]):
        return _report(session, scope, session.spent_that_day)
    return None


def _is_own_chat_of(session: Session, scope: str) -> bool:
    """The owner has none, because their reports also tell the heartbeat which chat is the latest."""
    return session.path[1:] == scope != OWNER_SCOPE and not session.path.startswith(RESERVED)


def _is_large(spending: Spending, limits: Limits) -> bool:
    share = max(spending.tokens / limits.tokens_per_day, spending.cost_usd / limits.usd_per_day)
    return share >= REPORT_AT_DAILY_SHARE


def _report(session: Session, scope: str, spending: Spending) -> Append:
    visit = session.visit if scope == session.own_scope else None
    return Append(
        SpendingRecorded(
            to=scope_path(scope),
            tokens=spending.tokens,
            cost_usd=spending.cost_usd,
            spoke_at=visit.time if visit else 0,
            is_channel=visit.is_channel if visit else False,
        )
    )


def left_in_turn(session: Session, turn: Turn, limits: Limits) -> Spending:
    task = session.task
    allowed = (
        Spending(task.max_tokens, task.max_cost_usd)
        if task
        else Spending(limits.tokens_per_turn, limits.usd_per_turn)
    )
    taken = turn.set_aside.plus(turn.usage.input_tokens + turn.usage.output_tokens, turn.usage.cost_usd)
    return allowed.plus(-taken.tokens, -taken.cost_usd)


def refusal(session: Session, turn: Turn, limits: Limits) -> str | None:
    """What to tell the user, if the model must not be called again."""
    if session.attempts.is_over_daily_budget:
        return "Sorry, today's budget is used up. It starts afresh at midnight UTC."
    if min(left_in_turn(session, turn, limits)) <= 0:
        return "Sorry, I stopped: this request used up its budget. Send another message and I'll carry on."
    return None
