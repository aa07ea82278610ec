"""Kafka in memory, behind the real `Log`. Only the producer and the reader are replaced."""

import asyncio
from collections import defaultdict
from functools import cache, lru_cache
from typing import NamedTuple

from headrace.clock import now_ms
from headrace.events.codec import Codec
from headrace.kafka.log import Log
from headrace.kafka.rounds import Rounds
from headrace.kafka.topics import ROLES, Topics
from headrace.settings import Cluster

SESSION_TIMEOUT_SECONDS = 0.2


class Stored(NamedTuple):
    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes
    value: bytes | None
    headers: tuple


class Broker:
    """Answers at once and never fails. It is both a producer and a reader."""

    def __init__(self, partitions):
        self.topics = Topics(
            **{role.replace("-", "_"): f"sim.{role}" for role in ROLES}, partitions=partitions
        )
        self.history = defaultdict(list)
        """Every record by topic and partition, compacted ones included."""
        self.compacted = defaultdict(set)
        self.on_stored = lambda record: None
        self.rounds = Rounds()

    def log(self, client=None):
        log = Log(_cluster(), self.topics, _codec())
        log.producer = log.reader = client or self
        return log

    def store(self, topic, partition, records):
        stored = self.history[topic, partition]
        first = len(stored)
        for key, value, headers in records:
            stored.append(Stored(topic, partition, len(stored), now_ms(), key, value, tuple(headers)))
            self.on_stored(stored[-1])
        return first

    def fetch(self, topic, partition, start=0, stop=None):
        gone = self.compacted[topic, partition]
        return [record for record in self.history[topic, partition][start:stop] if record.offset not in gone]

    def compact(self, topic, partition, before, *, tombstones_too=False):
        """Clean the records before an offset, as Kafka cleans all but its newest segments."""
        records = self.history[topic, partition][:before]
        newest = {record.key: record.offset for record in records}
        self.compacted[topic, partition] |= {
            record.offset
            for record in records
            if newest[record.key] != record.offset or (tombstones_too and record.value is None)
        }

    async def write(self, topic, partition, records):
        return self.store(topic, partition, records), len(records)

    async def read(self, topic, partition, start=0, stop=None):
        await asyncio.sleep(0)
        if batch := self.fetch(topic, partition, start, stop):
            yield batch


@cache
def _cluster():
    return Cluster.model_construct(session_timeout_seconds=SESSION_TIMEOUT_SECONDS)


@cache
def _codec():
    codec = Codec()
    codec.decode = lru_cache(4096)(codec.decode)  # events are frozen, and every reader decodes them again
    return codec
