"""The agent reads its own session, and no other."""

from collections import Counter
from collections.abc import AsyncIterator, Callable
from typing import Any, Literal

import orjson

from headrace.deployed.registry import Deployments
from headrace.events import Event
from headrace.events.context import SessionBriefed
from headrace.events.public import as_json
from headrace.events.steps import ModelAnswered, ToolFinished
from headrace.owners import Cursor
from headrace.tools import tool
from headrace_agent.core.state import Session
from headrace_agent.session_tools.caller import CALLER, Caller
from headrace_agent.tools import Tool, function_tool

EVENTS_PER_PAGE = 30
MAX_EVENT_CHARS = 600
MAX_EVENTS_MEASURED = 5000

ReadEvents = Callable[[str, Cursor, int], AsyncIterator[Event]]
"""A session's committed events after a cursor, through an offset."""

GUIDE = """\
deploy(kind, name, text, options) needs the user's approval. The same kind and name replaces; empty text \
removes. `options` is a JSON object.

processor: `text` is Python (a subset: json, re, math, datetime; no I/O), run on each later event:
    consumes = ["message.received"]  # optional
    initial_state = 0  # optional; any JSON value, kept per session
    def reduce(state, event): return state + 1  # optional
    async def after_append(event, state, append):
        await append("message.counted", {"n": state, "text": event.payload["text"]})
An event has type, path, offset, time, cause, provenance and payload. It may append types of its own, and \
those listed in the option grants: "agent.triggered" wakes you and "reply.requested" writes to the user, \
both with {"text": ...}. An error pauses it.
agent: `text` is added to the system prompt. Options: model, tools (a list, from your own).
Both take the options path (default: this session) and subtree. Your sub-agents are the subtree {home}/sub.
webhook: `text` tells you what to do with each delivery, which wakes you here."""


def introspect_tool(deployments: Deployments, reader_of: Callable[[str], ReadEvents]) -> Tool:
    @tool(read_only=True)
    async def introspect(what: Literal["history", "metrics", "deploying"], after: int = -1) -> str:
        """Read this session's journal (latest, or `after` an offset), usage or deployments."""
        caller = CALLER.get()
        path, last = caller.runner.path, caller.step.cause
        if what == "deploying":
            deployed = [_json(deployment.overview()) for deployment in deployments.at_home(path)]
            return "\n".join(
                [GUIDE.replace("{home}", path), "\nDeployed from here:", *(deployed or ["nothing"])]
            )
        await caller.runner.journal.cleared_to_act()
        most = EVENTS_PER_PAGE if what == "history" else MAX_EVENTS_MEASURED
        start = min(after, last) if after >= 0 else max(0, last - most)
        cursor = Cursor(incarnation=caller.runner.incarnation, offset=start)
        events = reader_of(path)(path, cursor, min(last, start + most))
        if what == "metrics":
            return _json(await _metrics(caller, events, start))
        lines = [_line(event, caller.session) async for event in events]
        return "\n".join([*lines, f"The journal has {last} events."])

    return function_tool(introspect)


def _line(event: Event, session: Session) -> str:
    shown = as_json(event)
    is_anothers = isinstance(event.payload, SessionBriefed) and event.payload.scope != session.scope
    payload = "[withheld]" if is_anothers or event.offset in session.withheld else _json(shown["payload"])
    cut = "…" if len(payload) > MAX_EVENT_CHARS else ""
    return (
        f"{event.offset} {shown['time']} {event.type} by {event.provenance} {payload[:MAX_EVENT_CHARS]}{cut}"
    )


async def _metrics(caller: Caller, events: AsyncIterator[Event], start: int) -> dict[str, Any]:
    types: Counter[str] = Counter()
    outcomes: Counter[str] = Counter()
    milliseconds: Counter[str] = Counter()
    async for event in events:
        types[event.type] += 1
        if isinstance(step := event.payload, ToolFinished):
            outcomes[f"{step.name} {step.outcome}"] += 1
            milliseconds[step.name] += step.duration_ms
        elif isinstance(step, ModelAnswered):
            milliseconds[step.model] += step.duration_ms
    return {
        "session_usage": caller.session.usage.model_dump(),
        "turn_usage": caller.turn.usage.model_dump(),
        "counted_after_offset": start,
        "events": types,
        "tool_calls": outcomes,
        "milliseconds": milliseconds,
    }


def _json(value: object) -> str:
    return orjson.dumps(value).decode()
