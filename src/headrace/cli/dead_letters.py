"""`headrace dead-letters`: what could not be decoded or delivered."""

from typing import Annotated
from urllib.parse import quote

from typer import Argument, Typer

from headrace.cli.api import Api
from headrace.cli.display import AsJson, local_time, plain, show

letters = Typer(help="See and resend what was not delivered.", no_args_is_help=True, rich_markup_mode=None)


@letters.command("list")
def list_letters(as_json: AsJson = False) -> None:
    """List recent dead letters, oldest first."""
    found = Api().call("GET", "/dead-letters")["letters"]
    lines = (
        f"{letter['id']} {local_time(letter['time'])} {letter['path']} {letter['reason']}" for letter in found
    )
    show(found, (" ".join(line.split()) for line in lines), as_json)


@letters.command()
def redrive(ids: Annotated[list[str], Argument(help="From the list, such as 2-17.")]) -> None:
    """Send dead letters to their sessions again. Doing it twice does it once."""
    api = Api()
    for letter_id in ids:
        letter = api.call("POST", f"/dead-letters/{quote(letter_id, safe='')}/redrive")
        print(plain(f"Sent {letter['id']} to {letter['path']}"))
