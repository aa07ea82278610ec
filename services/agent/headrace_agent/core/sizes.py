"""Estimating and cutting the size of messages."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from headrace_agent.core.request import AssistantMessage, Message

# Tokenizers average about 4 on English, and fewer on code. An estimate had better be too high.
BYTES_PER_TOKEN = 3.5
TOKENS_PER_MESSAGE = 8
TOKENS_PER_IMAGE = 1600
MIN_CLIPPED_CHARS = 200
MIN_ROOM_TOKENS = 256


def text_tokens(text: str) -> int:
    return int((len(text) if text.isascii() else len(text.encode())) / BYTES_PER_TOKEN)


def tokens_of(messages: Iterable[Message]) -> int:
    tokens = 0
    for message in messages:
        tokens += TOKENS_PER_MESSAGE + text_tokens(message.text)
        if isinstance(message, AssistantMessage):
            tokens += text_tokens(message.reasoning)
            tokens += sum(TOKENS_PER_MESSAGE + text_tokens(call.arguments) for call in message.tool_calls)
        else:
            tokens += TOKENS_PER_IMAGE * len(message.images)
    return tokens


def clip(text: str, kept_chars: int) -> str:
    """Keep the start and the end, and say what is missing."""
    if len(text) <= kept_chars:
        return text
    half = kept_chars // 2
    clipped = f"{text[:half]}\n[… {len(text) - 2 * half:,} characters left out …]\n{text[len(text) - half :]}"
    return min(clipped, text, key=len)


def squeeze(messages: Sequence[Message], room_tokens: int) -> list[Message]:
    """Clip the longest texts until the messages fit, or nothing is left to clip."""
    squeezed = list(messages)
    chars = int(room_tokens * BYTES_PER_TOKEN)
    while tokens_of(squeezed) > room_tokens and chars >= MIN_CLIPPED_CHARS:
        squeezed = [_clip_message(message, chars) for message in messages]
        chars = chars * 3 // 4
    return squeezed


def _clip_message(message: Message, chars: int) -> Message:
    if not isinstance(message, AssistantMessage):
        images = message.images[: int(chars / BYTES_PER_TOKEN) // TOKENS_PER_IMAGE]
        return replace(message, text=clip(message.text, chars), images=images)
    calls = tuple(
        call.model_copy(update={"arguments": '{"left_out":"too long"}'})
        if len(call.arguments) > chars
        else call
        for call in message.tool_calls
    )
    return replace(message, text=clip(message.text, chars), tool_calls=calls)
