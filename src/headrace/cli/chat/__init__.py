"""`headrace chat`."""

import sys
from typing import Annotated

from typer import Argument

from headrace.cli.api import Api, session_path
from headrace.errors import HeadraceError


def chat(path: Annotated[str, Argument(help="The session to start or continue.")] = "/chat") -> None:
    """Talk to the agent in the terminal."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise HeadraceError("chat needs a terminal; in a script, use `headrace send PATH -`")
    import asyncio

    from headrace.cli.chat.terminal import Terminal

    asyncio.run(Terminal(Api(), session_path(path)).run())
