"""Collects a stream's reasoning fields into the form in which the provider wants them back."""

from headrace_agent.models.encoding import Json

CALLS = "calls"
"""In stored reasoning: the extra fields of each tool call, by position. All else belongs on the message."""

# With these, litellm puts a Responses answer's items back in their order.
_LAYOUT_FIELDS = ("phase", "openai_responses_replay")
_TEXT_FIELDS = ("reasoning_content", "reasoning")
FIELDS = frozenset(
    (*_TEXT_FIELDS, "thinking_blocks", "reasoning_items", "reasoning_details", "provider_specific_fields")
)


class Reasoning:
    def __init__(self) -> None:
        self._texts: dict[str, list[str]] = {}
        self._blocks: list[Json] = []
        self._items: dict[str, Json] = {}
        self._details: list[Json] = []
        self._signatures: list[str] = []
        self._layout: Json = {}

    def add(self, delta: Json) -> int:
        """Take a delta's reasoning, and return roughly how many characters it held."""
        chars = 0
        for name in _TEXT_FIELDS:
            if isinstance(text := delta.get(name), str):
                self._texts.setdefault(name, []).append(text)
                chars += len(text)
        for block in delta.get("thinking_blocks") or ():
            self._add_block(block)
            chars += _size(block)
        for item in delta.get("reasoning_items") or ():
            self._items[item.get("id", "")] = item
            chars += _size(item)
        for detail in delta.get("reasoning_details") or ():
            self._add_detail(detail)
            chars += _size(detail)
        specific = delta.get("provider_specific_fields") or {}
        self._layout |= {name: specific[name] for name in _LAYOUT_FIELDS if specific.get(name)}
        for signature in specific.get("thought_signatures") or ():
            self._signatures.append(signature)
            chars += len(signature)
        return chars

    def fields(self) -> Json:
        # A block without a signature was cut short, and would be refused.
        blocks = [block for block in self._blocks if block.get("signature") or block.get("data")]
        signatures = {"thought_signatures": self._signatures} if self._signatures else {}
        found: Json = {
            "thinking_blocks": blocks,
            "reasoning_items": list(self._items.values()),
            "reasoning_details": self._details,
            "provider_specific_fields": self._layout | signatures,
        }
        if not (self._blocks or self._items or self._details):  # These hold the same text.
            found |= {name: "".join(parts) for name, parts in self._texts.items()}
        return {name: value for name, value in found.items() if value}

    def _add_block(self, block: Json) -> None:
        """Anthropic's thinking comes in pieces, and its signature closes the block."""
        if block.get("type") != "thinking":
            self._blocks.append(block)
            return
        if not self._blocks or self._blocks[-1].get("signature") != "":
            self._blocks.append({"type": "thinking", "thinking": "", "signature": ""})
        current = self._blocks[-1]
        text = block.get("thinking") or ""
        current["signature"] = block.get("signature") or ""
        # litellm repeats the whole text beside the signature for some providers.
        if not (current["signature"] and text == current["thinking"]):
            current["thinking"] += text

    def _add_detail(self, detail: Json) -> None:
        """OpenRouter's text and summaries come in pieces that share a type and an index."""
        name = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
        last = self._details[-1] if self._details else {}
        if name and (last.get("type"), last.get("index")) == (detail["type"], detail.get("index")):
            text = (last.get(name) or "") + (detail.get(name) or "")
            last.update({key: value for key, value in detail.items() if value}, **{name: text})
        else:
            self._details.append(detail)


def _size(fields: Json) -> int:
    return sum(len(value) for value in fields.values() if isinstance(value, str))
