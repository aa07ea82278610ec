"""Reading a session's history: its newest page, and all of it."""

from collections.abc import AsyncIterator

from bench.figures import Figure
from bench.growth import at_two_sizes, expect, note_in_each
from bench.stage import Stage
from bench.systems.headrace import Headrace
from bench.workload import random_text

USUAL_EVENTS = 1000
EVENT_BYTES = 500
NEWEST_EVENTS = 50
PATH = "/history"


async def measure(stage: Stage) -> AsyncIterator[Figure]:
    async with stage.running(Headrace) as running:
        headrace, stored = running.system, 0

        async def grow(added: range) -> None:
            nonlocal stored
            await note_in_each(headrace, [PATH] * len(added), random_text(EVENT_BYTES))
            stored = added.stop

        async def read_after(offset: int) -> None:
            has_more = True
            while has_more:
                page = await headrace.get(f"/streams{PATH}", after=offset)
                offset, has_more = offset + len(page["events"]), page["has_more"]
            expect("events read", offset, stored)

        probes = {
            f"history: newest {NEWEST_EVENTS}": lambda: read_after(stored - NEWEST_EVENTS),
            "history: all": lambda: read_after(0),
        }
        async for figure in at_two_sizes(stage.sized(USUAL_EVENTS), "events", grow, probes):
            yield figure
