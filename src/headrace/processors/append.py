"""The `append` that `after_append` gets."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any, Protocol

from pydantic import ValidationError
from pydantic_core import to_json

from headrace.errors import HeadraceError, explain
from headrace.events import PAYLOADS, Custom, Payload
from headrace.events.envelope import MAX_TYPE_CHARS, TYPE_PATTERN
from headrace.events.inputs import MessageReceived
from headrace.events.late_context import ContextContributed, Verdict, capped
from headrace.processors.definition import Event, Processor
from headrace.retry import persist
from headrace.rights import check_payload, check_type

MAX_KEY_CHARS = 200


class Outlet(Protocol):
    """Where a processor's output goes. Both raise Unavailable if they may be tried again."""

    async def append(self, cause: Event, payload: Payload, key: str) -> None: ...
    async def contribute(self, message: Event, answer: ContextContributed) -> None: ...


class Append:
    """Writes to the session of the event that is being handled, with that event as the cause."""

    def __init__(self, processor: Processor, event: Event, outlet: Outlet) -> None:
        self._processor, self._event, self._outlet = processor, event, outlet
        self._counts: Counter[str] = Counter()
        self.owes_answer = processor.contributes and event.type == MessageReceived.TYPE and not event.origin

    async def __call__(self, event_type: str, payload: Any = None, *, key: str | None = None) -> None:
        """Append an event. It counts once, however often this event is handled.

        With a `key` of your own, it counts once in the whole session.
        """
        built = payload_of(event_type, {} if payload is None else payload)
        if key is None:
            self._counts[event_type] += 1
            key = f"{self._event.offset}:{event_type}:{self._counts[event_type]}"
        elif not 1 <= len(key) <= MAX_KEY_CHARS:
            raise HeadraceError(f"a key has 1 to {MAX_KEY_CHARS} characters")
        await persist(partial(self._outlet.append, self._event, built, key))

    async def context(self, text: str, sources: Sequence[str] = ()) -> None:
        """Give the model this text with the message, marked as data."""
        await self._answer("context" if text.strip() else "pass", text, sources)

    async def flag(self, reason: str) -> None:
        """Let the message through, with a warning to the model."""
        await self._answer("flag", reason)

    async def block(self, reason: str) -> None:
        """Stop the turn. The user is told the reason."""
        await self._answer("block", reason)

    async def pass_(self) -> None:
        """Let the turn go on now. Returning without an answer does the same."""
        await self._answer("pass")

    async def _answer(self, verdict: Verdict, text: str = "", sources: Sequence[str] = ()) -> None:
        if not self.owes_answer:
            raise HeadraceError(
                f"only a processor with `contributes = True` answers, once for each {MessageReceived.TYPE}"
            )
        if isinstance(sources, str):
            sources = [sources]
        answer = ContextContributed(
            name=self._processor.name, verdict=verdict, text=text, sources=tuple(sources)
        )
        self.owes_answer = False
        await persist(partial(self._outlet.contribute, self._event, capped(answer)))


def payload_of(event_type: str, fields: Any) -> Payload:
    """What a processor asks to append. Raises Forbidden if no processor may."""
    if len(event_type) > MAX_TYPE_CHARS or not re.fullmatch(TYPE_PATTERN, event_type):
        raise HeadraceError(f"an event type has up to {MAX_TYPE_CHARS} letters, digits and _ . : / -")
    try:
        if event_type not in PAYLOADS or event_type == Custom.TYPE:
            return Custom(type=event_type, body=to_json(fields).decode())
        check_type(event_type)
        body = to_json(fields, bytes_mode="base64")
        payload = PAYLOADS[event_type].model_validate_json(body, extra="forbid")
    except ValidationError as error:
        raise HeadraceError(f"{event_type}: {explain(error, 'payload.')}") from None
    check_payload(payload)
    return payload
