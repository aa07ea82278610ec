"""Events as lines for a terminal."""

import json
import re
from datetime import datetime
from typing import Any

MAX_SUMMARY_CHARS = 200

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(text: str) -> str:
    """Text from users and models must not drive the terminal."""
    return _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))


def local_time(iso: str, pattern: str) -> str:
    return datetime.fromisoformat(iso).astimezone().strftime(pattern)


def event_line(event: dict[str, Any]) -> str:
    summary = " ".join(_summary(event["type"], event["payload"]).split())
    if len(summary) > MAX_SUMMARY_CHARS:
        summary = summary[: MAX_SUMMARY_CHARS - 1] + "…"
    return plain(
        f"{event['offset']:>4} {local_time(event['time'], '%H:%M:%S')} {event['type']:<18} {summary}"
    )


def _summary(event_type: str, payload: Any) -> str:
    match event_type, payload:
        case "model.answered", {"text": text, "tool_calls": calls}:
            return " ".join([text, *(f"→ {call['name']} {call['arguments']}" for call in calls)])
        case "model.failed", {"model": model, "message": message}:
            return f"{model}: {message}"
        case "tool.finished", {"name": name, "output": output, "outcome": outcome}:
            return f"{name}: {output}" if outcome == "ok" else f"{name} ({outcome}): {output}"
        case "tool.started", {"name": str(name)}:
            return name
        case _, {"text": str(text)}:
            return text
    return json.dumps(payload, ensure_ascii=False) if payload else ""
