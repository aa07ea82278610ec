"""What the three wire formats share."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tests.fakes.model.script import Call, Json, ModelRequest, Reply

MAX_IMAGE_BYTES = 5 * 1024 * 1024


class Refusal(Exception):
    """A request that the real provider would turn down."""


def require(condition: Any, message: str) -> None:
    if not condition:
        raise Refusal(message)


@dataclass
class Frame:
    data: bytes
    has_text: bool = False
    is_ending: bool = False


class Wire(ABC):
    route: str
    default_model: str
    bad_key_status = 401

    def __init__(self, key: str) -> None:
        self.key = key

    def sign(self, reasoning: str) -> str:
        """Depends on the key, so that one fake refuses another's signatures."""
        return hashlib.sha256(f"{self.key}{reasoning}".encode()).hexdigest()

    @abstractmethod
    def env(self, url: str) -> dict[str, str]: ...

    @abstractmethod
    def accepts_key(self, headers: Mapping[str, str]) -> bool: ...

    @abstractmethod
    def read(self, body: Json) -> tuple[list[Json], list[str]]:
        """Check a request, and give its messages in OpenAI's form and the tools that may be called."""

    @abstractmethod
    def frames(self, request: ModelRequest, reply: Reply) -> Iterator[Frame]: ...

    @abstractmethod
    def error(self, status: int, message: str) -> Json: ...

    @abstractmethod
    def overflow_message(self, tokens: int, window_tokens: int) -> str: ...

    def error_frame(self) -> bytes:
        return sse(self.error(503, "Overloaded"))


def sse(data: Json, event: str = "") -> bytes:
    return (f"event: {event}\n" * bool(event) + f"data: {json.dumps(data, ensure_ascii=False)}\n\n").encode()


def pieces(text: str, size: int) -> list[str]:
    return [text[start : start + size] for start in range(0, len(text), size)]


def arguments_of(call: Call) -> str:
    return call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments)


def output_tokens(reply: Reply) -> int:
    return 1 + (len(reply.text) + len(reply.reasoning) + sum(len(arguments_of(c)) for c in reply.calls)) // 4


def check_image(base64_data: str) -> None:
    size = len(base64_data) * 3 // 4
    require(size <= MAX_IMAGE_BYTES, f"image exceeds 5 MB maximum: {size} bytes > {MAX_IMAGE_BYTES} bytes")
