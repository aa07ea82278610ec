"""Runs turns on three brokers and nine Headrace processes, while killing and freezing them."""

import argparse
import asyncio
import logging
import shutil
import sys
import tempfile
from pathlib import Path

from tests.chaos.run import Run
from tests.chaos.verdict import MUST_BE_ZERO


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--turns", type=int, default=10_000)
    parser.add_argument("--faults", type=int, default=60)
    parser.add_argument("--seed", type=int, default=1, help="chooses victims and pauses")
    parser.add_argument("--keep", action="store_true", help="keep the logs and data of a run that passes")
    options = parser.parse_args()
    if not 1 <= options.faults <= options.turns:
        parser.error("--faults must be from 1 to the number of turns")
    logging.disable()
    folder = Path(tempfile.mkdtemp(prefix="headrace-chaos-"))
    print(f"Logs and data are in {folder}", flush=True)
    counts = asyncio.run(Run(folder, options.turns, options.faults, options.seed).counts())
    for name in (*sorted(counts.keys() - MUST_BE_ZERO), *MUST_BE_ZERO):
        print(f"{counts[name]:>8,} {name}")
    has_failed = any(counts[name] for name in MUST_BE_ZERO)
    print("FAILED" if has_failed else "Passed")
    if not (has_failed or options.keep):
        shutil.rmtree(folder)
    return has_failed


sys.exit(main())
