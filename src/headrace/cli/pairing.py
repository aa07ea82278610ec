"""`headrace pair`: who may talk to the agent in a chat."""

from typing import Annotated
from urllib.parse import quote

from typer import Argument, Option, Typer

from headrace.cli.api import Api
from headrace.cli.display import AsJson, plain, show

pair = Typer(help="Let people talk to the agent in a chat.", no_args_is_help=True, rich_markup_mode=None)


@pair.command("list")
def list_pairings(as_json: AsJson = False) -> None:
    """List the codes that wait for approval, and the people who are paired."""
    pairings = Api().call("GET", "/pairings")
    rows = [(f"code {request['code']}", request) for request in pairings["pending"]]
    rows += [("owner" if person["is_owner"] else "paired", person) for person in pairings["approved"]]
    lines = (f"{state:<13}  {person['sender']:<22}  {person['name']}".rstrip() for state, person in rows)
    show(pairings, lines, as_json)


@pair.command()
def approve(
    code: str,
    owner: Annotated[bool, Option("--owner", help="This is you: use the owner's files and memory.")] = False,
) -> None:
    """Let in the person who was given this code."""
    person = Api().call("POST", "/pairings", body={"code": code, "is_owner": owner})
    print(plain(f"Paired {person['sender']} {person['name']}".rstrip()))


@pair.command()
def revoke(sender: Annotated[str, Argument(help="Such as telegram:42.")]) -> None:
    """Make a paired person a stranger again."""
    Api().call("DELETE", f"/pairings/{quote(sender, safe='')}")
