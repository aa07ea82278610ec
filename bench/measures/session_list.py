"""Listing sessions: the first page, the most recent, and all of them through the CLI."""

from collections.abc import AsyncIterator

import orjson

from bench.figures import Figure
from bench.growth import at_two_sizes, expect, note_in_each
from bench.stage import Stage
from bench.systems.headrace import Headrace

USUAL_SESSIONS = 1000
PAGE_LENGTH = 50
PREFIX = "/listed"


async def measure(stage: Stage) -> AsyncIterator[Figure]:
    async with stage.running(Headrace) as running:
        headrace, stored = running.system, 0

        async def grow(added: range) -> None:
            nonlocal stored
            await note_in_each(headrace, [f"{PREFIX}/{number}" for number in added], "hello")
            stored = added.stop

        async def list_page(order: str) -> None:
            page = await headrace.get("/streams", prefix=PREFIX, order=order, limit=PAGE_LENGTH)
            expect("sessions in a page", len(page["sessions"]), PAGE_LENGTH)

        async def list_all() -> None:
            expect(
                "sessions listed", len(orjson.loads(await headrace.cli("sessions", PREFIX, "--json"))), stored
            )

        probes = {
            f"session list: first {PAGE_LENGTH}": lambda: list_page("path"),
            f"session list: latest {PAGE_LENGTH}": lambda: list_page("recent"),
            "session list: all, by the CLI": list_all,
        }
        async for figure in at_two_sizes(stage.sized(USUAL_SESSIONS), "sessions", grow, probes):
            yield figure
