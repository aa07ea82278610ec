"""A turn's events as spans. No message, argument or result goes into one."""

from dataclasses import dataclass, field

from headrace.channels.registry import channel_name
from headrace.events import Event
from headrace.events.approvals import ApprovalDecided, ApprovalRequested
from headrace.events.between import TaskDelegated, TaskFinished
from headrace.events.context import ContextCompacted
from headrace.events.delivery import Receipt, ReplyDelivered
from headrace.events.inputs import AgentTriggered, MessageReceived
from headrace.events.steps import ModelAnswered, ModelFailed, ToolFailed, ToolFinished, TurnFailed
from headrace_agent.observability.tracing.turns import delegation_of, place_of, span_id

MAX_NOTES = 128
MAX_NAME_CHARS = 100


@dataclass
class Span:
    id: int
    parent: int | None
    name: str
    start: int
    end: int
    attributes: dict[str, str | int | float]
    service: str = "agent"
    is_call: bool = False
    """To a model or a chat API."""
    error: str = ""
    notes: list[tuple[str, int]] = field(default_factory=list)
    """The type and time of events that have no span of their own."""


def root_id(opening: Event) -> int:
    return span_id(f"turn {place_of(opening)}")


class TurnSpans:
    """Give it the turn's events in order, and then `finish` with its ending."""

    def __init__(self, opening: Event) -> None:
        self._opening, self._root = opening, root_id(opening)
        self._spans: list[Span] = []
        self._notes: list[tuple[str, int]] = []
        self._queued: list[Span] = []
        self._waits: dict[str, Span] = {}
        self._previous_time = opening.time

    def add(self, event: Event) -> None:
        match payload := event.payload:
            case MessageReceived() | AgentTriggered():
                self._queued.append(self._span(event, f"receive {event.type}", event.time))
                self._queued[-1].service = "ingest"
            case ModelAnswered() | ContextCompacted():
                self._model_call(event, payload.model, event.time - payload.duration_ms).attributes |= {
                    "gen_ai.usage.input_tokens": payload.usage.input_tokens,
                    "gen_ai.usage.cache_read.input_tokens": payload.usage.cached_tokens,
                    "gen_ai.usage.output_tokens": payload.usage.output_tokens,
                    "headrace.cost_usd": payload.usage.cost_usd,
                }
            case ModelFailed():
                self._model_call(event, payload.model, self._previous_time).error = payload.kind
            case ToolFinished():
                span = self._tool_call(event, payload, event.time - payload.duration_ms)
                span.error = "" if payload.outcome == "ok" else payload.outcome
            case ToolFailed():
                self._tool_call(event, payload, self._previous_time).error = "retry_later"
            case ApprovalRequested():
                self._waits[payload.approval_id] = self._span(event, f"approval {payload.name}", event.time)
            case TaskDelegated() if payload.to != event.path:
                self._waits[payload.to] = self._span(event, f"delegate {payload.to}", event.time)
            case ApprovalDecided(approval_id=awaited) | TaskFinished(child=awaited) if awaited in self._waits:
                self._waits.pop(awaited).end = event.time
            case Receipt():
                pass  # of an earlier turn's reply
            case _ if len(self._notes) < MAX_NOTES:
                self._notes.append((event.type, event.time))
        # A failed call's start is not journalled. It was no sooner than this.
        retry_at = payload.retry_at if isinstance(payload, ModelFailed | ToolFailed) else 0
        self._previous_time = max(event.time, retry_at)

    def finish(self, ending: Event) -> list[Span]:
        for waiting in (*self._queued, *self._waits.values()):
            waiting.end = max(waiting.start, ending.time)
        delegation = delegation_of(self._opening)
        start = min([ending.time, *(span.start for span in self._spans)])
        root = Span(
            self._root,
            span_id(delegation) if delegation else None,
            "invoke_agent",
            min(start, self._opening.time) if delegation else start,
            ending.time,
            _place(ending) | {"gen_ai.operation.name": "invoke_agent", "gen_ai.provider.name": "headrace"},
            error=ending.type if isinstance(ending.payload, TurnFailed) else "",
            notes=self._notes,
        )
        return [root, *self._spans]

    def _model_call(self, event: Event, model: str, start: int) -> Span:
        span = self._span(event, f"chat {model}", start)
        provider, _, name = model.partition("/")
        span.is_call = True
        span.attributes |= {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": provider,
            "gen_ai.request.model": name or model,
        }
        for queued in self._queued:
            queued.end = max(queued.start, span.start)
        self._queued = []
        return span

    def _tool_call(self, event: Event, step: ToolFinished | ToolFailed, start: int) -> Span:
        span = self._span(event, f"execute_tool {step.name}", start)
        span.attributes |= {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": step.name[:MAX_NAME_CHARS],
            "gen_ai.tool.call.id": step.call_id[:MAX_NAME_CHARS],
        }
        return span

    def _span(self, event: Event, name: str, start: int) -> Span:
        self._spans.append(_span(event, self._root, name, start))
        return self._spans[-1]


def delivery_span(opening: Event, reply: Event, receipt: Event) -> Span:
    """From the reply's commit until this attempt at sending a part of it had its outcome."""
    span = _span(receipt, root_id(opening), f"deliver {channel_name(receipt.path)}", reply.time)
    span.service, span.is_call = "reply", True
    span.error = "" if isinstance(receipt.payload, ReplyDelivered) else receipt.type
    return span


def _span(event: Event, parent: int, name: str, start: int) -> Span:
    name, start = name[:MAX_NAME_CHARS], min(start, event.time)
    return Span(span_id(place_of(event)), parent, name, start, event.time, _place(event))


def _place(event: Event) -> dict[str, str | int | float]:
    return {
        "gen_ai.conversation.id": event.path,
        "headrace.offset": event.offset,
        "headrace.event": event.type,
    }
