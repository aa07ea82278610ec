"""A session's schedules. Firing is an event of the session's one writer, so each due time fires once."""

from headrace.calendar import next_due
from headrace.events import Event, Payload
from headrace.events.schedules import ScheduleCancelled, ScheduleCreated, ScheduleFired
from headrace.paths import parent_of
from headrace_agent.core.state import Author, Session
from headrace_agent.core.transitions import await_answer, on
from headrace_agent.core.work import Append, Wait, Work

MAX_SCHEDULES = 200


@on(ScheduleCreated)
def _schedule_created(session: Session, event: Event, schedule: ScheduleCreated) -> None:
    if not parent_of(session.path):  # a child's schedule goes on to its parent, which outlives it
        session.schedules[schedule.id] = schedule
        session.schedule_authors[schedule.id] = _author(session, event)


def _author(session: Session, created: Event) -> Author:
    sender = created.provenance.removeprefix("session:")
    if child := session.children.get(sender):
        return child.author
    if created.provenance == "agent" and session.turn:
        return session.turn.author
    return session.delegators.get(sender) or Author(time=created.time)


@on(ScheduleCancelled)
def _schedule_cancelled(session: Session, _: Event, cancelled: ScheduleCancelled) -> None:
    session.schedules.pop(cancelled.id, None)
    session.schedule_authors.pop(cancelled.id, None)


@on(ScheduleFired)
def _schedule_fired(session: Session, event: Event, fired: ScheduleFired) -> None:
    schedule, author = session.schedules.pop(fired.id), session.schedule_authors.pop(fired.id)
    if fired.next_at is not None:
        session.schedules[fired.id] = schedule.model_copy(update={"due_at": fired.next_at})
        session.schedule_authors[fired.id] = author
    # While a turn is held up, say by an approval, repeats must not pile up behind it.
    if all(message.schedule != fired.id for message in session.unseen):
        text = f"[scheduled task {fired.id} is due]\n{schedule.task}"
        await_answer(session, event, text, author).schedule = fired.id


def is_over_limit(session: Session, payload: Payload) -> bool:
    is_new = isinstance(payload, ScheduleCreated) and payload.id not in session.schedules
    return is_new and len(session.schedules) >= MAX_SCHEDULES


def owed_for_schedules(session: Session, now: int) -> list[Work]:
    schedule = min(session.schedules.values(), key=lambda schedule: schedule.due_at)
    if schedule.due_at > now:
        return [Wait(schedule.due_at)]
    try:
        # Counted from now, so downtime gives one run and never a burst.
        next_at = next_due(schedule.cron, schedule.timezone, now) if schedule.cron else None
    except ValueError:
        next_at = None
    return [Append(ScheduleFired(id=schedule.id, due_at=schedule.due_at, next_at=next_at))]
