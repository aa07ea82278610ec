"""The group consumer that the services without a table share."""

import asyncio

from headrace.clock import now_ms
from headrace.events import Event
from headrace.events.delivery import ReplyRequested
from headrace.kafka import share as share_module
from headrace.kafka.consumer import GroupConsumer
from headrace.kafka.records import SCHEMA_HEADER, Record
from tests.channels.rig import running
from tests.support.deployment import until

PATH = "/demo"


class Reader:
    """Notes the texts that it is handed, and finishes those that `finishes` accepts."""

    def __init__(self, rig, finishes=lambda text: True):
        self.texts, self.notes, self.offsets, self.finishes = [], [], [], finishes
        self.consumer = GroupConsumer(rig.runtime, "test", [rig.log.topics.replies], self.work)
        self.running = rig.runtime.running(self.consumer.run())

    async def work(self, share):
        self.notes.append(share.note)
        async for record, event in share.events():
            self.share, text = share, event.payload.text
            self.texts.append(text)
            self.offsets.append(record.offset)
            share.note = f"after {text[:9]}"
            if self.finishes(text):
                share.finish(record.offset)


async def publish(rig, *texts):
    for text in texts:
        event = Event(path=PATH, time=now_ms(), provenance="test", payload=ReplyRequested(text=text))
        await rig.log.store(rig.log.topics.replies, event)


async def test_the_next_holder_starts_at_the_oldest_unfinished_record_with_its_note(cluster_env):
    async with running(cluster_env) as rig:
        await publish(rig, "a", "b", "x" * 2_000_000)
        first, second = Reader(rig, lambda text: text != "b"), Reader(rig)
        async with first.running:
            await until(lambda: len(first.texts) == 3)
        async with second.running:
            await until(lambda: len(second.texts) == 2)

    assert second.texts == ["b", "x" * 2_000_000]
    assert "after a" in second.notes


async def test_a_record_from_a_newer_release_holds_its_partition_and_says_so(cluster_env):
    async with running(cluster_env) as rig:
        lane = rig.log.shared_lane(rig.log.topics.replies, rig.log.topics.partition_of(PATH))
        lane.add(Record(PATH.encode(), b"\0\0\0\0\1", [(SCHEMA_HEADER, b"0123456789abcdef")]))
        await publish(rig, "behind it")
        for reader in (Reader(rig), Reader(rig)):
            async with reader.running:
                await until(lambda reader=reader: "newer release" in (reader.consumer.problem() or ""))
            assert reader.texts == []


async def test_fetching_pauses_while_too_much_is_in_hand(cluster_env, monkeypatch):
    monkeypatch.setattr(share_module, "MAX_RECORDS_IN_HAND", 2)
    async with running(cluster_env) as rig:
        await publish(rig, "a", "b", "c")
        reader = Reader(rig, lambda text: False)
        async with reader.running:
            await until(lambda: len(reader.texts) == 3)
            await publish(rig, "d")
            await asyncio.sleep(0.5)
            assert reader.texts == ["a", "b", "c"]
            reader.share.finish(reader.offsets[1])
            await until(lambda: reader.texts == ["a", "b", "c", "d"])
