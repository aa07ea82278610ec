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
    refresh_at: float = 0
    """Until then, what `show_typing` showed needs no renewing."""
    drafted_at: float = -math.inf
    showing: tuple[int, int] | None = None
    """While typing may be visible: when its signal was sent, and when the platform had it."""
    must_clear: bool = False
    waiting: tuple[int, ActivitySignalled] | None = None
    is_calling: bool = False
    has_ended: bool = False

    def compare_with_reply(self) -> None:
        """A reply clears the typing that came before it, but not a call that it overtook."""
        if self.showing and self.showing[0] <= self.replied_at_ms:
            self.must_clear = self.replied_at_ms <= self.showing[1]
            self.showing, self.refresh_at = None, 0

    def owes_clearing(self) -> bool:
        return self.must_clear or (self.has_ended and self.showing is not None)


class Signals:
    def __init__(self, channels: Channels) -> None:
        self._channels = channels
        self._chats: LRUCache[str, _Chat] = LRUCache(MAX_REMEMBERED_CHATS)
        self._inputs: LRUCache[int, bool] = LRUCache(MAX_REMEMBERED_INPUTS)
        self._calls: set[asyncio.Task[None]] = set()

    def note_reply(self, path: str, time_ms: int) -> None:
        if channel := self._channels.serving(path):
            chat = self._chat(path)
            chat.replied_at_ms = max(chat.replied_at_ms, time_ms)
            chat.compare_with_reply()
            self._attend(channel, path, chat)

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
        chat.has_ended = signal.has_ended
        chat.waiting = None if signal.has_ended else (event.time, signal)
        self._attend(channel, event.path, chat)

    def _attend(self, channel: Channel, path: str, chat: _Chat) -> None:
        has_work = chat.waiting or chat.owes_clearing()
        if has_work and not chat.is_calling and len(self._calls) < MAX_CALLS_IN_FLIGHT:
            chat.is_calling = True
            call = asyncio.create_task(self._show_waiting(channel, path, chat))
            self._calls.add(call)
            call.add_done_callback(self._calls.discard)

    async def aclose(self) -> None:
        for call in self._calls:
            call.cancel()
        await asyncio.gather(*self._calls, return_exceptions=True)

    def _chat(self, path: str) -> _Chat:
        return self._chats.get(path) or self._chats.setdefault(path, _Chat())

    async def _show_waiting(self, channel: Channel, path: str, chat: _Chat) -> None:
        while chat.waiting or chat.owes_clearing():
            try:
                async with asyncio.timeout(CALL_TIMEOUT_SECONDS):
                    outcome = await _next_call(channel, path, chat)
            except Exception as error:
                outcome, is_expected = "failed", isinstance(error, ChannelError | TimeoutError)
                logger.info("a signal to %s failed: %r", path, error, exc_info=not is_expected)
                if isinstance(error, TransientError) and error.retry_after_seconds:
                    chat.quiet_until = monotonic() + error.retry_after_seconds
            _signals.labels(outcome).inc()
        chat.is_calling = False


async def _next_call(channel: Channel, path: str, chat: _Chat) -> str:
    is_quiet = monotonic() < chat.quiet_until
    if chat.owes_clearing() or not chat.waiting:
        chat.must_clear, chat.showing, chat.refresh_at = False, None, 0
        if is_quiet:
            return "dropped"
        await channel.clear_typing(path)
        return "cleared"
    (time_ms, signal), chat.waiting = chat.waiting, None
    is_stale = time_ms <= chat.replied_at_ms or time_ms < now_ms() - MAX_SIGNAL_AGE_MS
    if is_stale or is_quiet or not await _show(channel, path, chat, signal):
        return "dropped"
    chat.showing = time_ms, now_ms()
    chat.compare_with_reply()
    return "shown"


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
    elif now < chat.refresh_at or (signal.draft and now - chat.typed_at < MIN_TYPING_INTERVAL_SECONDS):
        return False
    else:
        chat.typed_at, chat.refresh_at = now, now + channel.typing_refresh_seconds
        await channel.show_typing(path)
    return True
