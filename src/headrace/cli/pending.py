"""Commands for what sessions are waiting for: schedules and approvals."""

from collections.abc import Iterator
from typing import Annotated, Any

from typer import Argument, Option, Typer

from headrace.cli.api import Api, stream_route
from headrace.cli.display import AsJson, local_time, show
from headrace.errors import HeadraceError
from headrace.legible import legible

schedules = Typer(help="Make, list and cancel schedules.", no_args_is_help=True)
approvals = Typer(help="List and decide on tool calls that wait for permission.", no_args_is_help=True)

Prefix = Annotated[str, Argument(help="Only paths that start with this.")]


@schedules.command()
def add(
    path: str,
    task: str,
    at: Annotated[str | None, Option(help="Once, at an ISO date and time.")] = None,
    cron: Annotated[str | None, Option(help="Again and again, by five cron fields.")] = None,
    timezone: Annotated[str | None, Option(help="An IANA name. Default: the owner's.")] = None,
    as_json: AsJson = False,
) -> None:
    """Wake a session later. Prints the schedule's id."""
    event = _append(path, "schedule.created", {"task": task, "at": at, "cron": cron, "timezone": timezone})
    show(event, [event["payload"]["id"]], as_json)


@schedules.command("list")
def list_schedules(prefix: Prefix = "", as_json: AsJson = False) -> None:
    """List schedules."""
    _list("schedules", prefix, as_json, "{id}  {path}  {when}  {cron}  {task}", "due_at")


@schedules.command()
def cancel(schedule_id: Annotated[str, Argument(metavar="ID")]) -> None:
    """Cancel a schedule."""
    _append(_path_of("schedules", "id", schedule_id), "schedule.cancelled", {"id": schedule_id})


@approvals.command("list")
def list_approvals(prefix: Prefix = "", as_json: AsJson = False) -> None:
    """List calls that wait for permission."""
    _list(
        "approvals", prefix, as_json, "{approval_id}  {path}  until {when}  {name} {arguments}", "expires_at"
    )


@approvals.command()
def approve(approval_id: Annotated[str, Argument(metavar="ID")]) -> None:
    """Let a call run."""
    _decide(approval_id, approved=True)


@approvals.command()
def deny(approval_id: Annotated[str, Argument(metavar="ID")]) -> None:
    """Refuse a call."""
    _decide(approval_id, approved=False)


def _decide(approval_id: str, *, approved: bool) -> None:
    path = _path_of("approvals", "approval_id", approval_id)
    _append(path, "approval.decided", {"approval_id": approval_id, "approved": approved})


def _append(path: str, event_type: str, payload: dict[str, Any]) -> Any:
    event = Api().call(
        "POST", stream_route(path), body={"type": event_type, "payload": payload}, wait="commit", timeout=20
    )
    if "offset" not in event:
        raise HeadraceError(
            "Kafka has the request, but the session has not taken it; see `headrace dead-letters`"
        )
    return event


def _pending(kind: str, prefix: str) -> Iterator[dict[str, Any]]:
    api, after = Api(), ""
    while after is not None:
        page = api.call("GET", f"/{kind}", prefix=prefix, after=after)
        yield from page[kind]
        after = page["next"]


def _path_of(kind: str, field: str, wanted: str) -> str:
    paths = [str(item["path"]) for item in _pending(kind, "") if item[field] == wanted]
    if len(paths) != 1:
        raise HeadraceError(
            f"{len(paths) or 'none'} of the {kind} have the id {wanted}; see `headrace {kind} list`"
        )
    return paths[0]


def _list(kind: str, prefix: str, as_json: bool, line: str, time_field: str) -> None:
    items = list(_pending(kind, prefix))
    lines = (line.format(**item, when=local_time(item[time_field])) for item in items)
    show(items, (legible(text).replace("\n", " ") for text in lines), as_json)
