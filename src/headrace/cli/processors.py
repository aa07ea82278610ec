"""Commands for processors and their tokens."""

import sys
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

from typer import Argument, Option, Typer

from headrace.cli.api import Api
from headrace.cli.display import AsJson, show
from headrace.errors import HeadraceError
from headrace.settings import Cluster, Settings, load

tokens = Typer(help="Issue, list and revoke tokens with limited rights.", no_args_is_help=True)


class Transport(StrEnum):
    KAFKA = "kafka"
    HTTP = "http"


def process(
    file: Annotated[Path, Argument(metavar="FILE.py")],
    over: Annotated[
        Transport | None, Option(case_sensitive=False, help="Default: kafka if HEADRACE_BROKERS is set.")
    ] = None,
) -> None:
    """Run a processor."""
    from headrace.host import run_until_stopped
    from headrace.processors import load_processor
    from headrace.processors.over_http import run_over_http
    from headrace.processors.standalone import run_on_kafka

    settings, cluster, processor = load(Settings), load(Cluster), load_processor(file)
    over = over or (Transport.KAFKA if cluster.brokers else Transport.HTTP)

    @cache
    def say_ready() -> None:
        print(f"{processor.name} is ready, over {over}", flush=True)

    if over is Transport.HTTP:
        run_until_stopped(run_over_http(settings, processor, say_ready), settings)
    elif cluster.brokers:
        run_until_stopped(run_on_kafka(settings, cluster, processor, say_ready), settings)
    else:
        raise HeadraceError(
            'HEADRACE_BROKERS is not set; for the embedded broker, run: eval "$(headrace env --processor)"'
        )


@tokens.command()
def issue(
    name: str,
    prefix: Annotated[list[str], Option(help="A subtree that it may reach, such as /demo. / is all.")],
    read: Annotated[list[str] | None, Option(help="Event types that it may read. * is anything.")] = None,
    append: Annotated[
        list[str] | None, Option(help="Event types that it may append. * matches only custom ones.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print a new token. Options may be repeated, or hold comma lists."""
    rights = {"name": name, "prefixes": _items(prefix), "read": _items(read), "append": _items(append)}
    issued = Api().call("POST", "/tokens", body=rights)
    show(issued, [issued["token"]], as_json)
    if sys.stdout.isatty():
        print("Give it to the processor as HEADRACE_TOKEN. It can't be shown again.", file=sys.stderr)


@tokens.command("list")
def list_tokens(as_json: AsJson = False) -> None:
    """List tokens and their rights."""
    listed = Api().call("GET", "/tokens")["tokens"]
    show(listed, map(_token_line, listed), as_json)


@tokens.command()
def revoke(name: str) -> None:
    """End a token's rights, and its open streams."""
    Api().call("DELETE", f"/tokens/{quote(name, safe='')}")


def _token_line(token: dict[str, Any]) -> str:
    rights = (f"{field} {','.join(token[field]) or '-'}" for field in ("prefixes", "read", "append"))
    return "  ".join((token["name"], *rights))


def _items(values: list[str] | None) -> list[str]:
    return [item.strip() for value in values or () for item in value.split(",") if item.strip()]
