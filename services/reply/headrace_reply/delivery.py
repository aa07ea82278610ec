"""Delivering one reply.

1. A part's receipt is stored before the chat's next part is sent, so a crash repeats at most one (G6).
2. A wait is stored too, and outlasts a restart.
3. Every reply ends delivered, or failed and in `dead-letters`.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from aiokafka import ConsumerRecord
from prometheus_client import Counter

from headrace.channels import (
    Channel,
    ChannelError,
    Channels,
    Part,
    PermanentError,
    TransientError,
    Unreachable,
)
from headrace.channels.errors import pause_after
from headrace.channels.registry import channel_name
from headrace.clock import now_ms
from headrace.events import Event
from headrace.events.delivery import Offer, Receipt, ReplyDelayed, ReplyDelivered, ReplyFailed, ReplyRequested
from headrace.kafka.log import Log
from headrace.kafka.share import Share
from headrace.logs import place
from headrace.retry import persist
from headrace_reply.receipts import Progress, Receipts

# With the longest backoff, about a day.
MAX_FAILURES_PER_PART = 1500
MAX_BACKOFF_SECONDS = 60
WITHDRAW_TIMEOUT_SECONDS = 5
# Timers can fire a little early, and a retry that is early earns another wait.
CLOCK_GRAIN_MS = 10
# Each of these may have put a copy in the chat.
MAX_UNKNOWN_OUTCOMES_PER_PART = 3
# Longer texts are formatted in a thread, so that other chats don't wait for them (G7).
MAX_INLINE_FORMAT_CHARS = 4000

logger = logging.getLogger(__name__)
_receipts = Counter("headrace_reply_receipts", "Outcomes of sending a part of a reply", ["channel", "type"])


@dataclass(frozen=True, slots=True)
class Delivery:
    record: ConsumerRecord
    event: Event
    reply: ReplyRequested
    position: int
    progress: Progress


@dataclass(frozen=True)
class Courier:
    log: Log
    channels: Channels
    share: Share
    receipts: Receipts
    still_holds: Callable[[Share], Awaitable[bool]]

    async def deliver(self, delivery: Delivery) -> bool:
        """False if the partition was revoked first."""
        channel, progress = self.channels.serving(delivery.event.path), delivery.progress
        parts: list[Part] = []
        try:
            if channel is None:
                raise Unreachable(
                    f"the reply service has no settings for {channel_name(delivery.event.path)}"
                )
            if delivery.reply.withdraws:
                parts = [Part()]
            elif len(delivery.reply.text) > MAX_INLINE_FORMAT_CHARS:
                parts = await asyncio.to_thread(channel.parts, delivery.reply)
            else:
                parts = channel.parts(delivery.reply)
            parts = parts[delivery.reply.first_part :]
            while progress.part < len(parts) and not progress.is_settled:
                if progress.retry_at:
                    await self.share.sleep((progress.retry_at - now_ms()) / 1000)
                if not await self.still_holds(self.share):
                    return False
                await self._store(delivery, await _attempt(channel, delivery, parts))
        except PermanentError as error:
            await self._fail(delivery, channel, error, len(parts))
        except Exception as error:  # a fault in one channel's code must not stop the other chats
            logger.exception("a delivery failed", extra=place(delivery.event))
            fault = PermanentError(f"an internal error ({type(error).__name__})")
            await self._fail(delivery, channel, fault, len(parts))
        return True

    async def _fail(
        self, delivery: Delivery, channel: Channel | None, error: PermanentError, parts: int
    ) -> None:
        reason, part = str(error), delivery.progress.part
        delivered_parts = delivery.reply.first_part + part
        await persist(partial(self.log.reject, delivery.record, reason, delivered_parts))
        failed = ReplyFailed(position=delivery.position, part=part, parts=max(parts, 1), reason=reason)
        await self._store(delivery, failed)
        if channel and not isinstance(error, Unreachable):
            what = "The rest of my reply" if delivered_parts else "My reply"
            try:
                await channel.send(delivery.event.path, Part(f"{what} could not be delivered: {reason}."))
            except Exception as second:
                logger.warning(
                    "the user was not told of the failure: %s", second, extra=place(delivery.event)
                )

    async def _store(self, delivery: Delivery, receipt: Receipt) -> None:
        if isinstance(receipt, ReplyDelayed | ReplyFailed):
            logger.warning("%s: %s", receipt.TYPE, receipt.reason, extra=place(delivery.event))
        await self.receipts.store(delivery.event, receipt, delivery.progress)
        _receipts.labels(channel_name(delivery.event.path), receipt.TYPE).inc()


async def _attempt(channel: Channel, delivery: Delivery, parts: list[Part]) -> Receipt:
    progress, position, part = delivery.progress, delivery.position, parts[delivery.progress.part]
    if delivery.reply.withdraws:
        await _withdraw(channel, delivery.event, delivery.reply.withdraws)
        return ReplyDelivered(position=position)
    try:
        message_id = await channel.send(delivery.event.path, part)
    except TransientError as error:
        if progress.unknown_outcomes + error.outcome_unknown >= MAX_UNKNOWN_OUTCOMES_PER_PART:
            raise PermanentError(f"{error}, so it may or may not have arrived") from None
        if progress.failures + 1 >= MAX_FAILURES_PER_PART:
            raise PermanentError(f"{error}, after {MAX_FAILURES_PER_PART} tries") from None
        pause_seconds = pause_after(error, progress.failures + 1, MAX_BACKOFF_SECONDS)
        return ReplyDelayed(
            position=position,
            part=progress.part,
            parts=len(parts),
            reason=str(error),
            retry_at=now_ms() + int(pause_seconds * 1000) + CLOCK_GRAIN_MS,
            outcome_unknown=error.outcome_unknown,
        )
    offer = None
    if commands := tuple(choice.command for choice in part.choices):
        offer = Offer(message_id=message_id, commands=commands, text=part.text, markup=part.markup)
    return ReplyDelivered(
        position=position, part=progress.part, parts=len(parts), message_id=message_id, offer=offer
    )


async def _withdraw(channel: Channel, event: Event, offer: Offer) -> None:
    """One try, so that no answer waits behind it. A press on a button that stays is told it is stale."""
    try:
        await asyncio.wait_for(channel.withdraw(event.path, offer), WITHDRAW_TIMEOUT_SECONDS)
    except (ChannelError, TimeoutError) as error:
        logger.info("can't remove a message's buttons: %r", error, extra=place(event))
