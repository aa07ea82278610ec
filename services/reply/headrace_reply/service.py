"""The reply service: from `replies` to the chat platforms."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from headrace.channels import Channels
from headrace.kafka.consumer import GroupConsumer
from headrace.kafka.share import Share
from headrace.runtime import Runtime
from headrace_reply.delivery import Courier
from headrace_reply.outbox import Outbox
from headrace_reply.receipts import Receipts


@asynccontextmanager
async def serve(runtime: Runtime) -> AsyncIterator[None]:
    log = runtime.log

    async def deliver_all(share: Share) -> None:
        await Outbox(Courier(log, channels, share, Receipts(log, share), consumer.still_holds)).run()

    consumer: GroupConsumer = GroupConsumer(runtime, "reply", [log.topics.replies], deliver_all)
    runtime.checks["reply"] = consumer.problem
    async with Channels(runtime.config) as channels, runtime.running(consumer.run()):
        yield
