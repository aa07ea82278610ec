"""Commands that talk to sessions."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any

from typer import Argument, Option

from headrace.cli.api import Api, session_path, stream_route
from headrace.cli.display import AsJson, event_line, local_time, plain, show
from headrace.cli.files import read_text
from headrace.errors import HeadraceError, Unavailable

REPLY_TIMEOUT_SECONDS = 3600
PAGE_LENGTH = 1000


def send(
    path: str,
    text: Annotated[str, Argument(help="The message, or - to read it from standard input.")],
    wait: Annotated[bool, Option(help="Wait for the reply.")] = True,
    key: Annotated[str | None, Option(help="An idempotency key, which makes it safe to send again.")] = None,
    as_json: AsJson = False,
) -> None:
    """Send a message, and print the reply."""
    message = {"text": read_text(text) if text == "-" else text}
    body = {"type": "message.received", "payload": message, "idempotency_key": key}
    query = {"wait": "reply", "timeout": REPLY_TIMEOUT_SECONDS} if wait else {}
    answer = Api().call("POST", stream_route(path), body=body, **query)
    if wait and "text" not in answer:
        raise HeadraceError(f"the message is stored, but has no reply yet; see `headrace tail {path}`")
    if as_json:
        print(json.dumps(answer))
    elif wait:
        print(plain(answer["text"]))
    if answer.get("type") == "turn.failed":
        raise SystemExit(1)


def tail(
    path: Annotated[str | None, Argument(help="Default: the session that was last active.")] = None,
    after: Annotated[int, Option(min=0, help="Start after this offset.")] = 0,
    follow: Annotated[bool, Option(help="Keep printing new events.")] = True,
    new: Annotated[bool, Option("--new", help="Skip what is already stored.")] = False,
    topic: Annotated[
        str | None, Option(help="Read this Kafka topic instead, such as inbox. PATH then only filters.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print a session's events step by step, or a topic's records."""
    if after and (new or topic):
        raise HeadraceError("--after is an offset in one session, so it goes with neither --new nor --topic")
    if topic:
        from headrace.cli.topics import tail_topic

        tail_topic(topic, path and session_path(path), follow=follow, only_new=new, as_json=as_json)
        return
    api = Api()
    path = session_path(path or _latest(api))
    after = api.last_offset(path) if new else after
    for event in _live(api, path, after) if follow else _stored_events(api, path, after):
        print(json.dumps(event) if as_json else event_line(event), flush=True)


def sessions(
    prefix: Annotated[str, Argument(help="Only paths that start with this.")] = "", as_json: AsJson = False
) -> None:
    """List sessions."""
    found = list(_all_sessions(Api(), prefix))
    width = max((len(session["path"]) for session in found), default=0)
    lines = (
        f"{s['path']:<{width}}  {s['status']:<7}  {s['offset']:>6} events  {local_time(s['time'])}"
        for s in found
    )
    show(found, lines, as_json)


def erase(path: str) -> None:
    """Erase a session's history for good."""
    api, route, is_missing = Api(), stream_route(path), False
    with suppress(Unavailable):  # a session can be erased while it is broken, or has no agent
        is_missing = not api.call("GET", route, limit=1)["events"]
    # Even then, since its first input may still be on its way.
    if api.call("DELETE", route):
        print("No agent has taken the erasure yet. It is stored; check later with `headrace sessions`.")
    elif is_missing:
        raise HeadraceError(f"there was no session {session_path(path)} to erase; see `headrace sessions`")


def _all_sessions(api: Api, prefix: str) -> Iterator[dict[str, Any]]:
    after = ""
    while True:
        page = api.call("GET", "/streams", prefix=prefix, after=after, limit=PAGE_LENGTH)
        yield from page["sessions"]
        if not page["has_more"]:
            return
        after = page["sessions"][-1]["path"]


def _stored_events(api: Api, path: str, after: int) -> Iterator[dict[str, Any]]:
    while True:
        page = api.call("GET", stream_route(path), after=after, limit=PAGE_LENGTH)
        yield from page["events"]
        if not page["has_more"]:
            return
        after = page["events"][-1]["offset"]


def _live(api: Api, path: str, after: int) -> Iterator[dict[str, Any]]:
    api.call("GET", stream_route(path), limit=1)  # fail at once if nothing is there to wait for
    return (event for event in api.live(path, after) if "offset" in event)


def _latest(api: Api) -> str:
    if not (found := api.call("GET", "/streams", order="recent", limit=1)["sessions"]):
        raise HeadraceError("there is no session yet; name the path to watch")
    return str(found[0]["path"])
