"""When a schedule is due.

Cron follows the wall clock of its time zone. When clocks go back, a time that occurs twice fires
once; when they go forward, a time that is skipped fires at the end of the gap.
"""

from datetime import datetime
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from cronsim import CronSim, CronSimError

from headrace.events.schedules import ScheduleCreated

MAX_TASK_CHARS = 10_000
# A model that works out "now" takes a moment to say so.
PAST_TOLERANCE_MS = 60_000
MAX_YEAR = 9000


def zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name.strip())
    except (ZoneInfoNotFoundError, ValueError, OSError):
        if known := _zones_in_lower_case().get(name.strip().lower()):
            return ZoneInfo(known)
        raise ValueError(f"unknown time zone {name!r}; use an IANA name, such as Europe/Paris") from None


@cache
def _zones_in_lower_case() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


@lru_cache(maxsize=4096)  # every model call tells when its conversation began
def told_time(time: int, timezone: str) -> str:
    return f"{datetime.fromtimestamp(time / 1000, zone(timezone)):%A %Y-%m-%d %H:%M} {timezone}"


def next_due(cron: str, timezone: str, after: int) -> int:
    """Raises ValueError."""
    if len(cron.split()) != 5:
        raise ValueError("a cron line has five fields: minute, hour, day, month and weekday")
    try:
        times = CronSim(cron, datetime.fromtimestamp(after / 1000, zone(timezone)))
        return next(due for time in times if (due := int(time.timestamp() * 1000)) > after)
    except CronSimError as error:
        raise ValueError(f"the cron line is not valid: {error}") from None
    except StopIteration:
        raise ValueError("the cron line never comes due") from None


def plan(
    schedule_id: str, task: str, at: str | None, cron: str | None, timezone: str, now: int
) -> ScheduleCreated:
    """Check what someone asked for. Raises a ValueError that says what to change."""
    if not task.strip() or len(task) > MAX_TASK_CHARS:
        raise ValueError(f"the task needs 1 to {MAX_TASK_CHARS:,} characters")
    if bool(at) == bool(cron):
        raise ValueError("give either `at` or `cron`")
    timezone = zone(timezone).key
    due_at = next_due(cron, timezone, now) if cron else _moment(at or "", timezone, now)
    return ScheduleCreated(
        id=schedule_id, task=task, due_at=due_at, cron=(cron or "").strip(), timezone=timezone
    )


def _moment(text: str, timezone: str, now: int) -> int:
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise ValueError("write `at` as an ISO date and time, such as 2030-05-17T09:00") from None
    if not 1970 < moment.year < MAX_YEAR:
        raise ValueError(f"the year {moment.year} is out of range")
    due_at = int(moment.replace(tzinfo=moment.tzinfo or zone(timezone)).timestamp() * 1000)
    if due_at < now - PAST_TOLERANCE_MS:
        raise ValueError(f"{text} is in the past; it is now {told_time(now, timezone)}")
    return due_at
