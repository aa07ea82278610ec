"""Whether two answers to one request agree."""

from typing import Literal

import orjson

from headrace.events.steps import Answer, ToolCall

Verdict = Literal["same", "other_text", "other_calls"]


def compare(recorded: Answer, replayed: Answer) -> Verdict:
    """Words that come with tool calls never reach the user, so they don't count."""
    if list(map(_meaning, recorded.tool_calls)) != list(map(_meaning, replayed.tool_calls)):
        return "other_calls"
    return "same" if recorded.tool_calls or recorded.text.split() == replayed.text.split() else "other_text"


def _meaning(call: ToolCall) -> tuple[str, object]:
    try:
        return call.name, orjson.loads(call.arguments)
    except orjson.JSONDecodeError:
        return call.name, call.arguments
