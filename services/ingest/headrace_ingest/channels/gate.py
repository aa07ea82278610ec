"""Deciding whose messages reach the agent. A stranger's are stored nowhere, and cause no model call (G10)."""

import asyncio

from prometheus_client import Counter

from headrace.channels import Channel, Incoming
from headrace.clock import now_ms
from headrace.events import Event, Payload
from headrace.events.delivery import ActivitySignalled
from headrace.events.inputs import OWNER_SCOPE, MessageReceived
from headrace.kafka.log import Log
from headrace.paths import checked_path
from headrace_ingest.channels.pairing import Pairings
from headrace_ingest.channels.threads import Threads

messages = Counter("headrace_channel_messages", "Messages from channels and webhooks", ["channel", "outcome"])


class Gate:
    """One channel's `Intake`."""

    def __init__(self, log: Log, channel: Channel, pairings: Pairings, threads: Threads) -> None:
        self._log, self._channel, self._pairings, self._threads = log, channel, pairings, threads
        self._allowed = frozenset(channel.audience.allow + channel.audience.owner)
        self._problem: str | None = None

    def report(self, problem: str | None) -> None:
        self._problem = problem

    def problem(self) -> str | None:
        return self._problem

    async def listen(self) -> None:
        try:
            await self._channel.listen(self)
        except asyncio.CancelledError:
            self.report(None)  # listening has moved to another process, and its troubles with it
            raise

    async def accept(self, incoming: Incoming) -> bool:
        outcome = await self._route(incoming)
        messages.labels(self._channel.name, outcome).inc()
        return outcome == "accepted"

    async def _route(self, incoming: Incoming) -> str:
        sender = f"{self._channel.name}:{incoming.user_id}"
        pairing = self._pairings.approved(sender)
        if not pairing and self._allowed.isdisjoint(("*", incoming.user_id, incoming.group_id)):
            # In a group, everyone would see the code.
            if not incoming.group_id:
                self._pairings.meet(sender, incoming.user_name, incoming.path)
            return "stranger"
        is_owner = incoming.user_id in self._channel.audience.owner or bool(pairing and pairing.is_owner)
        if not incoming.group_id:
            await self._store(incoming, sender, OWNER_SCOPE if is_owner else incoming.scope, is_owner)
            return "accepted"
        async with self._threads.lock(incoming.path):
            has_joined = incoming.is_thread and self._threads.has_joined(incoming.path)
            if not (incoming.is_addressed or has_joined):
                return "overheard"
            incoming = await self._channel.enrich(incoming, is_joining=incoming.is_thread and not has_joined)
            await self._store(incoming, sender, incoming.scope, is_owner)
            if incoming.is_thread:
                await self._threads.join(incoming.path)
        return "accepted"

    async def _store(self, incoming: Incoming, sender: str, scope: str, is_owner: bool) -> None:
        log, said = self._log, incoming.payload
        path, time, provenance = checked_path(incoming.path), now_ms(), f"channel:{self._channel.name}"

        def event(payload: Payload) -> Event:
            return Event(
                path=path, time=time, idempotency_key=incoming.key, provenance=provenance, payload=payload
            )

        if isinstance(said, MessageReceived):
            seen = ActivitySignalled(input_key=incoming.key, message_id=said.message_id, is_first=True)
            log.signal(log.topics.acks, event(seen))
        speaker = {"sender": sender, "scope": scope, "is_owner": is_owner}
        await log.store(log.topics.inbox, event(said.model_copy(update=speaker)))
