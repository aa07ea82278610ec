import asyncio

from headrace.kafka import rounds
from headrace.kafka.lane import Lane
from headrace.kafka.records import Record
from tests.support.deployment import until


class HeldProducer:
    """Each write stays in flight until its partition is let through."""

    def __init__(self):
        self.rounds = rounds.Rounds()
        self.batches = []
        self.may_finish = [asyncio.Event() for _ in range(3)]
        self.lanes = [Lane(self, None, "topic", partition) for partition in range(3)]

    async def write(self, topic, partition, records):
        self.batches.append((partition, [record.key for record in records]))
        await self.may_finish[partition].wait()
        return 0, len(records)

    def add(self, partition, key):
        self.lanes[partition].add(Record(key, b""))
        return self.lanes[partition].written()


async def test_what_arrives_while_a_round_is_in_flight_shares_the_next(monkeypatch):
    monkeypatch.setattr(rounds, "MAX_WAIT_SECONDS", 3600)
    producer = HeldProducer()
    writes = [producer.add(0, b"first")]
    await until(lambda: producer.batches)

    for partition, key in [(1, b"a"), (0, b"b"), (1, b"c")]:
        writes.append(producer.add(partition, key))
        await asyncio.sleep(0.01)
    producer.may_finish[0].set()
    producer.may_finish[1].set()
    await asyncio.gather(*writes)

    assert sorted(producer.batches[1:]) == [(0, [b"b"]), (1, [b"a", b"c"])]


async def test_g7_a_write_that_is_stuck_holds_other_partitions_up_only_once(monkeypatch):
    producer = HeldProducer()
    producer.may_finish[1].set()
    stuck = producer.add(0, b"stuck")
    await until(lambda: producer.batches)

    await producer.add(1, b"a")
    monkeypatch.setattr(rounds, "MAX_WAIT_SECONDS", 3600)
    await producer.add(1, b"b")

    assert not stuck.done()
    producer.may_finish[0].set()
    await stuck
