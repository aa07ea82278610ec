"""Runs measures one at a time, so that only one system is ever under load."""

import sys
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from types import ModuleType

from bench.errors import BenchError
from bench.figures import Figure
from bench.report.results import Results, rounded
from bench.stage import Stage
from bench.systems import SYSTEMS
from bench.systems.headrace import Headrace


async def run_measures(
    stage: Stage,
    measures: Mapping[str, ModuleType],
    systems: Sequence[str],
    repeats: int | None,
    results: Results,
) -> None:
    for name, module in measures.items():
        for repeat in range(repeats or getattr(module, "REPEATS", 1)):
            if hasattr(module, "compare"):
                # Each repeat starts with another system, so that a drift in the machine favours none.
                first = repeat % len(systems)
                for system in (*systems[first:], *systems[:first]):
                    await _collect(name, system, module.compare(stage, SYSTEMS[system]), results)
            elif Headrace.NAME in systems:
                await _collect(name, Headrace.NAME, module.measure(stage), results)


async def _collect(measure: str, system: str, figures: AsyncIterator[Figure], results: Results) -> None:
    """Figures count only if the whole measure passes its checks. A failure doesn't stop the others."""
    print(f"{measure}: {system}", file=sys.stderr)
    started_at, collected = time.monotonic(), []
    try:
        async for figure in figures:
            print(f"  {figure.name}: {rounded(figure.value)} {figure.unit}", file=sys.stderr)
            collected.append(figure)
    except Exception as error:
        reason = str(error) if isinstance(error, BenchError) else repr(error)
        print(f"  failed: {reason}", file=sys.stderr)
        results.failures.append(f"{measure} on {system}: {reason}")
        return
    print(f"  took {time.monotonic() - started_at:.0f} s", file=sys.stderr)
    for figure in collected:
        results.add(measure, system, figure)
