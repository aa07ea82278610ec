"""Writing a copied history to a session, through the inbox.

1. The owner takes a copy only at its next offset, and only from the transfer that began the session.
2. A transfer's id depends on what is copied alone, so one that was cut short goes on when it is run again.
3. Copies go a batch at a time, so other sessions' inputs never queue behind a whole history (G7).
"""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Sequence

from headrace.clock import now_ms
from headrace.errors import Unavailable
from headrace.events import Event
from headrace.events.copies import CopyClosed
from headrace.events.delivery import Receipt
from headrace.events.plumbing import PromptStored
from headrace.events.steps import ModelAnswered
from headrace.kafka.log import Log
from headrace_ingest.time_travel.histories import Conflict, Extent, Histories

MAX_STALL_SECONDS = 180

FindPrompt = Callable[[str], Awaitable[PromptStored | None]]


def transfer_id(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


class Transfer:
    def __init__(
        self, log: Log, histories: Histories, target: Extent, name: str, find_prompt: FindPrompt
    ) -> None:
        self._log, self._histories, self._target, self._name = log, histories, target, name
        self._find_prompt = find_prompt
        self._prompts: set[str] = set()
        self._sent = self._confirmed = target.offset

    async def copy(self, batch: Sequence[Event]) -> None:
        """The next events. Those that the target has are left out."""
        await self.confirm()
        batch = [event for event in batch if event.offset > self._sent]
        hashes = {event.payload.prompt for event in batch if isinstance(event.payload, ModelAnswered)}
        prompts = [
            Event(time=now_ms(), idempotency_key=sha256, provenance="owner", payload=prompt)
            for sha256 in hashes - self._prompts
            if (prompt := await self._find_prompt(sha256))
        ]
        self._prompts |= hashes
        await self._send([*prompts, *map(_as_copy, batch)])

    async def close(self, closing: CopyClosed) -> None:
        last = self._sent
        await self._send(
            [Event(offset=last + 1, time=now_ms(), cause=last, provenance="owner", payload=closing)]
        )

    async def confirm(self) -> None:
        """Wait until the owner has committed all that was sent."""
        path, loop = self._target.path, asyncio.get_running_loop()
        deadline = loop.time() + MAX_STALL_SECONDS
        while self._confirmed < self._sent:
            now = await self._histories.extent(path, self._sent)
            if now.incarnation > self._target.incarnation or (now.offset and now.transfer != self._name):
                raise Conflict(f"{path} was written to, or erased, while it was being copied")
            if loop.time() > deadline:
                raise Unavailable(f"{path} took no events after offset {now.offset}; see the dead letters")
            self._confirmed = now.offset

    async def _send(self, events: Sequence[Event]) -> None:
        log, target = self._log, self._target
        address = {"path": target.path, "incarnation": target.incarnation, "transfer": self._name}
        if events:
            await asyncio.gather(*(log.store(log.topics.inbox, e.model_copy(update=address)) for e in events))
            self._sent = events[-1].offset


def _as_copy(event: Event) -> Event:
    # A receipt's key is a position in the original's partition, which a new receipt here may have too.
    key = None if isinstance(event.payload, Receipt) else event.idempotency_key
    return event.model_copy(update={"origin": event.origin or event.path, "idempotency_key": key})
