"""Outside programs that some tests need. `.ci/run` installs them."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".tools"


def program(name):
    """Its path. If it is missing the test is skipped, or fails under HEADRACE_TEST_ALL_PROGRAMS=1."""
    found = shutil.which(name, path=os.pathsep.join([str(TOOLS / "conda/bin"), *os.get_exec_path()]))
    return found or missing(name)


def missing(what):
    reason = f"{what} is not installed; scripts/install_test_tools.sh does that"
    (pytest.fail if os.environ.get("HEADRACE_TEST_ALL_PROGRAMS") == "1" else pytest.skip)(reason)


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, **options)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout
