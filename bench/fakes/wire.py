"""A model's request and answer, in no provider's format."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

Json = dict[str, Any]

ARGUMENT_CHARS_PER_CHUNK = 8
BYTES_PER_TOKEN = 4
OUTPUT_TOKENS = 20


class Heard(NamedTuple):
    """Something that the user said or, with a `call_id`, that a tool returned."""

    text: str
    call_id: str = ""


@dataclass(frozen=True, slots=True)
class Answer:
    """Text or, with a `tool`, the JSON arguments of a call."""

    text: str
    tool: str = ""
    call_id: str = ""

    def chunks(self) -> list[str]:
        if self.tool:
            size = ARGUMENT_CHARS_PER_CHUNK
            return [self.text[start : start + size] for start in range(0, len(self.text), size)]
        first, *rest = self.text.split(" ")
        return [first, *(" " + word for word in rest)]


class Format(Protocol):
    def system_prompt(self, request: Json) -> str: ...
    def tool_names(self, request: Json) -> set[str]: ...
    def heard(self, request: Json) -> Iterator[Heard]: ...
    def whole(self, answer: Answer, input_tokens: int) -> bytes: ...
    def streamed(self, answer: Answer, input_tokens: int) -> bytes: ...


def text_of(content: str | list[Json]) -> str:
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
