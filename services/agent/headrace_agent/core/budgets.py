"""Token and cost limits: per turn, children included, and per user or group per UTC day."""

from headrace.events import Event
from headrace.events.between import SpendingRecorded
from headrace.events.guards import BudgetExceeded
from headrace.paths import scope_path
from headrace_agent.core.rules import Limits
from headrace_agent.core.state import Session, Spending, Turn
from headrace_agent.core.transitions import on
from headrace_agent.core.work import Append

DAY_MS = 86_400_000
# A turn reports when it ends, and sooner once it has spent this share of the day's budget.
REPORT_AT_DAILY_SHARE = 0.01


@on(SpendingRecorded)
def _spending_recorded(session: Session, event: Event, spending: SpendingRecorded) -> None:
    if spending.to != event.path:
        session.unreported = Spending()
    else:
        count_for_day(session, event.time, spending.tokens, spending.cost_usd)


def count_for_day(session: Session, time: int, tokens: int, cost_usd: float) -> None:
    if (day := time // DAY_MS) > session.spending_day:
        session.spending_day, session.spent_that_day = day, Spending()
    if day == session.spending_day:
        session.spent_that_day = session.spent_that_day.plus(tokens, cost_usd)


@on(BudgetExceeded)
def _budget_exceeded(session: Session, *_: object) -> None:
    session.attempts.is_over_daily_budget = True


def spent_today(scope_session: Session, now: int) -> Spending:
    return scope_session.spent_that_day if scope_session.spending_day == now // DAY_MS else Spending()


def daily_excess(session: Session, by_scope: Spending, limits: Limits) -> BudgetExceeded | None:
    spent = by_scope.plus(*session.unreported)
    if spent.tokens >= limits.tokens_per_day or spent.cost_usd >= limits.usd_per_day:
        return BudgetExceeded(tokens=spent.tokens, cost_usd=spent.cost_usd)
    return None


def owed_report(session: Session, limits: Limits) -> Append | None:
    tokens, cost_usd = session.unreported
    share = max(tokens / limits.tokens_per_day, cost_usd / limits.usd_per_day)
    if share and (not session.turn or share >= REPORT_AT_DAILY_SHARE or session.spent_in != session.scope):
        visit = session.visit if session.spent_in == session.own_scope else None
        return Append(
            SpendingRecorded(
                to=scope_path(session.spent_in),
                tokens=tokens,
                cost_usd=cost_usd,
                spoke_at=visit.time if visit else 0,
                is_channel=visit.is_channel if visit else False,
            )
        )
    return None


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
