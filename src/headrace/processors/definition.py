"""What a processor is, and what it is given."""

import inspect
import re
import sys
import traceback
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import orjson

from headrace import events
from headrace.errors import HeadraceError
from headrace.events.inputs import MessageReceived, SessionErased
from headrace.events.late_context import MAX_PREFIXES
from headrace.paths import checked_prefix, is_within
from headrace.rights import NAME_PATTERN, NAME_RULE

if TYPE_CHECKING:
    from headrace.processors.append import Append


@dataclass(frozen=True, slots=True)
class Event:
    """A journalled event, the same over Kafka and over HTTP."""

    type: str
    payload: Any
    """As the HTTP API shows it: a dict, for Headrace's own types."""
    path: str
    offset: int
    time: int
    """Milliseconds since 1970, UTC."""
    provenance: str
    incarnation: int = 0
    cause: int | None = None
    idempotency_key: str | None = None
    origin: str | None = None
    """Set on a forked or imported copy. Only `reduce` gets those, since they have had their effects."""

    @classmethod
    def from_journal(cls, event: events.Event) -> Self:
        payload = event.payload
        is_custom = isinstance(payload, events.Custom)
        body = orjson.loads(vars(payload)["body"]) if is_custom else payload.model_dump(mode="json")
        return cls._of({**vars(event), "type": event.type, "payload": body})

    @classmethod
    def from_json(cls, shown: dict[str, Any]) -> Self:
        return cls._of(shown | {"time": round(datetime.fromisoformat(shown["time"]).timestamp() * 1000)})

    @classmethod
    def _of(cls, values: dict[str, Any]) -> Self:
        return cls(**{field.name: values[field.name] for field in fields(cls)})


@dataclass(frozen=True, kw_only=True)
class Processor:
    name: str
    initial_state: Any = None
    """Each session starts with a copy."""
    reduce: Callable[[Any, Event], Any] | None = None
    """Returns the session's next state. It must be pure, because it runs again after a restart."""
    after_append: Callable[[Event, Any, "Append"], Awaitable[None]] | None = None
    """The effects. Gets the state with the event folded in."""
    contributes: bool = False
    """Turns wait for its answer to each message. Giving none is a pass."""
    prefixes: Sequence[str] = ("/",)
    """The subtrees that it follows."""
    consumes: Sequence[str] = ()
    """The event types that it gets. Empty means all."""

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and re.fullmatch(NAME_PATTERN, self.name)):
            raise HeadraceError(f"a processor's `name` is {NAME_RULE}; {self.name!r} is not")
        if not (self.reduce or self.after_append):
            raise HeadraceError("a processor needs `reduce`, `after_append` or both")
        if inspect.iscoroutinefunction(self.reduce):
            raise HeadraceError("`reduce` must be a plain `def`; effects belong in `after_append`")
        if self.after_append and not inspect.iscoroutinefunction(self.after_append):
            raise HeadraceError("`after_append` must be an `async def`")
        _check_parameters("reduce", self.reduce, "state", "event")
        _check_parameters("after_append", self.after_append, "event", "state", "append")
        if isinstance(self.prefixes, str) or isinstance(self.consumes, str):
            raise HeadraceError("`prefixes` and `consumes` are lists of strings")
        if not 1 <= len(self.prefixes) <= MAX_PREFIXES:
            raise HeadraceError(f"a processor has 1 to {MAX_PREFIXES} `prefixes`")
        try:
            object.__setattr__(self, "prefixes", tuple(map(checked_prefix, self.prefixes)))
        except ValueError as error:
            raise HeadraceError(f"`prefixes`: {error}") from None
        if self.contributes and not self.takes(MessageReceived.TYPE):
            raise HeadraceError(f"a contributor must consume {MessageReceived.TYPE}")

    def takes(self, event_type: str) -> bool:
        return not self.consumes or event_type in self.consumes

    def must_see(self, event_type: str) -> bool:
        """An erasure resets the state even of a processor that doesn't consume it."""
        return self.takes(event_type) or event_type == SessionErased.TYPE

    def covers(self, path: str) -> bool:
        return is_within(path, self.prefixes)


def load_processor(file: Path | str) -> Processor:
    """The processor whose parts a Python file defines at its top level. Its name defaults to the file's."""
    file = Path(file)
    if not file.is_file():
        raise HeadraceError(f"there is no file {file}")
    loader = SourceFileLoader(f"headrace_processor_{file.stem}", str(file))
    spec = spec_from_loader(loader.name, loader)
    assert spec
    module = sys.modules[loader.name] = module_from_spec(spec)
    # As when Python runs a script, so that it can import its neighbours.
    sys.path.insert(0, str(file.resolve().parent))
    try:
        loader.exec_module(module)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = next((f", line {f.lineno}" for f in reversed(frames) if f.filename == str(file)), "")
        raise HeadraceError(f"{file}{line}: {type(error).__name__}: {error}") from None
    parts = {
        field.name: vars(module)[field.name] for field in fields(Processor) if field.name in vars(module)
    }
    try:
        return Processor(**{"name": file.stem.lower(), **parts})
    except HeadraceError as error:
        raise HeadraceError(f"{file}: {error}") from None


def _check_parameters(name: str, function: Callable[..., Any] | None, *parameters: str) -> None:
    try:
        if function is not None:
            inspect.signature(function).bind(*parameters)
    except (TypeError, ValueError):
        raise HeadraceError(f"`{name}` must be a function of ({', '.join(parameters)})") from None
