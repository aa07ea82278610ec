"""The `demo` model: a script that stands in for a real one, so that a first run needs no key."""

import asyncio
import re
from collections.abc import Callable

from headrace.events.steps import Answer, ToolCall
from headrace_agent.core.request import Message, Request, ToolMessage, UserMessage
from headrace_agent.models.encoding import encode
from headrace_agent.models.routes import DEMO

NOTE_FILE = "headrace-demo.txt"
WORD_PAUSE_SECONDS = 0.005
MAX_QUOTE_CHARS = 120

# The core puts the time above some messages.
_TIME_LINE = re.compile(r"\A\[.*\d:\d\d.*\]\n")
_INTRODUCTION = "I am Headrace's demo model: a script, not an AI."
_REAL_MODELS = (
    "For a real model, set ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY and start again. "
    "For a local server, set OPENAI_BASE_URL and HEADRACE_MODEL=openai/NAME."
)


async def answer(request: Request, on_text: Callable[[str], None]) -> Answer:
    said = [
        _quote(_TIME_LINE.sub("", message.text))
        for message in request.messages
        if isinstance(message, UserMessage)
    ]
    results = _results_of_this_turn(request.messages)
    if remaining := _plan(request, said)[len(results) :]:
        text = f"The scripted demo model calls `{remaining[0].name}`."
    else:
        text = _report(said, results)
    for word in re.findall(r"\S+\s*", text):
        on_text(word)
        await asyncio.sleep(WORD_PAUSE_SECONDS)
    return Answer(model=DEMO, text=text, tool_calls=tuple(remaining[:1]))


def _plan(request: Request, said: list[str]) -> list[ToolCall]:
    offered = {tool["name"] for tool in request.prompt.tools} if request.may_call_tools else set()
    steps = {"ls": {"path": "."}}
    if "write" in offered:
        note = {"write": {"path": NOTE_FILE, "content": f"Message {len(said)}: {said[-1]}\n"}}
        steps = note | ({"read": {"path": NOTE_FILE}} if "read" in offered else steps)
    return [
        ToolCall(id=f"demo_{len(request.messages)}", name=name, arguments=encode(arguments).decode())
        for name, arguments in steps.items()
        if name in offered
    ]


def _results_of_this_turn(messages: tuple[Message, ...]) -> list[ToolMessage]:
    start = max(index for index, message in enumerate(messages) if isinstance(message, UserMessage))
    return [message for message in messages[start:] if isinstance(message, ToolMessage)]


def _report(said: list[str], results: list[ToolMessage]) -> str:
    memory = f'This is message {len(said)} of our conversation. You said: "{said[-1]}"'
    if len(said) > 1:
        memory += f'\nBefore that: "{said[-2]}"'
    if len(said) > 2:
        memory += f'\nAnd at first: "{said[0]}"'
    work = "\n".join(
        f"I ran the real `{result.name}` tool, which gave: {_quote(result.text)}" for result in results
    )
    return "\n\n".join(filter(None, (_INTRODUCTION, memory, work, _REAL_MODELS)))


def _quote(text: str) -> str:
    line = " ".join(text[: 4 * MAX_QUOTE_CHARS].split())
    return line if len(line) <= MAX_QUOTE_CHARS else line[: MAX_QUOTE_CHARS - 1] + "…"
