"""Tools that act on the session itself.

Their only effect is a journal event, which commits like any step. So they count as read-only:
they need no start record, run beside one another, and are safe to run again.
"""

from headrace_agent.session_tools.asking import ask_user
from headrace_agent.session_tools.delegating import delegate_task
from headrace_agent.session_tools.posting import post
from headrace_agent.session_tools.scheduling import cancel_schedule, list_schedules, schedule_task
from headrace_agent.tools import function_tool

SESSION_TOOLS = (
    function_tool(delegate_task),
    function_tool(ask_user),
    function_tool(post),
    function_tool(schedule_task),
    function_tool(list_schedules),
    function_tool(cancel_schedule),
)
