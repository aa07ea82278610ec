"""`headrace service`: keep `up` running, under the user's own service manager."""

import sys
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

from headrace.cli.display import AsJson
from headrace.errors import HeadraceError

if TYPE_CHECKING:
    from headrace.cli.autostart.job import Manager

service = Typer(help="Keep `headrace up` running across crashes and reboots.", no_args_is_help=True)


@service.command()
def install(dry_run: Annotated[bool, Option(help="Only print the service's definition.")] = False) -> None:
    """Install and start the service, with this folder and these settings. Run it again to change them."""
    from headrace.cli.autostart.job import describe_job

    manager, job = _manager(), describe_job()
    if dry_run:
        print(manager.definition(job._replace(environment=dict.fromkeys(job.environment, "…"))), end="")
        return
    advice = manager.install(job)
    print(f"Installed {manager.file}, and started it.")
    print(f"  It reads .env and headrace.toml in {job.folder}")
    print(f"  Copied from this shell: {', '.join(job.environment)}")
    print(f"  Logs: {manager.logs}")
    print(advice or "Check it with `headrace doctor`.")


@service.command()
def uninstall() -> None:
    """Stop and remove the service. Sessions and other data stay."""
    manager = _manager()
    if not manager.file.exists():
        raise HeadraceError(f"no service is installed at {manager.file}")
    manager.uninstall()
    print(f"Stopped the service, and removed {manager.file}")


@service.command()
def status(as_json: AsJson = False) -> None:
    """Say whether the service is running. Exits with 3 if it is not."""
    import json

    manager = _manager()
    state = manager.state() if manager.file.exists() else "not installed"
    if as_json:
        print(json.dumps({"state": state, "file": str(manager.file), "logs": manager.logs}))
    else:
        print(f"{state}\nLogs: {manager.logs}" if manager.file.exists() else state)
    if state != "running":
        raise SystemExit(3)


def _manager() -> "Manager":
    from headrace.cli.autostart.launchd import Launchd
    from headrace.cli.autostart.systemd import Systemd

    return Launchd() if sys.platform == "darwin" else Systemd()
