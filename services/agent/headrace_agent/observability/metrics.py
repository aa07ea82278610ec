"""Prometheus metrics, counted from the events that this worker appends."""

from functools import cache

from prometheus_client import Counter, Gauge, Histogram

from headrace.clock import now_ms
from headrace.events import Event
from headrace.events.context import ContextCompacted
from headrace.events.steps import TURN_ENDINGS, ModelAnswered, ModelFailed, ToolFailed, ToolFinished

_BUCKETS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)

EVENTS = Counter("headrace_events", "Events appended to the journal", ["type"])
TURN_SECONDS = Histogram(
    "headrace_turn_seconds", "From a turn's first input to its ending", ["outcome"], buckets=_BUCKETS
)
INBOX_SECONDS = Histogram(
    "headrace_inbox_wait_seconds", "From an input's acceptance until its session took it", buckets=_BUCKETS
)
STEP_SECONDS = Histogram("headrace_step_seconds", "How long steps took", ["kind"], buckets=_BUCKETS)
RETRIES = Counter("headrace_step_failures", "Failed attempts at a step", ["kind"])
FAULTS = Counter("headrace_session_faults", "Internal errors in a session", ["place"])
TOKENS = Counter("headrace_tokens", "Tokens, as providers counted them", ["direction"])
COST = Counter("headrace_cost_usd", "What model calls cost, by litellm's prices")
WINDOWS = Counter("headrace_late_context_windows", "Whether all contributors answered in time", ["outcome"])
SESSIONS = Gauge("headrace_sessions_in_memory", "Sessions that this worker has loaded")

_events_of = cache(EVENTS.labels)
_turns_of = cache(TURN_SECONDS.labels)
_seconds_of = cache(STEP_SECONDS.labels)
_tokens_of = cache(TOKENS.labels)


def count(event: Event, turn_ms: int, *, is_input: bool) -> None:
    payload = event.payload
    _events_of(payload.TYPE).inc()
    if is_input:
        INBOX_SECONDS.observe(max(0, now_ms() - event.time) / 1000)
    if isinstance(payload, TURN_ENDINGS):
        _turns_of(payload.TYPE.removeprefix("turn.")).observe(turn_ms / 1000)
    elif isinstance(payload, ModelAnswered | ContextCompacted):
        _seconds_of("model").observe(payload.duration_ms / 1000)
        _tokens_of("input").inc(payload.usage.input_tokens)
        _tokens_of("output").inc(payload.usage.output_tokens)
        if payload.usage.cached_tokens:
            _tokens_of("cached").inc(payload.usage.cached_tokens)
        COST.inc(payload.usage.cost_usd)
    elif isinstance(payload, ToolFinished):
        _seconds_of("tool").observe(payload.duration_ms / 1000)
    elif isinstance(payload, ModelFailed | ToolFailed):
        RETRIES.labels(payload.kind if isinstance(payload, ModelFailed) else "tool").inc()
