"""Asking the user a question. The wait for the answer is in `core.approvals`."""

from headrace.events.approvals import QuestionAsked
from headrace.paths import parent_of
from headrace.tools import ToolError, tool
from headrace_agent.session_tools.caller import CALLER


@tool(read_only=True)
async def ask_user(question: str) -> None:
    """Ask the user something that you can't go on without, and wait for the answer."""
    caller = CALLER.get()
    if parent_of(caller.session.path):
        raise ToolError(
            "Give the question as your answer. The agent that gave you the task will ask the user."
        )
    if not question.strip():
        raise ToolError("The question is empty.")
    # From here the core waits, and gives the call its result.
    caller.append(
        QuestionAsked(
            text=question,
            settles=tuple(caller.turn.keys),
            reply_to=caller.turn.reply_to,
            index=caller.step.index,
            expires_at=caller.runner.clock() + caller.runner.rules.limits.approval_seconds * 1000,
        )
    )
