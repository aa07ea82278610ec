"""Commands that run Headrace."""

import shlex
import shutil
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from headrace.errors import HeadraceError
from headrace.settings import Cluster, Settings, load

if TYPE_CHECKING:
    from headrace.runtime import Runtime


class Service(StrEnum):
    """In the order that they start. They stop in the opposite one."""

    ACKS = "acks"
    REPLY = "reply"
    RAG = "rag"
    AGENT = "agent"
    INGEST = "ingest"


def up() -> None:
    """Run the broker and every service."""
    from headrace.host import host, run_until_stopped

    settings = load(Settings)
    names = ["rag-beside" if service is Service.RAG else service for service in Service]
    run_until_stopped(host(names, settings, _welcome), settings)


def run(service: Service) -> None:
    """Run one service, against HEADRACE_BROKERS."""
    from headrace.host import host, run_until_stopped

    settings = load(Settings)
    if not load(Cluster).brokers:
        raise HeadraceError(
            'HEADRACE_BROKERS is not set; for the embedded broker, run: eval "$(headrace env)"'
        )
    run_until_stopped(host([service], settings, lambda _: print(f"{service} is ready", flush=True)), settings)


def broker() -> None:
    """Run only the embedded broker."""
    from headrace.broker import embedded_broker
    from headrace.host import outlive, run_until_stopped

    settings = load(Settings)

    async def main() -> None:
        async with embedded_broker(settings) as running:
            print(
                f'Kafka is ready at {running.cluster.brokers[0]}. To use it: eval "$(headrace env)"',
                flush=True,
            )
            await outlive(running)

    run_until_stopped(main(), settings)


def env(
    processor: Annotated[
        bool, Option("--processor", help="As the user that has only a processor's rights.")
    ] = False,
) -> None:
    """Print the settings that reach the embedded broker, for a shell to evaluate."""
    from headrace.broker import broker_environment

    for name, value in broker_environment(load(Settings), for_processor=processor).items():
        print(f"export {name}={shlex.quote(value)}")


def _welcome(runtime: "Runtime") -> None:
    from headrace.files import write_private
    from headrace.sign_in import LINK_MINUTES, console_link

    settings = runtime.settings
    # The token stays out of the terminal, and so out of logs and shell history.
    header = settings.home / "authorization"
    write_private(header, f"Authorization: Bearer {settings.owner_token()}\n")
    curl = ["curl", "-sS", "-H", f"@{header}", "-d", "text=Hello", f"{settings.url}/streams/demo?wait=reply"]
    script = Path(sys.executable).with_name("headrace")
    command = "headrace" if shutil.which("headrace") == str(script) else shlex.quote(str(script))
    facts = {**runtime.banner, "Data": str(settings.home)}
    lines = [
        f"Headrace is ready at {settings.url}",
        *(f"  {name}: {value}" for name, value in facts.items()),
        "",
        f"Open the console (for a new link after {LINK_MINUTES} minutes, run `{command} console`):",
        f"  {console_link(settings)}",
        "",
        "Or say hello, then see each step:",
        f"  {shlex.join(curl)}",
        f"  {command} tail /demo",
    ]
    print("\n".join(lines), flush=True)
