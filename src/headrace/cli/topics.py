"""A topic's records, decoded, straight from Kafka."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

import orjson
from aiokafka import TopicPartition

from headrace.cli.cluster import find_cluster, quiet_clients
from headrace.cli.display import event_line, plain
from headrace.errors import HeadraceError
from headrace.events.codec import Codec, FromNewerRelease, Undecodable
from headrace.events.plumbing import OwnerAnnounced
from headrace.events.public import as_json
from headrace.kafka.large import is_part
from headrace.kafka.log import Log
from headrace.kafka.records import Fetched
from headrace.kafka.topics import ROLES, existing_topics
from headrace.paths import is_under

MAX_RECORDS_PER_BATCH = 2000
POLL_WAIT_MS = 250


def tail_topic(name: str, path: str | None, *, follow: bool, only_new: bool, as_json: bool) -> None:
    cluster = find_cluster()
    role = name.strip().lower().removeprefix(f"{cluster.topic_prefix.lower()}.")
    if role not in ROLES:
        raise HeadraceError(f"there is no topic {name}; choose from {', '.join(ROLES)}")

    async def main() -> None:
        log = Log(cluster, await existing_topics(cluster), Codec())
        async for record in _records(log, f"{cluster.topic_prefix}.{role}", follow, only_new):
            shown = await _decoded(log, record)
            session = (shown["event"] or {}).get("path") or shown["key"].partition("#")[0]
            if not path or is_under(session, path):
                print(orjson.dumps(shown).decode() if as_json else _line(shown), flush=True)

    quiet_clients()
    asyncio.run(main())


async def _records(log: Log, topic: str, follow: bool, only_new: bool) -> AsyncIterator[Fetched]:
    places = [
        TopicPartition(topic, n) for n in range(1 if topic == log.topics.control else log.topics.partitions)
    ]
    async with log.reader.consumer(
        *places, auto_offset_reset="latest" if only_new else "earliest"
    ) as consumer:
        ends = await consumer.end_offsets(places)
        while follow or any([await consumer.position(place) < end for place, end in ends.items()]):
            batches = await consumer.getmany(timeout_ms=POLL_WAIT_MS, max_records=MAX_RECORDS_PER_BATCH)
            for records in batches.values():
                for record in records:
                    if not is_part(record):
                        yield record


async def _decoded(log: Log, record: Fetched) -> dict[str, Any]:
    shown: dict[str, Any] = {
        "partition": record.partition,
        "offset": record.offset,
        "key": (record.key or b"").decode(errors="replace"),
        "headers": {name: (value or b"").decode(errors="replace") for name, value in record.headers},
        "event": None,
    }
    if record.value is not None:
        try:
            shown["event"] = orjson.loads(orjson.dumps(as_json(await log.decode(record))))
        except (Undecodable, FromNewerRelease, ValueError, OverflowError) as error:
            return shown | {"error": str(error)}
        if shown["event"]["type"] == OwnerAnnounced.TYPE:
            shown["event"]["payload"]["pass_phrase"] = "[redacted]"
    return shown


def _line(shown: dict[str, Any]) -> str:
    event = shown["event"]
    where = f"{shown['partition']}/{shown['offset']:<6} {(event and event['path']) or shown['key']:<16}"
    what = event_line(event) if event else f"({shown.get('error', 'tombstone')})"
    return plain(f"{where} {what}").replace("\n", " ")
