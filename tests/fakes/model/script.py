"""What a test's script receives and returns, in no provider's format."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Json = dict[str, Any]

BYTES_PER_TOKEN = 4
TOKENS_PER_IMAGE = 1000


@dataclass
class Call:
    name: str
    arguments: Json | str = field(default_factory=dict)
    """A string goes out as it is, so it may be broken JSON."""
    id: str | None = None


@dataclass
class Reply:
    text: str = ""
    calls: Sequence[Call] = ()
    reasoning: str = ""
    """Signed, and demanded back with the calls that it led to."""
    cut_off: bool = False
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    piece_chars: int = 16
    hold: asyncio.Event | None = None
    """The stream stops after its first piece of text until this is set."""
    breaks: Literal["early", "reset", "error"] | None = None
    """How the stream goes wrong just before its end."""
    lingers: bool = False
    """The response stays open after the answer."""


@dataclass
class Fault:
    """An HTTP response sent as it is. Without a body, the provider's usual one for the status."""

    status: int
    body: Json | str | bytes | None = None
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass
class ModelRequest:
    body: Json
    raw: bytes
    headers: Mapping[str, str]
    messages: list[Json]
    """In OpenAI's form whatever the wire format, with the system message first."""
    tool_names: list[str]
    """The tools that the model may call."""
    tokens: int

    @property
    def system(self) -> str:
        return "".join(text_of(message) for message in self.messages if message["role"] == "system")

    @property
    def last_user_text(self) -> str:
        return next(text_of(message) for message in reversed(self.messages) if message["role"] == "user")

    @property
    def tool_results(self) -> list[str]:
        """The results since the last user message."""
        results = []
        for message in self.messages:
            if message["role"] == "user":
                results = []
            elif message["role"] == "tool":
                results.append(text_of(message))
        return results


Script = Callable[[ModelRequest], Reply | Fault | Awaitable[Reply | Fault]]


def in_order(*outcomes: Reply | Fault) -> Script:
    """A script that gives each outcome once, and then repeats the last."""
    waiting = list(outcomes)
    return lambda request: waiting.pop(0) if len(waiting) > 1 else waiting[0]


def text_of(message: Json) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
