"""`headrace memory`: read and change what is remembered."""

import os
import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from headrace.cli.api import Api
from headrace.cli.display import AsJson, local_time, show
from headrace.cli.files import read_text
from headrace.errors import HeadraceError

app = Typer(help="Read and change what the agent remembers.", no_args_is_help=True)

Scope = Annotated[str, Option(help="The user or group, such as telegram/42.")]
_OWNER = "owner"


@app.command("show")
def show_memory(
    scope: Scope = _OWNER,
    everything: Annotated[bool, Option("--all", help="Also the notes that were distilled.")] = False,
    version: Annotated[int | None, Option(help="Only long-term memory, as it was in this version.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print long-term memory and the daily notes."""
    if version is not None:
        earlier = Api().call("GET", f"/memory/versions/{version}", scope=scope)
        show(earlier, [earlier["text"]], as_json)
        return
    memory = Api().call("GET", "/memory", scope=scope)
    memory["notes"] = [note for note in memory["notes"] if everything or not note["is_distilled"]]
    notes = [f"{n['id']:>5}  {local_time(n['time'])}  {n['text']}" for n in memory["notes"]]
    lines = [f"Long-term memory, version {memory['version']}:", memory["long_term"] or "(empty)"]
    lines += ["", "Notes:", *(notes or ["(none)"])]
    if memory["is_distilling_paused"]:
        lines += ["", f"Distilling kept failing, and is paused. See `headrace tail /_scopes/{scope}`."]
    show(memory, lines, as_json)


@app.command()
def add(text: str, scope: Scope = _OWNER, as_json: AsJson = False) -> None:
    """Add a note. Prints its id."""
    note = Api().call("POST", "/memory/notes", body={"text": text}, scope=scope)
    show(note, [str(note["id"])], as_json)


@app.command()
def edit(
    file: Annotated[str | None, Argument(help="The new text, or - for standard input.")] = None,
    base: Annotated[int, Option(help="With a file: the version that it replaces, as `show` gave it.")] = 0,
    scope: Scope = _OWNER,
    as_json: AsJson = False,
) -> None:
    """Rewrite long-term memory, in $EDITOR or from a file. Refused if it changed meanwhile."""
    api = Api()
    if file:
        _save(api, scope, read_text(file), base, as_json, "--base must be the version that `show` gives")
        return
    memory = api.call("GET", "/memory", scope=scope)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".md", delete=False) as draft:
        print(memory["long_term"], file=draft)
    _run_editor(draft.name)
    if (text := read_text(draft.name)).strip() == memory["long_term"]:
        show({"text": memory["long_term"], "version": memory["version"]}, ["Nothing changed."], as_json)
    else:
        _save(api, scope, text, memory["version"], as_json, f"your text is in {draft.name}")
    Path(draft.name).unlink()


@app.command()
def forget(
    note: Annotated[int, Argument(metavar="ID", min=1)], scope: Scope = _OWNER, as_json: AsJson = False
) -> None:
    """Withdraw a note. What was distilled from it stays until you edit long-term memory."""
    Api().call("DELETE", f"/memory/notes/{note}", scope=scope)
    show({"id": note}, [f"Forgot note {note}."], as_json)


@app.command()
def history(scope: Scope = _OWNER, as_json: AsJson = False) -> None:
    """List the versions of long-term memory."""
    versions = Api().call("GET", "/memory/versions", scope=scope)
    lines = [
        f"{v['number']:>5}  {local_time(v['time'])}  {v['author']:<12}  {v['chars']:,} characters"
        for v in versions
    ]
    show(versions, lines or ["Long-term memory has not been written yet."], as_json)


@app.command()
def restore(version: Annotated[int, Argument(min=1)], scope: Scope = _OWNER, as_json: AsJson = False) -> None:
    """Make an earlier version of long-term memory the latest."""
    api = Api()
    text = api.call("GET", f"/memory/versions/{version}", scope=scope)["text"]
    latest = api.call("GET", "/memory/versions", scope=scope)[-1]["number"]
    _save(api, scope, text, latest, as_json, "see `headrace memory history`")


def _save(api: Api, scope: str, text: str, base: int, as_json: bool, advice: str) -> None:
    try:
        saved = api.call("PUT", "/memory", body={"text": text, "version": base}, scope=scope)
    except HeadraceError as error:
        raise HeadraceError(f"{error}; {advice}") from None
    show(saved, [f"Saved as version {saved['version']}."], as_json)


def _run_editor(file: str) -> None:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    try:
        subprocess.run([*shlex.split(editor), file], check=True)
    except (OSError, ValueError, subprocess.CalledProcessError):
        raise HeadraceError(f"not saved: the editor ({editor}) failed; the text is in {file}") from None
