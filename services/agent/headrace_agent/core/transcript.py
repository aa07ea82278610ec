"""The live context: the part of a conversation that the model still sees.

It is a list of exchanges, and is only ever cut between two, so a call never loses its result.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from headrace_agent.core.request import AssistantMessage, Message, ToolMessage, UserMessage
from headrace_agent.core.sizes import clip, tokens_of

WHOLE_EXCHANGES = 3
LONG_RESULT_CHARS = 4000
SHORTENED_RESULT_CHARS = 3000
MAX_RESULT_CHARS_IN_ALL = 50_000
# Each pruning costs a miss in the provider's prompt cache, so it must be worth one.
MIN_PRUNING_GAIN_CHARS = 16_000

CLEARED = "[old result cleared]"
SUMMARY_HEADING = "[A summary of the conversation so far]\n"


@dataclass
class Exchange:
    """One model call: the new messages that it saw, its answer, and the results of its tool calls."""

    offset: int
    messages: list[Message]
    is_summary: bool = False
    tokens: int = 0
    result_chars: int = 0
    shortening_gain: int = 0
    clearing_gain: int = 0

    def __post_init__(self) -> None:
        self.rewrite(self.messages)

    def rewrite(self, messages: list[Message]) -> None:
        self.messages = messages
        self.tokens = tokens_of(messages)
        lengths = [len(message.text) for message in messages if isinstance(message, ToolMessage)]
        self.result_chars = sum(lengths)
        self.shortening_gain = sum(n - SHORTENED_RESULT_CHARS for n in lengths if n > LONG_RESULT_CHARS)
        self.clearing_gain = sum(n - len(CLEARED) for n in lengths if n > len(CLEARED))


@dataclass
class Transcript:
    exchanges: list[Exchange] = field(default_factory=list)
    measured_tokens: int = 0
    """The provider's count for the last request, plus what came since. 0 when that is out of date."""

    @property
    def tokens(self) -> int:
        return sum(exchange.tokens for exchange in self.exchanges)

    def extend_last(self, messages: Sequence[Message]) -> None:
        last = self.exchanges[-1]
        before = last.tokens
        last.rewrite([*last.messages, *messages])
        self.measured_tokens += last.tokens - before

    def annotate_last(self, note: str) -> None:
        last = self.exchanges[-1]
        message = last.messages[-1]
        last.rewrite([*last.messages[:-1], replace(message, text=f"{message.text}\n\n[{note}]")])

    def pruning_due(self) -> tuple[int, bool] | None:
        """The last offset to prune, and whether to clear rather than shorten."""
        old = self.exchanges[:-WHOLE_EXCHANGES]
        if not old:
            return None
        shortening_gain = sum(exchange.shortening_gain for exchange in old)
        kept_chars = sum(exchange.result_chars for exchange in self.exchanges) - shortening_gain
        if (
            kept_chars > MAX_RESULT_CHARS_IN_ALL
            and sum(e.clearing_gain for e in old) >= MIN_PRUNING_GAIN_CHARS
        ):
            return old[-1].offset, True
        return (old[-1].offset, False) if shortening_gain >= MIN_PRUNING_GAIN_CHARS else None

    def prune(self, through: int, cleared: bool) -> None:
        change = _cleared if cleared else _shortened
        for exchange in self.exchanges:
            if exchange.offset <= through and (
                exchange.clearing_gain if cleared else exchange.shortening_gain
            ):
                exchange.rewrite([change(message) for message in exchange.messages])
        self.measured_tokens = 0

    def compact(self, through: int, summary: str, requests: Sequence[UserMessage]) -> None:
        """Replace old exchanges by a summary. The running turn's `requests` stay word for word."""
        old = [message for e in self.exchanges if e.offset <= through for message in e.messages]
        pinned = [message for message in old if message in requests]
        self.exchanges = [
            Exchange(through, [UserMessage(SUMMARY_HEADING + summary), *pinned], is_summary=True),
            *(exchange for exchange in self.exchanges if exchange.offset > through),
        ]
        self.measured_tokens = 0

    def repair(self, change: Callable[[Message], Message]) -> bool:
        """Apply `change` to every message. Returns whether any changed."""
        changed = False
        for exchange in self.exchanges:
            if (messages := [change(message) for message in exchange.messages]) != exchange.messages:
                exchange.rewrite(messages)
                changed = True
        return changed


def without_reasoning(message: Message) -> Message:
    return replace(message, reasoning="") if isinstance(message, AssistantMessage) else message


def without_images(message: Message) -> Message:
    if isinstance(message, AssistantMessage) or not message.images:
        return message
    return replace(message, text=f"{message.text}\n[image removed]", images=())


def _shortened(message: Message) -> Message:
    if isinstance(message, ToolMessage) and len(message.text) > LONG_RESULT_CHARS:
        return replace(message, text=clip(message.text, SHORTENED_RESULT_CHARS))
    return message


def _cleared(message: Message) -> Message:
    if isinstance(message, ToolMessage) and len(message.text) > len(CLEARED):
        return replace(message, text=CLEARED, images=())
    return message
