"""The agent's use of its scope's memory. Its own session relays a note there."""

from typing import Annotated

from pydantic import Field

from headrace.errors import Unavailable
from headrace.events.memory import MAX_NOTE_CHARS, MemoryNoted
from headrace.paths import scope_path
from headrace.redaction import redact
from headrace.tools import ToolError, tool
from headrace_agent.memory.reader import Memories
from headrace_agent.session_tools.caller import CALLER
from headrace_agent.tools import Tool, function_tool

MAX_PENDING_CHARS = 500_000
MAX_QUERY_CHARS = 500


def memory_tools(memories: Memories) -> tuple[Tool, ...]:
    @tool(read_only=True)
    async def remember(note: Annotated[str, Field(max_length=MAX_NOTE_CHARS)]) -> str:
        """Save a fact, preference or decision for all later conversations with this user or group.

        Write it to make sense alone. To correct or withdraw an earlier note, say so in a new one.
        """
        caller = CALLER.get()
        runner, scope = caller.runner, caller.session.scope
        if not (text := redact(note).strip()[:MAX_NOTE_CHARS]):
            raise ToolError("The note is empty.")
        if runner.journal.has_key(runner.path, caller.key):
            return "Saved."
        if (excerpt := await memories.current(scope)) and excerpt.pending_chars >= MAX_PENDING_CHARS:
            raise ToolError("Not saved: memory is full until its notes have been distilled. Tell the user.")
        made_in = f"{runner.path}#{runner.incarnation}"
        relayed_key = f"{made_in}#{caller.session.offset + 1}"
        caller.append(
            MemoryNoted(to=scope_path(scope), text=text, made_in=made_in, made_at=caller.step.cause)
        )
        await memories.await_arrival(scope, relayed_key)
        return "Saved."

    @tool(read_only=True)
    async def recall(query: Annotated[str, Field(max_length=MAX_QUERY_CHARS)] = "") -> str:
        """Search your notes and long-term memory by keywords or a date (2030-05-17). No query: the latest."""
        try:
            matches = await memories.search(CALLER.get().session.scope, query)
        except Unavailable:
            raise ToolError("Memory is out of reach right now. Try again later.") from None
        return "\n".join(matches) or "Nothing in memory matches."

    return function_tool(remember), function_tool(recall)
