"""Each guarantee, violated on purpose, and what must not be taken for a violation."""

import pytest

from headrace.audit import audit
from headrace.clock import now_ms
from headrace.events import Event
from headrace.events.delivery import ReplyDelivered, ReplyFailed, ReplyRequested
from headrace.events.inputs import MessageReceived, SessionErased
from headrace.events.plumbing import PartitionCheckpointed, PartitionClaimed
from headrace.events.steps import (
    ModelAnswered,
    ToolCall,
    ToolFinished,
    ToolStarted,
    TurnCompleted,
    TurnFailed,
)
from headrace.kafka.records import Record, record_of
from tests.simulation.memory_log import Broker

PATH = "/telegram/1"
PAY = {"index": 0, "call_id": "c", "name": "pay"}


class Topics:
    """Written by hand, as the services would."""

    def __init__(self):
        self.broker = Broker(1)
        self.log, self.names = self.broker.log(), self.broker.topics
        self.offset = self.incarnation = 0
        self.claim()

    def put(self, topic, name, payload, headers=(), **fields):
        event = Event(time=now_ms(), provenance="test", payload=payload, **fields)
        headers = [(name, str(value).encode()) for name, value in dict(headers).items() if value is not None]
        return self.broker.store(topic, 0, [record_of(self.log.codec, name.encode(), event, headers)])

    def claim(self):
        count = len(self.broker.history[self.names.journal, 0])
        self.lease = self.put(self.names.journal, f"claim#{count}", PartitionClaimed(worker="", partitions=1))

    def checkpoint(self, watermark=-1, relayed=-1):
        self.put(
            self.names.journal, "checkpoint#0", PartitionCheckpointed(watermark=watermark, relayed=relayed)
        )

    def send(self, key, payload=None):
        return self.put(
            self.names.inbox, PATH, payload or MessageReceived(text="Hi"), path=PATH, idempotency_key=key
        )

    def journal(self, payload, *, offset=None, lease=None, source=None, due=0, **fields):
        self.offset = self.offset + 1 if offset is None else offset
        return self.put(
            self.names.journal,
            f"{PATH}#{self.incarnation}#{self.offset}#{self.lease if lease is None else lease}",
            payload,
            {"source": source, "due": due},
            path=PATH,
            incarnation=self.incarnation,
            offset=self.offset,
            **fields,
        )

    def receive(self, key):
        self.journal(MessageReceived(text="Hi"), source=self.send(key), idempotency_key=key)
        return self.offset

    def call_tool(self, **start):
        calls = (ToolCall(id="c", name="pay", arguments="{}"),)
        self.journal(ModelAnswered(model="m", tool_calls=calls), cause=self.receive("a"))
        self.journal(ToolStarted(**PAY, **start), cause=2)

    def turn(self, key):
        """Returns the reply's position and offset."""
        self.journal(ModelAnswered(model="m", text="Hello"), cause=self.receive(key))
        return self.journal(TurnCompleted(text="Hello", settles=(key,)), due=None), self.offset

    def publish(self, reply):
        position, offset = reply
        place = {"path": PATH, "incarnation": self.incarnation, "offset": offset}
        self.put(self.names.replies, PATH, ReplyRequested(text="Hello"), {"position": position}, **place)
        return reply

    def deliver(self, reply, kind=ReplyDelivered, **fields):
        self.send(f"receipt:{reply}:{fields}", kind(position=reply[0], **fields))

    def erase(self):
        self.incarnation += 1
        self.journal(SessionErased(), offset=0, source=self.send("erase", SessionErased()), due=None)

    def bury(self, position):
        self.broker.store(
            self.names.journal, 0, [Record(self.broker.history[self.names.journal, 0][position].key, None)]
        )

    async def violations(self, **options):
        report = await audit(self.log, lambda _: True, **options)
        assert all(violation.path == PATH for violation in report.violations)
        return [(violation.guarantee, violation.offset) for violation in report.violations]


@pytest.fixture
def topics():
    return Topics()


async def test_g1_a_lost_input(topics):
    topics.send("lost")
    topics.turn("next")
    (violation,) = (await audit(topics.log, lambda _: True)).violations
    assert (violation.guarantee, violation.path, violation.record) == ("G1", PATH, "sim.inbox[0]@0")


async def test_g1_an_input_that_a_checkpoint_skips(topics):
    topics.checkpoint(watermark=topics.send("lost"))
    assert await topics.violations() == [("G1", None)]


async def test_g1_a_key_taken_twice(topics):
    topics.receive("a"), topics.receive("a")
    assert await topics.violations() == [("G1", 2)]


async def test_g1_an_inbox_record_taken_twice(topics):
    topics.receive("a")
    topics.journal(MessageReceived(text="Hi"), source=0)
    assert await topics.violations() == [("G1", 2)]


async def test_g2_a_model_call_made_again(topics):
    cause = topics.receive("a")
    for _ in range(2):
        topics.journal(ModelAnswered(model="m", text="Hello"), cause=cause)
    assert await topics.violations() == [("G2", 3)]


