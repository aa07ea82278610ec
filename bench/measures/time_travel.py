"""Forking, exporting and importing a session."""

import gzip
from collections.abc import AsyncIterator
from itertools import count

from bench.figures import Figure
from bench.growth import at_two_sizes, expect, note_in_each
from bench.stage import Stage
from bench.systems.headrace import Headrace
from bench.workload import random_text

USUAL_EVENTS = 1000
EVENT_BYTES = 500
PATH = "/original"


async def measure(stage: Stage) -> AsyncIterator[Figure]:
    async with stage.running(Headrace) as running:
        headrace, stored, exported, numbers = running.system, 0, b"", count()

        async def grow(added: range) -> None:
            nonlocal stored
            await note_in_each(headrace, [PATH] * len(added), random_text(EVENT_BYTES))
            stored = added.stop

        async def fork() -> None:
            expect("events forked", (await headrace.post(f"/forks{PATH}"))["at"], stored)

        async def export() -> None:
            nonlocal exported
            exported = await headrace.download("/export", path=PATH)

        async def import_elsewhere() -> None:
            moved = gzip.decompress(exported).replace(PATH.encode(), b"/imported-%d" % next(numbers))
            expect(
                "events imported", (await headrace.post("/import", gzip.compress(moved, 1)))["events"], stored
            )

        probes = {"fork": fork, "export": export, "import": import_elsewhere}
        async for figure in at_two_sizes(stage.sized(USUAL_EVENTS), "events", grow, probes):
            yield figure
