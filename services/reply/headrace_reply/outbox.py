"""One partition of `replies`: a queue for each chat that has something to send.

Replies to one chat go out in order, and no chat waits for another (G6, G7).
"""

import asyncio
from collections import deque
from typing import NamedTuple

from aiokafka import ConsumerRecord

from headrace.events import Event
from headrace.events.delivery import POSITION_HEADER, ReplyRequested
from headrace.kafka.records import header
from headrace_reply.delivery import Courier, Delivery
from headrace_reply.receipts import Progress

# Past these, a waiting reply is kept as its offset, so one chat can't use up the partition's allowance.
MAX_REPLIES_IN_MEMORY_PER_CHAT = 32
MAX_WAITING_TEXT_CHARS = 20_000


class _Shelved(NamedTuple):
    offset: int
    position: int
    progress: Progress


class Outbox:
    def __init__(self, courier: Courier) -> None:
        self._courier, self._share, self._receipts = courier, courier.share, courier.receipts
        self._queues: dict[str, deque[Delivery | _Shelved]] = {}

    async def run(self) -> None:
        await self._receipts.take_over()
        async with asyncio.TaskGroup() as chats:
            async for record, event in self._share.events():
                if delivery := await self._admit(record, event):
                    self._enqueue(delivery, chats)

    async def _admit(self, record: ConsumerRecord, event: Event) -> Delivery | None:
        """Finishes the record unless something is left to send."""
        stated = header(record, POSITION_HEADER)
        if not (isinstance(event.payload, ReplyRequested) and stated.isdecimal() and len(stated) < 19):
            await self._share.reject(record, "not a reply from the agent; append it to the session instead")
            return None
        position, progress = int(stated), None
        if self._courier.channels.claims(event.path) and not self._receipts.is_repeat(position):
            progress = await self._receipts.progress_of(position)
        self._receipts.advance(record.offset, position)
        if progress is None or progress.is_settled:
            self._share.finish(record.offset)
            return None
        return Delivery(record, event, event.payload, position, progress)

    def _enqueue(self, delivery: Delivery, chats: asyncio.TaskGroup) -> None:
        path, reply = delivery.event.path, delivery.reply
        queue = self._queues.get(path)
        if queue is None:
            self._queues[path] = deque([delivery])
            chats.create_task(self._drain(path))
        elif (
            reply.files
            or len(reply.text) > MAX_WAITING_TEXT_CHARS
            or len(queue) >= MAX_REPLIES_IN_MEMORY_PER_CHAT
        ):
            self._share.shelve(delivery.record.offset)
            queue.append(_Shelved(delivery.record.offset, delivery.position, delivery.progress))
        else:
            queue.append(delivery)

    async def _drain(self, path: str) -> None:
        queue = self._queues[path]
        while queue and not self._share.revoked.is_set():
            waiting = queue.popleft()
            delivery = await self._unshelve(waiting) if isinstance(waiting, _Shelved) else waiting
            if delivery and await self._courier.deliver(delivery):
                self._share.finish(delivery.record.offset)
        del self._queues[path]

    async def _unshelve(self, shelved: _Shelved) -> Delivery | None:
        record = await self._share.fetch_again(shelved.offset)
        event = await self._share.decode(record) if record else None
        if event is None or not isinstance(event.payload, ReplyRequested):
            return None
        return Delivery(record, event, event.payload, shelved.position, shelved.progress)
