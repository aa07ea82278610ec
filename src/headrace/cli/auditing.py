"""`headrace audit`."""

import asyncio
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from headrace.cli.display import show
from headrace.settings import Settings, load

if TYPE_CHECKING:
    from headrace.audit import Report

VIOLATED_STATUS = 3


def audit(
    settled: Annotated[
        bool, typer.Option("--settled", help="Count work in progress as a violation too.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Check guarantees G1 to G6 against the topics. Exits with 3 if any is violated."""
    report = asyncio.run(_audit(load(Settings), settled))
    show(asdict(report), _lines(report), as_json)
    if report.violation_count:
        raise typer.Exit(VIOLATED_STATUS)


async def _audit(settings: Settings, settled: bool) -> "Report":
    from headrace.audit import audit
    from headrace.channels import Channels
    from headrace.cli.cluster import quiet_clients, running_cluster
    from headrace.config import Config
    from headrace.events.codec import Codec
    from headrace.kafka.log import Log
    from headrace.kafka.topics import existing_topics

    quiet_clients()
    channels = Channels(Config.read(settings.config))
    async with running_cluster() as cluster:
        log = Log(cluster, await existing_topics(cluster), Codec())
        return await audit(log, channels.claims, settled=settled)


def _lines(report: "Report") -> list[str]:
    lines = [
        f"{v.guarantee} {v.path}{'' if v.offset is None else f' offset {v.offset}'}: {v.detail} ({v.record})"
        for v in report.violations
    ]
    if unlisted := report.violation_count - len(report.violations):
        lines.append(f"…and {unlisted:,} more")
    lines += (f"{count:>12,} {name.replace('_', ' ')}" for name, count in asdict(report.counts).items())
    lines.append(f"Violations: {report.violation_count:,}" if report.violation_count else "G1 to G6 hold.")
    return lines
