"""The acks service: typing, reactions and drafts.

It also watches `replies`, because a signal that is handled late must not outlive the turn's reply.
"""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from functools import partial

from headrace.channels import Channels
from headrace.errors import HeadraceError
from headrace.kafka.consumer import GroupConsumer
from headrace.kafka.log import Log
from headrace.kafka.share import Share
from headrace.runtime import Runtime
from headrace_acks.signals import Signals

RECALLED_SIGNALS_PER_PARTITION = 500


@asynccontextmanager
async def serve(runtime: Runtime) -> AsyncIterator[None]:
    topics = runtime.log.topics
    async with Channels(runtime.config) as channels, aclosing(Signals(channels)) as signals:
        work = partial(_follow, runtime.log, signals)
        consumer = GroupConsumer(runtime, "acks", [topics.replies, topics.acks], work, first_start="latest")
        runtime.checks["acks"] = consumer.problem
        async with runtime.running(consumer.run()):
            yield


async def _follow(log: Log, signals: Signals, share: Share) -> None:
    if share.topic == log.topics.replies:
        async for record in share.records():
            signals.note_reply((record.key or b"").decode(errors="replace"), record.timestamp)
            share.finish(record.offset)
    else:
        await _recall_inputs(log, signals, share)
        async for record, event in share.events():
            signals.take(event)
            share.finish(record.offset)


async def _recall_inputs(log: Log, signals: Signals, share: Share) -> None:
    """Platforms redeliver most around a restart, and those inputs get no second answer."""
    start = max(share.start - RECALLED_SIGNALS_PER_PARTITION, 0)
    with suppress(HeadraceError):
        async for batch in log.reader.read(share.topic, share.partition, start, share.start):
            for record in batch:
                with suppress(HeadraceError):
                    signals.note_input(await log.decode(record))
