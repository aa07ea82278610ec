"""Making events for the inbox, and judging what the journal holds."""

from datetime import datetime

from headrace.clock import now_ms
from headrace.events import Event
from headrace.events.inputs import MessageReceived


def message(path, text, key=None):
    payload = MessageReceived(text=text)
    return Event(path=path, time=now_ms(), idempotency_key=key, provenance="owner", payload=payload)


def milliseconds(iso_time):
    return round(datetime.fromisoformat(iso_time).timestamp() * 1000)


async def listed(headrace, prefix=""):
    sessions = []
    while True:
        query = {"prefix": prefix, "after": sessions[-1]["path"] if sessions else ""}
        page = (await headrace.http.get("/streams", params=query)).raise_for_status().json()
        sessions += page["sessions"]
        if not page["has_more"]:
            return sessions


async def all_idle(headrace, prefix, count):
    return [session["status"] for session in await listed(headrace, prefix)] == ["idle"] * count
