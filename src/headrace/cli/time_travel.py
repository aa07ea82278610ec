"""Commands that fork, replay, export and import sessions."""

import json
import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Annotated, Any

from typer import Argument, FileBinaryRead, Option

from headrace.cli.api import Api, lines_of, stream_route
from headrace.cli.display import AsJson, plain, show
from headrace.errors import HeadraceError

CHUNK_BYTES = 2**20

_VERDICTS = {
    "same": "the same",
    "other_text": "other words",
    "other_calls": "other tool calls",
    "failed": "no answer",
}


def fork(
    path: str,
    at: Annotated[int | None, Option(min=1, help="The last offset to keep. Default: all of them.")] = None,
    to: Annotated[str | None, Option(help="The new path. Default: one under /forks.")] = None,
    as_json: AsJson = False,
) -> None:
    """Continue a session from any offset under a new path, and print that path."""
    forked = Api().call("POST", stream_route(path, "/forks"), at=at, to=to)
    show(forked, [forked["path"]], as_json)


def replay(
    path: str,
    model: Annotated[str | None, Option(help="Default: the one that gave each answer.")] = None,
    prompt: Annotated[
        Path | None, Option(exists=True, dir_okay=False, help="A file with another system prompt.")
    ] = None,
    after: Annotated[int, Option(min=0, help="Start after this offset.")] = 0,
    through: Annotated[int | None, Option(min=1, help="End at this offset.")] = None,
    max_steps: Annotated[int, Option(min=1, help="Each step is one model call.")] = 100,
    as_json: AsJson = False,
) -> None:
    """Put recorded requests to another model or prompt, and show where the answers diverge."""
    try:
        system = prompt.read_text("utf-8-sig") if prompt else None
    except UnicodeDecodeError:
        raise HeadraceError(f"{prompt} is not UTF-8") from None
    order = {"model": model, "prompt": system, "after": after, "through": through, "max_steps": max_steps}
    verdicts, cost_usd = Counter[str](), 0.0
    with Api().open("POST", stream_route(path, "/replays"), json=order) as response:
        for step in map(json.loads, lines_of(response)):
            if "error" in step:
                raise HeadraceError(plain(step["error"]))
            if "offset" in step:
                verdicts[step["verdict"]] += 1
                cost_usd += step["replayed"]["usage"]["cost_usd"] if "replayed" in step else 0
                after = step["offset"]
            if as_json:
                print(json.dumps(step), flush=True)
            elif "offset" in step:
                print(plain(_describe(step)), flush=True)
            else:
                counts = "".join(f", {count} {_VERDICTS[verdict]}" for verdict, count in verdicts.items())
                more = f" There are more: add --after {after}." if step["has_more"] else ""
                print(f"{verdicts.total()} steps{counts}. It cost ${cost_usd:.4f}.{more}")
    if verdicts["failed"]:
        raise SystemExit(1)


def export(
    file: Annotated[
        Path, Argument(dir_okay=False, help="Such as backup.jsonl.gz, or - for standard output.")
    ],
    paths: Annotated[
        list[str] | None, Argument(help="Only these, and what is below them. Default: everything.")
    ] = None,
) -> None:
    """Write sessions, memory and their prompts to a file."""
    if str(file) == "-" and sys.stdout.isatty():
        raise HeadraceError("an export is not text; name a file, or use a pipe")
    with Api().open("GET", "/export", params={"path": paths or []}) as response:
        if str(file) == "-":
            sys.stdout.buffer.writelines(response.iter_bytes())
            return
        try:
            _save(file, response.iter_bytes())
        except OSError as error:
            raise HeadraceError(f"can't write {file}: {error.strerror}") from None
    print(f"Wrote {file.stat().st_size:,} bytes to {file}.")


def import_(
    file: Annotated[FileBinaryRead, Argument(help="From `headrace export`, or - for standard input.")],
    as_json: AsJson = False,
) -> None:
    """Restore an export. Sessions that exist stay as they are."""
    chunks = iter(partial(file.read, CHUNK_BYTES), b"")
    with Api().open(
        "POST", "/import", content=chunks, headers={"Content-Type": "application/gzip"}
    ) as response:
        result = json.loads(response.read())
    show(result, _import_report(result), as_json)


def _import_report(result: dict[str, Any]) -> Iterator[str]:
    yield f"Imported {result['sessions']:,} sessions with {result['events']:,} events."
    if result["already_imported"]:
        yield f"{result['already_imported']:,} had been imported before."
    if result["merged"]:
        yield f"The memory of {result['merged']:,} users or groups was added to what they have here."
    if result["kept"]:
        yield f"{result['kept']:,} were left out, as their paths have another history here:"
        yield from (f"  {path}" for path in result["kept_paths"])


def _save(file: Path, chunks: Iterable[bytes]) -> None:
    """Readable by its owner alone. An earlier backup stays until the new one is whole."""
    with NamedTemporaryFile(dir=file.parent, prefix=f".{file.name}.", delete=False) as draft:
        try:
            draft.writelines(chunks)
            draft.flush()
            os.fsync(draft.fileno())
            Path(draft.name).replace(file)
        finally:
            Path(draft.name).unlink(missing_ok=True)


def _describe(step: dict[str, Any]) -> str:
    heading = f"{step['offset']:>4} {_VERDICTS[step['verdict']]}"
    if step["verdict"] == "same":
        return heading
    lines = [f"{heading}, after: {' '.join(step['question'].split())}"]
    replayed = _said(step["replayed"]) if "replayed" in step else [step["failure"]]
    for mark, said in (("-", _said(step["recorded"])), ("+", replayed)):
        lines += (f"     {mark} {line}" for line in said)
    return "\n".join(lines)


def _said(answer: dict[str, Any]) -> list[str]:
    return [*answer["text"].splitlines(), *(f"→ {c['name']} {c['arguments']}" for c in answer["tool_calls"])]
