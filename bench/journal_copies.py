"""Fills a journal with copies of one real session, which is far quicker than taking that many turns."""

import logging
import math
from collections.abc import Mapping
from typing import Any

from headrace.events import Event
from headrace.kafka.log import Log, open_log
from headrace.kafka.records import SCHEMA_HEADER, Header, record_of
from headrace.settings import Cluster
from headrace_agent.journal import layout

SESSIONS_PER_FLUSH = 1000
# A copy came from no input and has nothing to relay. Its lease and schema are written afresh.
_NOT_COPIED = (layout.SOURCE_HEADER, layout.RELAY_HEADER, layout.LEASE_HEADER, SCHEMA_HEADER)


async def copy_session(env: Mapping[str, str], path: str, min_records: int) -> tuple[list[str], int]:
    """No agent may be running. Returns the copies' paths, and how many records they have in all."""
    settings: dict[str, Any] = {name.removeprefix("HEADRACE_").lower(): value for name, value in env.items()}
    cluster = Cluster(**{name: settings[name] for name in Cluster.model_fields.keys() & settings.keys()})
    # It warns of a cleartext password on each connection, though these are on loopback.
    logging.getLogger("aiokafka.conn").setLevel(logging.ERROR)
    async with open_log(cluster) as log:
        leases, original = await _read_journal(log, path)
        lanes = [log.shared_lane(log.topics.journal, partition) for partition in range(len(leases))]
        copies = [f"/copy/{number}" for number in range(math.ceil(min_records / len(original)))]
        for count, copy in enumerate(copies, 1):
            partition = log.topics.partition_of(copy)
            lease_header = (layout.LEASE_HEADER, b"%d" % leases[partition])
            for event, headers in original:
                key = layout.event_key(copy, 0, event.offset, leases[partition])
                moved = event.model_copy(update={"path": copy})
                lanes[partition].add(record_of(log.codec, key, moved, [lease_header, *headers]))
            if count % SESSIONS_PER_FLUSH == 0 or count == len(copies):
                for lane in lanes:
                    await lane.written()
    return copies, len(copies) * len(original)


async def _read_journal(log: Log, path: str) -> tuple[list[int], list[tuple[Event, list[Header]]]]:
    """Each partition's lease, and the session's events."""
    leases, events = [0] * log.topics.partitions, []
    for partition in range(log.topics.partitions):
        async for batch in log.reader.read(log.topics.journal, partition):
            for record in batch:
                key = record.key or b""
                if key.startswith(layout.CLAIM):
                    leases[partition] = record.offset
                elif key.startswith(f"{path}#".encode()):
                    headers = [header for header in record.headers if header[0] not in _NOT_COPIED]
                    events.append((await log.decode(record), headers))
    return leases, events
