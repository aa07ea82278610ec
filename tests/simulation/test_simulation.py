import os
import sqlite3
import subprocess
import sys
from collections import Counter
from unittest.mock import patch

import pytest

from headrace.events.steps import ModelAnswered
from headrace_agent.core.transitions import TRANSITIONS
from headrace_agent.journal.lease import Lease
from headrace_agent.journal.relay import Relay
from headrace_agent.journal.store import Store
from headrace_agent.sessions import Sessions
from tests.simulation.world import WRITE_FAULTS, simulate, simulating

QUICK_SEEDS = 500
# The search stops at the first find. The rarest sabotage shows in about one seed of 300.
MAX_SABOTAGE_SEEDS = 4000
# Known to show the rarest. If a change spoils that, the search only takes longer.
FIRST_SABOTAGE_SEED = 795
RARE_THINGS = (
    *WRITE_FAULTS,
    *("lost store", "fenced record", "redelivery", "dropped fetch", "late result", "repeated input"),
    *("outcome unknown", "outcome interrupted", "turn.resumed", "turn.cancelled", "turn.failed"),
    *("task.finished", "task.stopped", "approval.decided", "question.asked", "schedule.fired"),
    *("session.erased", "context.compacted", "tool.failed", "context.added", "session.forked"),
)


@pytest.fixture(autouse=True)
def _simulating():
    with simulating():
        yield


def check(world, run):
    for complaint, error in world.failures:
        raise AssertionError(f"{run}: {complaint}") from error


def test_g1_to_g5_and_g8_hold_under_random_faults():
    seen = Counter()
    for seed in range(QUICK_SEEDS):
        world = simulate(seed)
        check(world, f"python -m tests.simulation --show {seed}")
        seen += world.seen
    assert [thing for thing in RARE_THINGS if not seen[thing]] == []


@pytest.mark.parametrize("fault", WRITE_FAULTS)
def test_g1_to_g5_and_g8_hold_with_a_fault_at_each_write_in_turn(fault):
    for seed in range(2):
        for write in range(1, simulate(seed, {}).writes + 1):
            world = simulate(seed, {write: fault})
            assert world.seen[fault] == 1
            check(world, f"seed {seed}, write {write}")


def test_a_seed_gives_the_same_run_in_any_process():
    script = """
from tests.simulation.world import simulate, simulating
with simulating():
    print([simulate(seed).digest for seed in reversed(range(40))][::-1])"""
    elsewhere = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": "1"}
    )
    assert elsewhere.decode().strip() == str([simulate(seed).digest for seed in range(40)])


async def _at_once(*_):
    pass


def _without_the_fence(original):
    async def settle(self, first, records):
        self.store.progress.position = max(self.store.progress.position, first - 1)
        await original(self, first, records)

    return settle


@pytest.mark.parametrize(
    ("owner", "name", "sabotage", "guarantees"),
    [
        (Sessions, "has_key", lambda _: lambda *_: False, ("G1",)),
        (Lease, "cleared_to_act", lambda _: _at_once, ("G3",)),
        (Lease, "cleared_to_act", lambda _: lambda lease: lease.lane.written(), ("G2: a zombie",)),
        (Lease, "_settle", _without_the_fence, ("G2", "G3")),
        (Relay, "_publish", lambda _: _at_once, ("G5",)),
    ],
)
def test_the_simulator_notices_a_broken_agent(owner, name, sabotage, guarantees):
    with patch.object(owner, name, sabotage(getattr(owner, name))):
        seeds = range(FIRST_SABOTAGE_SEED, FIRST_SABOTAGE_SEED + MAX_SABOTAGE_SEEDS)
        complaints = (complaint for seed in seeds for complaint, _ in simulate(seed).failures)
        assert any(guarantee in complaint for complaint in complaints for guarantee in guarantees)


def test_g1_a_failing_disk_stops_the_worker_and_makes_no_dead_letter():
    with patch.object(Store, "row_with_key", side_effect=sqlite3.OperationalError("disk I/O error")):
        world = simulate(0, {})
    assert str(world.failures[0][1]).endswith(".sqlite: disk I/O error")
    assert not world.broker.fetch(world.broker.topics.dead_letters, world.broker.topics.partition_of("/a"))


def test_g5_a_turn_whose_session_keeps_breaking_ends_with_a_notice():
    def crash(*_):
        raise RuntimeError("a fault in the core")

    with patch.dict(TRANSITIONS, {ModelAnswered: [crash]}), patch("headrace_agent.runner.logger"):
        worlds = [simulate(seed, {}) for seed in range(3)]
    for world in worlds:
        check(world, "with a broken core")
    assert any(world.seen["turn.failed"] for world in worlds)
