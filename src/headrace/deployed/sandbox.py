"""Runs a deployed processor's source on one event, in a Monty process that has no I/O.

Each event gets a fresh interpreter, a clock stopped at the event's time and seeded chance. So the same
event and state give the same appends, and handling an event again after a crash adds nothing.
"""

import asyncio
import sys
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, TypeVar

import orjson
from pydantic import BaseModel, Field, ValidationError

from headrace.errors import HeadraceError, Unavailable, explain
from headrace.processors import Event
from headrace.processors.append import MAX_KEY_CHARS

if TYPE_CHECKING:
    from pydantic_monty import AsyncMonty

MAX_RUN_SECONDS = 0.5
MAX_MEMORY_BYTES = 64 * 2**20
MAX_RESULT_CHARS = 256 * 1024
MAX_PRINTED_BYTES = 64 * 1024
MAX_APPENDS_PER_EVENT = 16
MAX_REASON_CHARS = 500
MAX_PROCESSES = 4
# A process that gets no CPU for this long is given up on, and that is not held against the code.
MAX_WAIT_SECONDS = 30
MAX_CRASHES = 3

_SOURCE_FILE = "<python-input-1>"

_DEFAULTS = """
initial_state = consumes = contributes = prefixes = reduce = after_append = None
"""

_DESCRIBE = """
import json as _json
if type(after_append).__name__ != "function":
    raise TypeError("define after_append(event, state, append)")
if reduce is not None and type(reduce).__name__ != "function":
    raise TypeError("reduce must be a function of (state, event)")
if isinstance(consumes, str):
    raise TypeError("consumes is a list of strings")
if contributes:
    raise TypeError("deployed code can't contribute late context; run it with `headrace process`")
if prefixes:
    raise TypeError("deployed code has no prefixes; set path and subtree in the event")
_json.dumps({
    "state": _json.dumps(initial_state),
    "consumes": list(consumes or ()),
    "reduces": reduce is not None,
})
"""

_HANDLE = """
import json as _json

class _Event:
    def __init__(self, fields):
        self.type = fields["type"]
        self.path = fields["path"]
        self.offset = fields["offset"]
        self.time = fields["time"]
        self.origin = fields["origin"]
        self.cause = fields["cause"]
        self.provenance = fields["provenance"]
        self.payload = fields["payload"]
        self.incarnation = fields["incarnation"]
        self.idempotency_key = fields["idempotency_key"]

_appends = []

async def _done():
    return None

def _append(event_type, payload=None, *, key=None):
    _appends.append({"type": event_type, "payload": _json.loads(_json.dumps(payload)), "key": key})
    return _done()

_event = _Event(_json.loads(_event_json))
if reduce is not None:
    _state_json = _json.dumps(reduce(_json.loads(_state_json), _event))
if _has_effects:
    _outcome = after_append(_event, _json.loads(_state_json), _append)
    if type(_outcome).__name__ == "coroutine":
        await _outcome
_json.dumps({"state": _state_json, "appends": _appends})
"""


class CodeFailed(HeadraceError):
    """The deployed code is at fault. The message says how, in one line."""

    def __init__(self, reason: str) -> None:
        super().__init__(" ".join(reason[:MAX_REASON_CHARS].split()))


class Description(BaseModel):
    state: str
    """The initial one, as JSON."""
    consumes: frozenset[str]
    reduces: bool


class Request(BaseModel):
    type: str
    payload: Any
    key: str | None = Field(min_length=1, max_length=MAX_KEY_CHARS)


class Outcome(BaseModel):
    state: str
    appends: list[Request] = Field(max_length=MAX_APPENDS_PER_EVENT)


_M = TypeVar("_M", bound=BaseModel)


class Sandbox:
    """Starts nothing until it is first used."""

    def __init__(self) -> None:
        self._stack, self._starting = AsyncExitStack(), asyncio.Lock()
        self._pool: AsyncMonty | None = None

    async def aclose(self) -> None:
        await self._stack.aclose()

    async def describe(self, source: str) -> Description:
        """Raises CodeFailed if the source is no processor."""
        return await self._run(source.removeprefix("\ufeff"), _DESCRIBE, {}, Description, time=0)

    async def handle(self, source: str, state: str, event: Event, *, has_effects: bool) -> Outcome:
        inputs = {
            "_event_json": orjson.dumps(event).decode(),
            "_state_json": state,
            "_has_effects": has_effects,
        }
        return await self._run(source.removeprefix("\ufeff"), _HANDLE, inputs, Outcome, event.time)

    async def _run(self, source: str, harness: str, inputs: dict[str, Any], shape: type[_M], time: int) -> _M:
        from pydantic_monty import MontyCrashedError, MontyError

        for _ in range(MAX_CRASHES):
            try:
                result = await self._evaluate(source, harness, inputs, time)
                break
            except MontyCrashedError:  # it may have been killed from outside
                continue
            except MontyError as error:
                raise CodeFailed(_reason(error)) from None
            except (OSError, RuntimeError) as error:
                raise Unavailable(f"the sandbox for deployed code can't start: {error}") from None
        else:
            raise CodeFailed(f"it crashed or hung its sandbox {MAX_CRASHES} times")
        if not isinstance(result, str) or len(result) > MAX_RESULT_CHARS:
            raise CodeFailed(f"its state and appends are over {MAX_RESULT_CHARS:,} characters of JSON")
        try:
            return shape.model_validate_json(result)
        except ValidationError as error:
            raise CodeFailed(explain(error)) from None

    async def _evaluate(self, source: str, harness: str, inputs: dict[str, Any], time: int) -> object:
        from pydantic_monty import CollectString

        checkout = (await self._started()).checkout(
            limits={"max_feed_duration_secs": MAX_RUN_SECONDS, "max_memory": MAX_MEMORY_BYTES},
            os_policy={
                "datetime": datetime.fromtimestamp(time / 1000, UTC),
                "random_start": {"seed": time},
                "sleep": "zero",
            },
        )
        printed = CollectString(MAX_PRINTED_BYTES)
        async with checkout as session:
            await session.feed_run(_DEFAULTS)
            await session.feed_run(f"{source}\nNone", print_callback=printed)
            return await session.feed_run(harness, inputs=inputs, print_callback=printed)

    async def _started(self) -> "AsyncMonty":
        from pydantic_monty import AsyncMonty

        async with self._starting:
            if self._pool is None:
                pool = AsyncMonty(
                    max_processes=MAX_PROCESSES,
                    request_timeout=MAX_WAIT_SECONDS,
                    # So that a busy machine doesn't get good code paused.
                    execution_clock="cpu" if sys.platform == "linux" else "wall",
                )
                self._pool = await self._stack.enter_async_context(pool)
        return self._pool


def _reason(error: Exception) -> str:
    from pydantic_monty import MontyRuntimeError, MontySyntaxError

    frames = error.traceback() if isinstance(error, MontyRuntimeError | MontySyntaxError) else []
    lines = [frame.line for frame in frames if frame.filename == _SOURCE_FILE]
    kind = "SyntaxError: " if isinstance(error, MontySyntaxError) else ""
    return f"line {lines[-1]}: {kind}{error}" if lines else f"{kind}{error}"
