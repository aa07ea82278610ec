"""Showing that the agent is at work. Nothing here is retried, and only a chat's latest signal counts."""

import asyncio
import logging
import math
from dataclasses import dataclass
from time import monotonic

from cachetools import LRUCache
from prometheus_client import Counter

from headrace.channels import Channel, ChannelError, Channels, TransientError
from headrace.clock import now_ms
from headrace.events import Event
from headrace.events.delivery import ActivitySignalled

MAX_SIGNAL_AGE_MS = 5000
CALL_TIMEOUT_SECONDS = 5
MIN_DRAFT_INTERVAL_SECONDS = 0.8
MIN_TYPING_INTERVAL_SECONDS = 1.5
MAX_CALLS_IN_FLIGHT = 256
MAX_REMEMBERED_CHATS = 20_000
MAX_REMEMBERED_INPUTS = 50_000

logger = logging.getLogger(__name__)
_signals = Counter("headrace_ack_signals", "Signals that were shown in a chat, or not", ["outcome"])


@dataclass(slots=True)
class _Chat:
    replied_at_ms: int = 0
    """When the latest reply was published."""
    quiet_until: float = 0
    typed_at: float = -math.inf
    drafted_at: float = -math.inf
    waiting: tuple[int, ActivitySignalled] | None = None
    is_calling: bool = False


class Signals:
    def __init__(self, channels: Channels) -> None:
        self._channels = channels
        self._chats: LRUCache[str, _Chat] = LRUCache(MAX_REMEMBERED_CHATS)
        self._inputs: LRUCache[int, bool] = LRUCache(MAX_REMEMBERED_INPUTS)
        self._calls: set[asyncio.Task[None]] = set()

    def note_reply(self, path: str, time_ms: int) -> None:
        if self._channels.serving(path):
            chat = self._chat(path)
            chat.replied_at_ms = max(chat.replied_at_ms, time_ms)

    def note_input(self, event: Event) -> bool:
        """Whether this announces an input that was announced before, and so is a redelivery."""
        signal = event.payload
        if not (isinstance(signal, ActivitySignalled) and signal.is_first):
            return False
        key = hash((event.path, signal.input_key))
        is_known = key in self._inputs
        self._inputs[key] = True
        return is_known

    def take(self, event: Event) -> None:
        signal, channel = event.payload, self._channels.serving(event.path)
        if channel is None or not isinstance(signal, ActivitySignalled) or self.note_input(event):
            return
        chat = self._chat(event.path)
        if signal.has_ended:
            chat.waiting = None
            return
        chat.waiting = event.time, signal
        if not chat.is_calling and len(self._calls) < MAX_CALLS_IN_FLIGHT:
            chat.is_calling = True
            call = asyncio.create_task(self._show_waiting(channel, event.path, chat))
            self._calls.add(call)
            call.add_done_callback(self._calls.discard)

    async def aclose(self) -> None:
        for call in self._calls:
            call.cancel()
        await asyncio.gather(*self._calls, return_exceptions=True)

    def _chat(self, path: str) -> _Chat:
        return self._chats.get(path) or self._chats.setdefault(path, _Chat())

    async def _show_waiting(self, channel: Channel, path: str, chat: _Chat) -> None:
        while chat.waiting:
            (time_ms, signal), chat.waiting = chat.waiting, None
            is_stale = time_ms <= chat.replied_at_ms or time_ms < now_ms() - MAX_SIGNAL_AGE_MS
            outcome = "dropped"
            try:
                if not is_stale and monotonic() >= chat.quiet_until:
                    async with asyncio.timeout(CALL_TIMEOUT_SECONDS):
                        outcome = "shown" if await _show(channel, path, chat, signal) else "dropped"
            except Exception as error:
                outcome, is_expected = "failed", isinstance(error, ChannelError | TimeoutError)
                logger.info("a signal to %s failed: %r", path, error, exc_info=not is_expected)
                if isinstance(error, TransientError) and error.retry_after_seconds:
                    chat.quiet_until = monotonic() + error.retry_after_seconds
            _signals.labels(outcome).inc()
        chat.is_calling = False


async def _show(channel: Channel, path: str, chat: _Chat, signal: ActivitySignalled) -> bool:
    now = monotonic()
    if signal.is_first:
        chat.typed_at = now
        await channel.show_seen(path, signal.message_id)
    elif signal.draft.strip() and channel.has_drafts(path):
        if now - chat.drafted_at < MIN_DRAFT_INTERVAL_SECONDS:
            return False
        chat.drafted_at = now
        await channel.show_draft(path, signal.input_key, signal.draft)
    elif signal.draft and now - chat.typed_at < MIN_TYPING_INTERVAL_SECONDS:
        return False
    else:
        chat.typed_at = now
        await channel.show_typing(path)
    return True