async def test_g2_a_model_call_ahead_of_a_result(topics):
    topics.call_tool()
    topics.journal(ModelAnswered(model="m", text="Paid"), cause=1)
    assert await topics.violations() == [("G2", 4)]


async def test_g2_a_finished_tool_run_again(topics):
    topics.call_tool()
    for _ in range(2):
        topics.journal(ToolFinished(**PAY, output="paid"), cause=2)
    assert await topics.violations() == [("G2", 5)]


async def test_g2_a_zombies_reply(topics):
    topics.receive("a")
    topics.claim()
    topics.publish((topics.journal(TurnCompleted(text="Hello"), lease=0), 2))
    assert await topics.violations() == [("G2", 2)]


@pytest.mark.parametrize("again", [ToolStarted(**PAY), ToolFinished(**PAY, output="paid")])
@pytest.mark.parametrize("is_rerunnable", [False, True])
async def test_g3_a_side_effect_run_again_after_a_takeover(topics, again, is_rerunnable):
    topics.call_tool(is_rerunnable=is_rerunnable)
    topics.claim()
    topics.journal(again, cause=2)
    assert await topics.violations() == ([] if is_rerunnable else [("G3", 4)])


@pytest.mark.parametrize(("place", "offset"), [({"offset": 3}, 3), ({"offset": 1}, 1), ({"lease": 99}, 2)])
async def test_g4_a_gap_a_repeat_or_an_unclaimed_lease(topics, place, offset):
    topics.receive("a")
    topics.journal(MessageReceived(text="Hi"), **place)
    assert await topics.violations() == [("G4", offset)]


@pytest.mark.parametrize(("is_compacted", "offset"), [(False, 2), (True, 3)])
async def test_g4_an_event_removed_without_an_erasure(topics, is_compacted, offset):
    topics.turn("a")
    topics.bury(2)
    if is_compacted:
        topics.broker.compact(topics.names.journal, 0, 99)
    assert await topics.violations() == [("G4", offset)]


async def test_g5_a_turn_that_nobody_will_resume(topics):
    topics.journal(ModelAnswered(model="m"), cause=topics.receive("a"), due=None)
    assert await topics.violations() == [("G5", 1)]


async def test_g5_a_silent_failure(topics):
    topics.receive("a")
    topics.journal(TurnFailed(text="", settles=("a",)))
    assert await topics.violations() == [("G5", 2)]


async def test_g5_an_answer_that_the_relay_skipped(topics):
    topics.checkpoint(relayed=topics.turn("a")[0])
    assert await topics.violations() == [("G5", 3)]


@pytest.mark.parametrize("is_sent_late", [False, True])
async def test_g6_a_reply_skipped_or_overtaken(topics, is_sent_late):
    first, second = topics.publish(topics.turn("a")), topics.publish(topics.turn("b"))
    topics.deliver(second)
    if is_sent_late:
        topics.deliver(first)
    assert await topics.violations() == [("G6", 3)]


async def test_g6_parts_out_of_order(topics):
    topics.deliver(topics.publish(topics.turn("a")), part=1, parts=2)
    assert await topics.violations() == [("G6", 3)]


async def test_g6_replies_published_out_of_order(topics):
    first, second = topics.turn("a"), topics.turn("b")
    topics.publish(second), topics.publish(first)
    assert await topics.violations() == [("G6", 3)]


async def test_work_in_progress_counts_only_when_all_should_be_settled(topics):
    topics.publish(topics.turn("undelivered"))
    topics.turn("unpublished")
    topics.receive("unanswered")
    topics.send("unread")
    assert await topics.violations() == []
    assert set(await topics.violations(settled=True)) == {("G6", 3), ("G5", 6), ("G5", 7), ("G1", None)}


async def test_repeats_zombies_and_failed_deliveries_are_no_violations(topics):
    first = topics.publish(topics.turn("a"))
    topics.send("a")
    topics.claim()
    topics.journal(MessageReceived(text="From a zombie"), lease=0)
    topics.offset -= 1
    second, third = topics.publish(topics.turn("b")), topics.publish(topics.turn("c"))
    topics.publish(first)
    topics.deliver(first), topics.deliver(second, ReplyFailed, reason="blocked"), topics.deliver(third)
    topics.deliver(first)
    report = await audit(topics.log, lambda _: True)
    assert report.violations == []
    counts = report.counts
    assert (counts.repeated_inputs, counts.fenced_records, counts.repeated_deliveries) == (1, 1, 1)


@pytest.mark.parametrize("buried", [(), (2,), (1, 2, 3, 4)])
async def test_an_erasure_explains_whatever_compaction_has_removed(topics, buried):
    topics.publish(topics.turn("a"))
    topics.receive("unanswered")
    topics.erase()
    topics.checkpoint(watermark=2, relayed=5)
    for position in buried:
        topics.bury(position)
    topics.broker.compact(topics.names.journal, 0, 99)
    assert await topics.violations(settled=True) == []
