"""Rebuilding a lost store from 1,000,000 journal records, and restarting with that store."""

import shutil
from collections.abc import AsyncIterator

from bench.figures import Figure, at_least, at_most
from bench.growth import expect, seconds_taken
from bench.journal_copies import copy_session
from bench.stage import Stage
from bench.systems.headrace import SplitHeadrace

RECORDS = 1_000_000


async def measure(stage: Stage) -> AsyncIterator[Figure]:
    async with stage.running(SplitHeadrace, warm_up_turns=1) as running:
        headrace = running.system
        original = (await headrace.get("/streams", prefix="/telegram"))["sessions"][0]
        await headrace.workers[-1].stop()
        empty_seconds = await seconds_taken(headrace.add_worker())
        await headrace.workers[-1].stop()

        copies, records = await copy_session(headrace.env, original["path"], stage.sized(RECORDS))
        shutil.rmtree(headrace.home / "stores")
        rebuild_seconds = await seconds_taken(headrace.add_worker())
        events = (await headrace.get(f"/streams{copies[-1]}"))["events"]
        expect("events of the last session after the rebuild", len(events), records // len(copies))

        await headrace.workers[-1].stop()
        restart_seconds = await seconds_taken(headrace.add_worker())
    yield Figure("worker start with an empty journal", "s", empty_seconds)
    yield Figure(f"worker start with a lost store, {stage.sized(RECORDS):,} records", "s", rebuild_seconds)
    yield Figure(
        "rebuilding a store", "records/s", records / (rebuild_seconds - empty_seconds), at_least(50_000)
    )
    yield Figure(
        "worker start with that store, over an empty one", "s", restart_seconds - empty_seconds, at_most(1)
    )
