"""Searching for a phrase that no session holds, which reads every event."""

from collections.abc import AsyncIterator

from bench.figures import Figure
from bench.growth import at_two_sizes, expect, note_in_each
from bench.stage import Stage
from bench.systems.headrace import Headrace
from bench.workload import random_text

USUAL_EVENTS = 1000
EVENT_BYTES = 500
SESSIONS = 100


async def measure(stage: Stage) -> AsyncIterator[Figure]:
    async with stage.running(Headrace) as running:
        headrace = running.system

        async def grow(added: range) -> None:
            paths = [f"/searched/{number % SESSIONS}" for number in added]
            await note_in_each(headrace, paths, random_text(EVENT_BYTES))

        async def search() -> None:
            page = await headrace.get("/search", q='"said nowhere"')
            while page["next"]:
                page = await headrace.get("/search", q='"said nowhere"', after=page["next"])
            expect("hits", page["hits"], [])

        async for figure in at_two_sizes(stage.sized(USUAL_EVENTS), "events", grow, {"search": search}):
            yield figure
