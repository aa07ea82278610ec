"""`headrace dead-letters`: what could not be decoded or delivered."""

import json
from typing import Annotated
from urllib.parse import quote

from typer import Argument, Typer

from headrace.cli.api import Api
from headrace.cli.display import local_time, plain
from headrace.cli.sessions import AsJson

letters = Typer(help="See and resend what was not delivered.", no_args_is_help=True, rich_markup_mode=None)


@letters.command("list")
def list_letters(as_json: AsJson = False) -> None:
    """List recent dead letters, oldest first."""
    found = Api().call("GET", "/dead-letters")["letters"]
    if as_json:
        print(json.dumps(found))
        return
    for letter in found:
        when = local_time(letter["time"], "%Y-%m-%d %H:%M")
        print(plain(" ".join(f"{letter['id']} {when} {letter['path']} {letter['reason']}".split())))


@letters.command()
def redrive(ids: Annotated[list[str], Argument(help="From the list, such as 2-17.")]) -> None:
    """Send dead letters to their sessions again. Doing it twice does it once."""
    api = Api()
    for letter_id in ids:
        letter = api.call("POST", f"/dead-letters/{quote(letter_id, safe='')}/redrive")
        print(plain(f"Sent {letter['id']} to {letter['path']}"))
