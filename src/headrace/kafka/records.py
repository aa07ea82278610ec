"""Kafka records, on their way in and out."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from headrace.events import Event
from headrace.events.codec import Codec

Header = tuple[str, bytes]

SCHEMA_HEADER = "schema"


class Record(NamedTuple):
    key: bytes
    value: bytes | None
    """None is a tombstone."""
    headers: Sequence[Header] = ()


class Fetched(Protocol):
    """A record as aiokafka or Faust hands it over."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Sequence[Header]


def record_of(codec: Codec, key: bytes, event: Event, headers: Sequence[Header] = ()) -> Record:
    value, fingerprint = codec.encode(event)
    return Record(key, value, [(SCHEMA_HEADER, fingerprint.encode()), *headers])


def header(record: Record | Fetched, name: str) -> str:
    """Empty if the record has no such header."""
    for key, value in record.headers:
        if key == name:
            return (value or b"").decode(errors="replace")
    return ""
