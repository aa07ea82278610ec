"""Records too large for Kafka travel as parts, followed by a stand-in that lists them.

Parts of a journal record go to `blobs`, and are erased with their session. Parts of any other
record go to that record's own topic and expire with it, so its consumers skip them.
"""

import hashlib

from headrace.clock import now_ms
from headrace.events import Event, Payload
from headrace.events.codec import Codec, Undecodable, current_fingerprint
from headrace.events.plumbing import PartStored, RecordSplit
from headrace.kafka.producer import Producer
from headrace.kafka.reader import Reader
from headrace.kafka.records import SCHEMA_HEADER, Fetched, Record, header, record_of

MAX_VALUE_BYTES = 900_000


def is_part(record: Fetched) -> bool:
    return header(record, SCHEMA_HEADER) == current_fingerprint(PartStored)


def is_stand_in(fingerprint: str) -> bool:
    return fingerprint == current_fingerprint(RecordSplit)


def part_key(key: bytes, sha256: str, index: int) -> bytes:
    return b"%s#%s#%d" % (key, sha256.encode(), index)


async def split(producer: Producer, codec: Codec, record: Record, topic: str, partition: int) -> Record:
    """Write the record's parts to `topic`, and return its stand-in."""
    value = record.value or b""
    sha256 = hashlib.sha256(value).hexdigest()
    offsets = []
    for index, start in enumerate(range(0, len(value), MAX_VALUE_BYTES)):
        part = _event(PartStored(data=value[start : start + MAX_VALUE_BYTES]))
        offset, _ = await producer.write(
            topic, partition, [record_of(codec, part_key(record.key, sha256, index), part)]
        )
        offsets.append(offset)
    stand_in = RecordSplit(
        topic=topic, offsets=tuple(offsets), sha256=sha256, fingerprint=header(record, SCHEMA_HEADER)
    )
    headers = [pair for pair in record.headers if pair[0] != SCHEMA_HEADER]
    return record_of(codec, record.key, _event(stand_in), headers)


async def join(reader: Reader, codec: Codec, stand_in: RecordSplit, partition: int) -> Event:
    wanted = set(stand_in.offsets)
    parts = []
    async for batch in reader.read(
        stand_in.topic, partition, min(wanted, default=0), max(wanted, default=-1) + 1
    ):
        for record in batch:
            if record.offset in wanted:
                part = codec.decode(record.value, header(record, SCHEMA_HEADER)).payload
                parts.append(part.data if isinstance(part, PartStored) else b"")
    value = b"".join(parts)
    if hashlib.sha256(value).hexdigest() != stand_in.sha256:
        raise Undecodable(f"parts of a large record are missing from {stand_in.topic}")
    return codec.decode(value, stand_in.fingerprint)


def _event(payload: Payload) -> Event:
    return Event(time=now_ms(), provenance="log", payload=payload)
