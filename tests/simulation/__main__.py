"""Runs the simulator over a range of seeds."""

import argparse
import gc
import signal
import sys
import traceback
from collections import Counter

from headrace.kafka.records import SCHEMA_HEADER, header
from tests.simulation.world import simulate, simulating

PROGRESS_EVERY_SEEDS = 1000
MAX_FAILED_SEEDS = 10


def show(world):
    codec = world.broker.log().codec
    for _, records in sorted(world.broker.history.items()):
        for record in records:
            fingerprint = header(record, SCHEMA_HEADER)
            event = fingerprint and codec.decode(record.value, fingerprint)
            what = event and f"{event.type} key={event.idempotency_key} cause={event.cause} {event.payload}"
            place = f"{record.topic}[{record.partition}]@{record.offset}"
            print(f"{record.timestamp % 1_000_000:>6} {place} {record.key.decode()} {what:.200}")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("--seeds", type=int, default=1000, help="how many to run")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--show", type=int, metavar="SEED", help="run one seed, and print every record")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.seeds) if options.show is None else [options.show]
    seen, failed, interrupts, count = Counter(), [], [], 0
    gc.freeze()
    gc.set_threshold(50_000)
    signal.signal(signal.SIGINT, lambda *_: interrupts.append(True))  # to end with the counts so far
    with simulating():
        for count, seed in enumerate(seeds, start=1):
            world = simulate(seed)
            seen += world.seen
            if options.show is not None:
                show(world)
            for complaint, error in world.failures[:1]:
                failed.append(seed)
                print(
                    f"seed {seed}: {complaint}",
                    *(traceback.format_exception(error) if error else ()),
                    flush=True,
                )
            if len(failed) == MAX_FAILED_SEEDS or interrupts:
                break
            if count % PROGRESS_EVERY_SEEDS == 0:
                print(f"{count:,} seeds", file=sys.stderr, flush=True)
    for what, times in sorted(seen.items()):
        print(f"{times:>12,} {what}")
    print(f"{count:,} seeds, {len(failed)} failed")
    return bool(failed)


sys.exit(main())
