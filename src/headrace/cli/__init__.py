"""The `headrace` command. Each command imports what it needs when it runs, so `--help` stays quick."""

import os
import sys
import traceback

import typer

from headrace.cli import (
    auditing,
    dead_letters,
    deployments,
    memory,
    pairing,
    pending,
    processors,
    serving,
    sessions,
    time_travel,
)
from headrace.cli.autostart import service
from headrace.cli.chat import chat
from headrace.cli.console import console
from headrace.cli.doctor import doctor
from headrace.errors import HeadraceError
from headrace.redaction import redact
from headrace.settings import read_dotenv

app = typer.Typer(
    help="A durable, event-sourced harness for AI agents.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (serving.up, serving.run, serving.broker, serving.env):
    app.command()(command)
app.command()(doctor)
app.add_typer(service, name="service")
app.command()(console)
app.command()(chat)
app.command()(sessions.send)
app.command()(sessions.tail)
app.command()(sessions.sessions)
app.command()(sessions.erase)
app.command()(auditing.audit)
app.command()(time_travel.fork)
app.command()(time_travel.replay)
app.command()(time_travel.export)
app.command("import")(time_travel.import_)
app.add_typer(memory.app, name="memory")
app.command()(processors.process)
app.command()(deployments.deployments)
app.add_typer(processors.tokens, name="tokens")
app.add_typer(pending.schedules, name="schedules")
app.add_typer(pending.approvals, name="approvals")
app.add_typer(pairing.pair, name="pair")
app.add_typer(dead_letters.letters, name="dead-letters")


def main() -> None:
    status = 1
    try:
        if any("\udc80" <= character <= "\udcff" for argument in sys.argv[1:] for character in argument):
            raise HeadraceError("an argument is not UTF-8 text")
        read_dotenv()
        app()
    except SystemExit as ending:
        status = ending.code if isinstance(ending.code, int) else 1
    except (HeadraceError, PermissionError, FileExistsError, NotADirectoryError) as error:
        print(f"headrace: {redact(str(error))}", file=sys.stderr)
    except Exception:
        print(redact(traceback.format_exc()), file=sys.stderr)
    # A thread that is stuck in a tool, or on a dead broker, must not keep the process alive.
    try:
        sys.stdout.flush()
    finally:
        os._exit(status)
