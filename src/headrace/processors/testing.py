"""Run a processor in a test, with no broker and no server.

harness = Harness("ping.py")
[pong] = await harness.append("ping")
assert pong.type == "pong"
"""

from collections import deque
from pathlib import Path
from typing import Any

import orjson
from pydantic_core import to_json

from headrace import events
from headrace.events.inputs import MessageReceived
from headrace.events.late_context import ContextContributed
from headrace.processors.definition import Event, Processor, load_processor
from headrace.processors.engine import States, react
from headrace.rights import own_key, processor_provenance

MAX_REACTIONS = 500


class Harness:
    """One session. Errors in the processor are raised, not retried."""

    def __init__(self, processor: Processor | Path | str, path: str | None = None) -> None:
        self.processor = processor if isinstance(processor, Processor) else load_processor(processor)
        self.path = path or f"{self.processor.prefixes[0].rstrip('/')}/test"
        self.events: list[Event] = []
        self.answers: list[ContextContributed] = []
        self.time = 0
        """Given to each new event. Set it to move the clock."""
        self._states = States(self.processor)
        self._unhandled: deque[Event] = deque()

    @property
    def state(self) -> Any:
        return self._states.of(self.path)

    async def append(self, event_type: str, payload: Any = None, *, provenance: str = "owner") -> list[Event]:
        """Returns what the processor appended, its reactions to its own events included."""
        body = to_json({} if payload is None else payload)
        if kind := events.PAYLOADS.get(event_type):
            body = kind.model_validate_json(body, extra="forbid").model_dump_json().encode()
        first = len(self.events) + 1
        self._journal(Event(event_type, orjson.loads(body), self.path, first, self.time, provenance))
        while self._unhandled:
            if len(self.events) - first > MAX_REACTIONS:
                raise AssertionError(f"{self.processor.name} keeps reacting to its own events")
            event = self._unhandled.popleft()
            await react(self.processor, event, self._states.fold(event), _Outlet(self))
        return self.events[first:]

    async def message(self, text: str, **fields: Any) -> ContextContributed | None:
        """Returns a contributor's answer: its `verdict`, `text` and `sources`."""
        before = len(self.answers)
        await self.append(MessageReceived.TYPE, {"text": text, **fields})
        return self.answers[before] if len(self.answers) > before else None

    def restart(self) -> None:
        """Rebuild the state from the events, as after downtime. Fails if `reduce` is not pure."""
        before, self._states = self.state, States(self.processor)
        for event in self.events:
            if self.processor.covers(event.path):
                self._states.fold(event)
        if self.state != before:
            raise AssertionError(f"replay gave {self.state!r}, but the live run had {before!r}")

    def _journal(self, event: Event) -> None:
        self.events.append(event)
        if self.processor.covers(event.path):
            self._unhandled.append(event)


class _Outlet:
    def __init__(self, harness: Harness) -> None:
        self._harness = harness

    async def append(self, cause: Event, payload: events.Payload, key: str) -> None:
        harness, name = self._harness, self._harness.processor.name
        event = events.Event(
            path=harness.path,
            incarnation=0,
            offset=len(harness.events) + 1,
            time=harness.time,
            idempotency_key=own_key(name, key),
            cause=cause.offset,
            provenance=processor_provenance(name),
            payload=payload,
        )
        if all(earlier.idempotency_key != event.idempotency_key for earlier in harness.events):
            harness._journal(Event.from_journal(event))

    async def contribute(self, message: Event, answer: ContextContributed) -> None:
        self._harness.answers.append(answer)
