"""Timing an interface at its usual size and at ten times that."""

import statistics
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping

from bench.errors import BenchError
from bench.figures import Figure, at_most
from bench.systems.headrace import Headrace
from bench.users import BUSY_USERS, together

GROWTH = 10
TIMINGS = 7

Probe = Callable[[], Awaitable[object]]


async def at_two_sizes(
    usual_size: int, noun: str, grow: Callable[[range], Awaitable[object]], probes: Mapping[str, Probe]
) -> AsyncIterator[Figure]:
    """`grow` adds the things with the given numbers. Each probe is then timed."""
    timings: dict[str, list[float]] = {name: [] for name in probes}
    for added in (range(usual_size), range(usual_size, usual_size * GROWTH)):
        await grow(added)
        for name, probe in probes.items():
            timings[name].append(await median_ms(probe))
    for name, (usual, large) in timings.items():
        yield Figure(f"{name}, {usual_size:,} {noun}", "ms", usual)
        yield Figure(f"{name}, {usual_size * GROWTH:,} {noun}", "ms", large)
        yield Figure(f"{name}, growth", "x", large / usual, at_most(GROWTH))


async def median_ms(probe: Probe) -> float:
    await probe()  # the first fills caches
    return 1000 * statistics.median([await seconds_taken(probe()) for _ in range(TIMINGS)])


async def seconds_taken(work: Awaitable[object]) -> float:
    started_at = time.perf_counter()
    await work
    return time.perf_counter() - started_at


async def note_in_each(headrace: Headrace, paths: list[str], text: str) -> None:
    remaining = iter(paths)

    async def writer() -> None:
        for path in remaining:
            await headrace.note(path, text)

    await together(writer() for _ in range(BUSY_USERS))


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise BenchError(f"{what}: expected {wanted!r}, found {found!r}")
