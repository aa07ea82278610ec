"""Making events for the inbox, and judging what the journal holds."""

import asyncio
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


def valid_events(journal_records):
    """{path: [offset, ...]} by the published fencing rule alone, and how many records it rejected."""
    offsets, rejected, highest = {}, 0, {}
    for record in journal_records:
        if record.key.startswith(b"claim#"):
            highest[record.partition] = record.offset
        elif record.key.startswith(b"/") and record.value is not None:
            path, _, offset, lease = record.key.decode().split("#")
            if int(lease) < highest[record.partition]:
                rejected += 1
            else:
                offsets.setdefault(path, []).append(int(offset))
    return offsets, rejected


class Gate:
    """Holds a fake's answer until the test opens it."""

    def __init__(self):
        self.reached, self._open = asyncio.Event(), asyncio.Event()

    async def __call__(self, outcome):
        self.reached.set()
        await self._open.wait()
        return outcome

    def open(self):
        self._open.set()
