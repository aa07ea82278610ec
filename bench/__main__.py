"""`python -m bench`."""

import gc
import json
import resource
import shlex
import shutil
import signal
import sys
import tempfile
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
import uvloop
from typer import Argument, Option

from bench import isolation
from bench.errors import NotInstalled
from bench.measures import all_measures
from bench.measures.shapes import SHAPES
from bench.report.conditions import describe_run
from bench.report.files import write_results
from bench.report.markdown import as_markdown
from bench.report.results import Results
from bench.runner import run_measures
from bench.stage import Options, Stage
from bench.systems import SYSTEMS
from bench.systems.restate import Restate

FULL_SECONDS, QUICK_SECONDS = 8, 2
WANTED_OPEN_FILES = 65_536
MEASURES = all_measures()
_LISTING = "\n".join(f"{name:<13} {str(module.__doc__).splitlines()[0]}" for name, module in MEASURES.items())

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


@app.command(epilog=f"\b\n{_LISTING}")
def main(
    measures: Annotated[list[str] | None, Argument(help="Those below, or `all`. Default: shapes.")] = None,
    shapes: Annotated[str, Option(help="A comma list.")] = ",".join(SHAPES),
    systems: Annotated[str, Option(help="A comma list.")] = ",".join(SYSTEMS),
    seconds: Annotated[
        float | None, Option(min=1, help=f"Of each timed load. Default: {FULL_SECONDS}.")
    ] = None,
    repeats: Annotated[int | None, Option(min=1, help="Default: 3 for shapes, and 1 for the rest.")] = None,
    quick: Annotated[bool, Option("--quick", help="Once, briefly, at a tenth of each size.")] = False,
    peers_stream: Annotated[
        bool, Option("--peers-stream", help="Peers stream too, as Headrace does.")
    ] = False,
    out: Annotated[Path, Option(help="Where results go.")] = Path(__file__).parent / "results",
    data: Annotated[Path, Option(exists=True, help="Where systems keep data: a real disk.")] = Path(
        "/var/tmp"
    ),
    installed: Annotated[str, Option(hidden=True)] = "",
) -> None:
    """Measure Headrace and its peers. Exits with 1 if a system fails a check, but not for a missed target."""
    names = list(MEASURES) if measures == ["all"] else _checked(measures or ["shapes"], MEASURES)
    timed_seconds = seconds or (QUICK_SECONDS if quick else FULL_SECONDS)
    options = Options(_checked(shapes.split(","), SHAPES), timed_seconds, quick, peers_stream)
    wanted = _checked(systems.split(","), SYSTEMS)
    if not any(hasattr(MEASURES[name], "compare") for name in names):
        wanted = ["headrace"]

    versions, skipped = json.loads(installed) if installed else _install(wanted)
    if not versions:
        raise typer.Exit(1)
    if Restate.NAME in versions and not isolation.is_isolated():
        # Nothing can be installed from in there, so the outcome goes along.
        isolation.restart_isolated(f"--installed={json.dumps([versions, skipped])}")

    command = shlex.join(["python", "-m", "bench", *(sys.argv[1:-1] if installed else sys.argv[1:])])
    results = Results(describe_run(command, versions.values()), skipped)
    if quick:
        results.conditions["Quick run"] = "systems are barely warm, so its figures prove no target"
    folder = Path(tempfile.mkdtemp(prefix="headrace-bench-", dir=data.resolve()))
    folder.chmod(0o711)  # Postgres may run as another user
    chosen = {name: MEASURES[name] for name in names}
    _prepare_process()
    try:
        stage = Stage(folder, options)
        uvloop.run(run_measures(stage, chosen, list(versions), repeats or (1 if quick else None), results))
    finally:
        write_results(results, out)
        print(f"\n{as_markdown(results)}\nResults are in {out}")
        if results.failures:
            print(f"The logs and data of what failed are in {folder}")
        else:
            shutil.rmtree(folder)
    raise typer.Exit(1 if results.failures else 0)


def _checked(names: list[str], known: Collection[str]) -> list[str]:
    if unknown := [name for name in names if name not in known]:
        raise typer.BadParameter(f"{unknown[0]!r} is not one of {', '.join(known)}")
    return names


def _install(systems: list[str]) -> tuple[dict[str, str], dict[str, str]]:
    """The versions of those that can run, and why the others can't."""
    versions, skipped = {}, {}
    for name in systems:
        try:
            versions[name] = SYSTEMS[name].install()
        except NotInstalled as reason:
            skipped[name] = " ".join(str(reason).split())
            print(f"Skipping {name}: {skipped[name]}", file=sys.stderr)
    return versions, skipped


def _prepare_process() -> None:
    # Every model call in flight holds a socket, here and in the system, which inherits the limit.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        files = WANTED_OPEN_FILES if most == resource.RLIM_INFINITY else most
        resource.setrlimit(resource.RLIMIT_NOFILE, (files, most))
    # Or the systems would outlive the run.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    # A full collection here would show as a system's latency.
    gc.freeze()
    gc.set_threshold(100_000)


app(prog_name="python -m bench")
