"""What commands print: JSON, or lines that are safe for a terminal."""

import json
import re
from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Any

from typer import Option

MAX_SUMMARY_CHARS = 200

AsJson = Annotated[bool, Option("--json", help="Print JSON.")]

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(text: str) -> str:
    """Text from users and models must not drive the terminal."""
    return _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))


def show(data: Any, lines: Iterable[str], as_json: bool) -> None:
    if as_json:
        print(json.dumps(data))
    else:
        for line in lines:
            print(plain(line))


def local_time(iso: str, pattern: str = "%Y-%m-%d %H:%M") -> str:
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
