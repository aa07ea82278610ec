"""Builds an answer from chat-completion chunks, whichever path they came by."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field

import orjson

from headrace.events.steps import Answer, ToolCall, Usage
from headrace_agent.models import reasoning
from headrace_agent.models.encoding import Json, encode, mended
from headrace_agent.models.failures import ModelError, from_chunk

# Far above any model's output limit; they stop a server that never ends its answer.
MAX_ANSWER_CHARS = 2_000_000
MAX_CALLS = 256

_GEMINI_SIGNATURE_MARK = "__thought__"
_BROKEN_ENDINGS = ("error", "abort", "insufficient_system_resource", "network_error")
_CUT_OFF_ENDINGS = ("length", "max_tokens", "model_length", "content_filter")


@dataclass(slots=True)
class _Call:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extras: Json = field(default_factory=dict)


class Assembly:
    def __init__(self, on_text: Callable[[str], None]) -> None:
        self.chars = 0
        self.finish_reason = ""
        self.usage: Json = {}
        self._on_text = on_text
        self._text: list[str] = []
        self._half_character = ""
        self._calls: list[_Call] = []
        self._call_at: dict[int | None, _Call] = {}
        self._reasoning: reasoning.Reasoning | None = None

    def add(self, chunk: Json) -> None:
        if error := chunk.get("error"):
            raise from_chunk(error)
        if usage := chunk.get("usage"):
            self.usage = usage
        if not (choices := chunk.get("choices")):
            if chunk.get("object") == "error":
                raise from_chunk(chunk)
            return
        choice = choices[0]
        if delta := choice.get("delta"):
            self._add_delta(delta)
        elif (message := choice.get("message")) and not self.chars:
            for index, call in enumerate(message.get("tool_calls") or ()):
                call["index"] = index
            self._add_delta(message)
        if reason := choice.get("finish_reason"):
            if reason in _BROKEN_ENDINGS:
                raise from_chunk(choice.get("error") or f"the answer broke off ({reason})")
            self.finish_reason = reason
        if self.chars > MAX_ANSWER_CHARS:
            raise ModelError("unusable", f"the answer ran past {MAX_ANSWER_CHARS:,} characters")

    def end(self) -> None:
        """The server said that it is done, which some do without giving a reason."""
        self.finish_reason = self.finish_reason or "stop"

    def answer(self, model: str, usage: Usage) -> Answer:
        if not self.finish_reason:
            raise ModelError("unavailable", "the answer ended early")
        text = "".join(self._text)
        if text.isspace():
            text = ""
        if not text and not self._calls:
            if self.finish_reason == "content_filter":
                raise ModelError("rejected", "the provider's content filter withheld the answer")
            raise ModelError("unusable", f"the answer was empty (finish reason: {self.finish_reason})")
        fields = self._reasoning.fields() if self._reasoning else {}
        if any(call.extras for call in self._calls):
            fields[reasoning.CALLS] = [call.extras for call in self._calls]
        return Answer(
            model=model,
            text=text,
            tool_calls=tuple(map(_finished, self._calls)),
            reasoning=encode(fields).decode() if fields else "",
            cut_off=self.finish_reason in _CUT_OFF_ENDINGS,
            usage=usage,
        )

    def _add_delta(self, delta: Json) -> None:
        if content := delta.get("content") or delta.get("refusal"):
            if isinstance(content, list):
                content = "".join(part["text"] for part in content if part.get("type") == "text")
            self._add_text(content)
        for fragment in delta.get("tool_calls") or ():
            self._add_to_call(fragment)
        if not reasoning.FIELDS.isdisjoint(delta):
            self._reasoning = self._reasoning or reasoning.Reasoning()
            self.chars += self._reasoning.add(delta)

    def _add_text(self, text: str) -> None:
        self.chars += len(text)
        if not text.isascii():
            # Servers that count in UTF-16 may split a character between two chunks.
            text, self._half_character = self._half_character + text, ""
            if "\ud800" <= text[-1] <= "\udbff":
                text, self._half_character = text[:-1], text[-1]
            text = mended(text)
        if text:
            self._text.append(text)
            self._on_text(text)

    def _add_to_call(self, fragment: Json) -> None:
        function = fragment.get("function") or {}
        name, arguments = function.get("name"), function.get("arguments")
        # litellm puts Gemini's long signature in the id. It is kept with the reasoning, so that it is stored
        # once and dropped with it.
        call_id, _, signature = str(fragment.get("id") or "").partition(_GEMINI_SIGNATURE_MARK)
        index = fragment.get("index")
        call = self._call_at.get(index)
        if call is None and not name and not call_id and index is None and self._calls:
            call = self._calls[-1]
        if call is None or (name and call.name and _starts_another(call, call_id)):
            if len(self._calls) == MAX_CALLS:
                raise ModelError("unusable", f"the answer made more than {MAX_CALLS} tool calls")
            call = self._call_at[index] = _Call()
            self._calls.append(call)
        call.id = call.id or call_id
        if name and not call.name:
            call.name = name
            self.chars += len(name)
        if arguments:
            call.arguments.append(arguments if isinstance(arguments, str) else encode(arguments).decode())
            self.chars += len(call.arguments[-1])
        if signature:
            call.extras["provider_specific_fields"] = {"thought_signature": signature}
        if extra_content := fragment.get("extra_content"):
            call.extras["extra_content"] = extra_content


def _starts_another(call: _Call, call_id: str) -> bool:
    """Some servers give every call the same index or none, and others repeat the name in every piece."""
    if call_id and call.id:
        return call_id != call.id
    try:
        return isinstance(orjson.loads("".join(call.arguments)), dict)
    except ValueError:
        return False


def _finished(call: _Call) -> ToolCall:
    arguments = mended("".join(call.arguments))
    return ToolCall(
        id=call.id or f"call_{secrets.token_hex(8)}", name=mended(call.name), arguments=arguments or "{}"
    )
