"""Tokens and cost of one call."""

from headrace.events.steps import Usage
from headrace_agent.core.request import AssistantMessage, Request
from headrace_agent.models.encoding import Json, encode
from headrace_agent.models.routes import Route

CHARS_PER_TOKEN = 4
TOKENS_PER_IMAGE = 1500
MAX_BELIEVABLE_TOKENS = 10**9


def measure(reported: Json, route: Route, request: Request, answer_chars: int) -> Usage:
    """What a server leaves out is estimated, so that budgets and compaction still work."""
    details = reported.get("prompt_tokens_details") or {}
    input_tokens = _count(reported.get("prompt_tokens")) or _estimate_input(request)
    output_tokens = _count(reported.get("completion_tokens")) or answer_chars // CHARS_PER_TOKEN + 1
    if route.provider == "xai" and route.direct_url:  # It alone counts reasoning apart.
        output_tokens += _count((reported.get("completion_tokens_details") or {}).get("reasoning_tokens"))
    reads = _count(details.get("cached_tokens") or reported.get("prompt_cache_hit_tokens"))
    writes = _count(details.get("cache_write_tokens") or reported.get("cache_creation_input_tokens"))
    cost = reported.get("cost") if route.provider == "openrouter" else None
    if not isinstance(cost, float | int):
        cost = route.facts.cost_usd(input_tokens, reads, writes, output_tokens)
    return Usage(input_tokens=input_tokens, cached_tokens=reads, output_tokens=output_tokens, cost_usd=cost)


def _count(value: object) -> int:
    return int(value) if isinstance(value, int | float) and 0 < value < MAX_BELIEVABLE_TOKENS else 0


def _estimate_input(request: Request) -> int:
    chars = len(request.prompt.system) + len(request.briefing) + len(encode(request.prompt.tools))
    images = 0
    for message in request.messages:
        chars += len(message.text)
        if isinstance(message, AssistantMessage):
            chars += sum(len(call.arguments) for call in message.tool_calls)
        else:
            images += len(message.images)
    return chars // CHARS_PER_TOKEN + images * TOKENS_PER_IMAGE
