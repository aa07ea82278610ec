"""The agent's own schedules. Their firing is in `core.schedules`."""

import hashlib

from headrace.calendar import plan, told_time
from headrace.events.schedules import ScheduleCancelled, ScheduleCreated
from headrace.paths import parent_of
from headrace.tools import ToolError, tool
from headrace_agent.core.schedules import MAX_SCHEDULES
from headrace_agent.session_tools.caller import CALLER


@tool(read_only=True)
async def schedule_task(task: str, at: str = "", cron: str = "", timezone: str = "") -> str:
    """Wake yourself in this conversation later, with `task` as the instruction.

    Give `at` (ISO date and time) for once, or `cron` (five fields) to repeat. `timezone` is an IANA
    name, by default the user's.
    """
    caller = CALLER.get()
    if parent_of(caller.session.path) and not caller.session.task:
        # It would fire in the parent, with a scope that whoever woke this session may have no right to.
        raise ToolError("Not scheduled: a sub-agent can schedule only while it works on its parent's task.")
    if len(caller.session.schedules) >= MAX_SCHEDULES:
        raise ToolError(f"This conversation has {MAX_SCHEDULES} schedules already. Cancel one first.")
    schedule_id = hashlib.sha256(caller.key.encode()).hexdigest()[:8]
    try:
        schedule = plan(
            schedule_id, task, at, cron, timezone or caller.session.timezone, caller.runner.clock()
        )
    except ValueError as error:
        raise ToolError(f"Not scheduled: {error}.") from None
    caller.append(schedule)
    return f"Scheduled. {_line(schedule)}"


@tool(read_only=True)
async def list_schedules() -> str:
    """List this conversation's schedules."""
    return "\n".join(map(_line, CALLER.get().session.schedules.values())) or "There are no schedules."


@tool(read_only=True)
async def cancel_schedule(id: str) -> str:  # noqa: A002
    """Cancel one of this conversation's schedules."""
    caller = CALLER.get()
    if id not in caller.session.schedules and not caller.runner.journal.has_key(
        caller.runner.path, caller.key
    ):
        raise ToolError(f"There is no schedule {id!r}. Call list_schedules for the ids.")
    caller.append(ScheduleCancelled(id=id))
    return "Cancelled."


def _line(schedule: ScheduleCreated) -> str:
    repeats = f", then by cron {schedule.cron}" if schedule.cron else ""
    return f"{schedule.id}: next on {told_time(schedule.due_at, schedule.timezone)}{repeats}: {schedule.task}"
