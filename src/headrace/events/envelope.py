"""The envelope that every record shares, and the base of all payloads."""

from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, field_validator
from pydantic_core import from_json, to_json

PAYLOADS: dict[str, type["Payload"]] = {}
TYPE_PATTERN = r"^\w[\w.:/-]*$"
MAX_TYPE_CHARS = 200


class Value(BaseModel):
    """A frozen part of an event. Its fields are limited to what `avro.py` can describe."""

    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")


class Payload(Value):
    """What happened. A subclass that sets `TYPE` is an event type, with an Avro schema of its own."""

    TYPE: ClassVar[str]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "TYPE" in vars(cls):
            PAYLOADS[cls.TYPE] = cls


class Custom(Payload):
    """An event of a type that a user chose. It is only recorded."""

    TYPE = "custom"
    type: str
    body: str
    """The payload, as JSON."""

    @field_validator("body")
    @classmethod
    def _is_one_line_of_json(cls, body: str) -> str:
        return to_json(from_json(body, allow_inf_nan=False)).decode()


class Event(Value):
    path: str = ""
    """The session. Empty in records about a partition or the whole deployment."""
    incarnation: int | None = None
    """How often the path had been erased. An input that names an older one is dropped."""
    offset: int = 0
    """1, 2, 3… within the session. 0 until the event is journalled."""
    time: int
    """Milliseconds since 1970, UTC."""
    idempotency_key: str | None = None
    """A session takes each key once."""
    cause: int | None = None
    """The offset of the event that led to this one."""
    provenance: str
    """Who sent it, as the server saw: `owner`, `agent`, `channel:telegram`, `service:reply`…"""
    origin: str | None = None
    """Set on a copy: the session where it first happened. Its effects took place there."""
    transfer: str | None = None
    """The fork or import that brought this copy, or that this event closes."""
    payload: Payload

    @property
    def type(self) -> str:
        return self.payload.type if isinstance(self.payload, Custom) else self.payload.TYPE
