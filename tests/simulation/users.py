"""What simulated users and processors send."""

import asyncio
from typing import get_args

from headrace.clock import now_ms
from headrace.events import Custom, Event
from headrace.events.context import SessionConfigured
from headrace.events.copies import SessionForked
from headrace.events.inputs import AgentTriggered, CommandReceived, MessageReceived, SessionErased
from headrace.events.late_context import ContextContributed, ContributorAnnounced, Verdict
from headrace.events.schedules import ScheduleCreated
from headrace.kafka.records import Record, record_of

PATHS = ("/a", "/b", "/c")
_COMMANDS = ("stop", "stop", "new", "compact", "status")


async def use(world):
    random, broker = world.random, world.broker
    codec, paths, sent = broker.log().codec, PATHS[: random.randint(1, len(PATHS))], []
    for number in range(random.randint(2, 9)):
        await asyncio.sleep(random.choice((0, 0.003, 0.03, 0.1, 0.4)) * random.random())
        path = random.choice(paths)
        if sent and world.happens("repeated input", 0.1):
            path, record = random.choice(sent)
        elif world.witness.committed[path, 0] and world.happens("fork", 0.05):
            _fork(world, path, f"/fork{number}")
            continue
        elif world.happens("damaged input", 0.02):
            record = Record(path.encode(), b"not Avro")
        else:
            payload = _payload(world, path)
            if isinstance(payload, SessionErased) and random.random() < 0.3:
                path = random.choice([p for p, _ in world.witness.committed if "/sub/" in p] or [path])
            event = Event(
                path=path, time=now_ms(), idempotency_key=f"k{number}", provenance="owner", payload=payload
            )
            record = record_of(codec, path.encode(), event)
            sent.append((path, record))
        broker.store(broker.topics.inbox, broker.topics.partition_of(path), [record])


def _fork(world, source, path):
    broker, events = world.broker, world.witness.committed[source, 0]
    at = world.random.randint(1, len(events))
    closing = Event(offset=at + 1, time=now_ms(), provenance="owner", payload=SessionForked(source=source))
    for event in (*(event.model_copy(update={"origin": source}) for event in events[:at]), closing):
        copy = event.model_copy(update={"path": path, "incarnation": 0, "transfer": path})
        record = record_of(broker.log().codec, path.encode(), copy)
        broker.store(broker.topics.inbox, broker.topics.partition_of(path), [record])


def _payload(world, path):
    random = world.random
    if (asked := world.witness.approval_ids[path]) and random.random() < 0.7:
        return CommandReceived(name=random.choice(("approve", "approve", "deny")), argument=asked.pop())
    match random.choices(range(7), (55, 15, 8, 6, 5, 8, 3))[0]:
        case 0:
            return MessageReceived(
                text="Hello " * random.choice((1, 1, 1, 400)), hold_ms=random.choice((0, 0, 50))
            )
        case 1:
            return CommandReceived(name=random.choice(_COMMANDS))
        case 2:
            return SessionConfigured(steering=random.choice(("steer", "queue", "interrupt")))
        case 3:
            return AgentTriggered(text="Wake up")
        case 4:
            return ScheduleCreated(id="s", task="Later", due_at=now_ms() + random.choice((0, 300, 300, 3500)))
        case 5:
            return SessionErased()
    return Custom(type="note", body="{}")


def announce_contributor(broker):
    event = Event(time=now_ms(), provenance="processor", payload=ContributorAnnounced(name="rag"))
    for partition in range(broker.topics.partitions):
        broker.store(broker.topics.late_context, partition, [record_of(broker.log().codec, b"", event)])


def contribute(world, message):
    if not world.is_stormy:
        return
    broker, verdict = world.broker, world.random.choice(get_args(Verdict))
    answer = ContextContributed(name="rag", verdict=verdict, text="A fact")
    event = message.model_copy(update={"cause": message.offset, "payload": answer})
    partition = broker.topics.partition_of(message.path)
    broker.store(broker.topics.late_context, partition, [record_of(broker.log().codec, b"", event)])
