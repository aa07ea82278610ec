"""From appending an event until every SSE reader of the session has it."""

import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack

import aiohttp

from bench.errors import BenchError
from bench.figures import Figure
from bench.growth import at_two_sizes
from bench.stage import Stage
from bench.systems.headrace import AS_OWNER, Headrace
from bench.users import together

USUAL_READERS = 100
PATH = "/watched"


async def measure(stage: Stage) -> AsyncIterator[Figure]:
    async with stage.running(Headrace) as running, AsyncExitStack() as stack:
        headrace, readers = running.system, list[aiohttp.ClientResponse]()

        async def grow(added: range) -> None:
            url, headers = f"{headrace.url}/streams{PATH}", AS_OWNER | {"Accept": "text/event-stream"}
            for _ in added:
                readers.append(
                    await stack.enter_async_context(headrace.surroundings.http.get(url, headers=headers))
                )

        async def broadcast() -> None:
            text = secrets.token_hex()
            await together([headrace.note(PATH, text), *(_read_until(reader, text) for reader in readers)])

        probes = {"SSE: one event to all": broadcast}
        async for figure in at_two_sizes(stage.sized(USUAL_READERS), "readers", grow, probes):
            yield figure


async def _read_until(reader: aiohttp.ClientResponse, text: str) -> None:
    async for line in reader.content:
        if text.encode() in line:
            return
    raise BenchError("an SSE stream ended before its event came")
