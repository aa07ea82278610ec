"""Turning the body of `POST /streams/{path}` into an input."""

import secrets
from email.message import Message
from typing import Any, TypeVar
from urllib.parse import parse_qs

from fastapi import HTTPException, Request
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import to_json
from starlette.types import Message as AsgiMessage

from headrace.calendar import plan
from headrace.clock import now_ms
from headrace.errors import explain
from headrace.events import PAYLOADS, Custom, Payload
from headrace.events.approvals import ApprovalDecided
from headrace.events.context import SessionConfigured
from headrace.events.delivery import ReplyRequested
from headrace.events.deployed import AgentConfigured, ProcessorConfigured, WebhookConfigured
from headrace.events.envelope import MAX_TYPE_CHARS, TYPE_PATTERN
from headrace.events.inputs import AgentTriggered, CommandReceived, MessageReceived, Utterance, parse_command
from headrace.events.schedules import ScheduleCancelled, ScheduleCreated
from headrace.timezone import owner_timezone
from headrace_ingest.api.documents import parse_json, parse_yaml
from headrace_ingest.bodies import read_body

MAX_BODY_BYTES = 8 * 2**20
MAX_KEY_CHARS = 256
MAX_FORM_FIELDS = 100

YAML_TYPES = ("application/yaml", "application/x-yaml", "text/yaml", "text/x-yaml")

_M = TypeVar("_M", bound=BaseModel)

APPENDABLE: dict[str, type[Payload]] = {
    kind.TYPE: kind
    for kind in (
        MessageReceived,
        AgentTriggered,
        CommandReceived,
        ReplyRequested,
        SessionConfigured,
        ApprovalDecided,
        ScheduleCancelled,
        ProcessorConfigured,
        AgentConfigured,
        WebhookConfigured,
    )
}


class Envelope(BaseModel):
    model_config = ConfigDict(extra="forbid")

    idempotency_key: str | None = Field(default=None, min_length=1, max_length=MAX_KEY_CHARS)
    cause: int | None = Field(default=None, ge=1, lt=2**63, description="The offset that this reacts to.")
    incarnation: int | None = Field(
        default=None,
        ge=0,
        lt=2**63,
        description="That event's. If the session was erased since, this is dropped.",
    )


class Appended(Envelope):
    """An event to append. A type that Headrace doesn't know is recorded with any payload."""

    type: str = Field(pattern=TYPE_PATTERN, max_length=MAX_TYPE_CHARS, examples=["message.received"])
    payload: Any = Field(default_factory=dict, examples=[{"text": "Hello"}])


class ScheduleRequest(BaseModel):
    """What a caller gives for `schedule.created`."""

    id: str | None = Field(default=None, pattern=r"^[\w.-]{1,64}$")
    task: str
    at: str | None = None
    cron: str | None = None
    timezone: str | None = None


async def read_input(request: Request) -> tuple[Payload, Envelope]:
    content_type = Message()
    content_type["Content-Type"] = request.headers.get("content-type", "unknown/unknown")
    media_type = content_type.get_content_type()
    body = await read_body(request, MAX_BODY_BYTES)
    try:
        if media_type == "multipart/form-data":
            return _message(await _multipart_text(request, body)), Envelope()
        text = body.decode(content_type.get_content_charset("utf-8")).removeprefix("\ufeff")
        if media_type == "text/plain":
            return _message(text), Envelope()
        if media_type == "application/x-www-form-urlencoded":
            fields = parse_qs(text, keep_blank_values=True, errors="strict", max_num_fields=MAX_FORM_FIELDS)
            return _message(fields.get("text", [None])[0]), Envelope()
        if media_type == "application/json" or media_type.endswith("+json"):
            return _event(parse_json(text))
        if media_type in YAML_TYPES:
            return _event(parse_yaml(text))
    except (ValueError, LookupError) as error:
        raise HTTPException(400, f"the body is not valid {media_type}: {error}") from None
    raise HTTPException(415, "set Content-Type to application/json, application/yaml, text/plain or a form's")


async def _multipart_text(request: Request, body: bytes) -> str | None:
    async def replay() -> AsgiMessage:
        return {"type": "http.request", "body": body}

    async with Request(request.scope, replay).form(
        max_files=0, max_fields=MAX_FORM_FIELDS, max_part_size=MAX_BODY_BYTES
    ) as form:
        return text if isinstance(text := form.get("text"), str) else None


def _message(text: str | None) -> Payload:
    if text is None:
        raise HTTPException(422, "the form has no `text` field; for JSON, set Content-Type: application/json")
    return _payload(MessageReceived.TYPE, {"text": text})


def _event(document: Any) -> tuple[Payload, Envelope]:
    if not isinstance(document, dict):
        raise HTTPException(422, "the body must be an object with `type` and `payload`")
    try:
        appended = Appended.model_validate(document)
    except ValidationError as error:
        raise HTTPException(422, explain(error)) from None
    return _payload(appended.type, appended.payload), appended


def _payload(event_type: str, fields: Any) -> Payload:
    if event_type == ScheduleCreated.TYPE:
        return _schedule(_validated(ScheduleRequest, fields))
    if event_type not in APPENDABLE:
        if event_type in PAYLOADS and event_type != Custom.TYPE:
            raise HTTPException(403, f"only Headrace itself writes {event_type}")
        return Custom(type=event_type, body=to_json(fields).decode())
    if event_type == AgentTriggered.TYPE and not _only_has(fields, AgentTriggered):
        return AgentTriggered(text=to_json(fields).decode())
    payload = _validated(APPENDABLE[event_type], fields)
    if isinstance(payload, ReplyRequested) and (fault := payload.fault()):
        raise HTTPException(422, fault)
    if isinstance(payload, MessageReceived):
        if not payload.text.strip():
            raise HTTPException(422, "the message has no text")
        if command := parse_command(payload.text):
            speaker = payload.model_dump(include=set(Utterance.model_fields))
            return CommandReceived(name=command[0], argument=command[1], **speaker)
    return payload


def _validated(shape: type[_M], fields: Any) -> _M:
    try:
        return shape.model_validate_json(to_json(fields), extra="forbid")
    except ValidationError as error:
        raise HTTPException(422, explain(error, "payload.")) from None


def _schedule(asked: ScheduleRequest) -> Payload:
    schedule_id, timezone = asked.id or secrets.token_hex(4), asked.timezone or owner_timezone()
    try:
        return plan(schedule_id, asked.task, asked.at, asked.cron, timezone, now_ms())
    except ValueError as error:
        raise HTTPException(422, str(error)) from None


def _only_has(fields: Any, kind: type[Payload]) -> bool:
    return isinstance(fields, dict) and fields.keys() <= kind.model_fields.keys()
