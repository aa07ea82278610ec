"""A request in the chat completions form, which both paths send.

A message is rendered the same way whatever follows it, so each request starts with the bytes of the one
before and providers' prompt caches hit. Only cache marks move.
"""

import base64
import hashlib
import re

import orjson

from headrace.events.steps import Image
from headrace_agent.core.request import AssistantMessage, Prompt, Request, ToolMessage
from headrace_agent.models import reasoning
from headrace_agent.models.encoding import Json
from headrace_agent.models.images import with_usable_images
from headrace_agent.models.routes import Route

SYSTEM_SEPARATOR = "\n\n"
MAX_TOOL_NAME_CHARS = 64
MISTRAL_CALL_ID_CHARS = 9

_NOT_IN_TOOL_NAMES = re.compile(r"[^\w-]", re.ASCII)


def render_options(route: Route, prompt: Prompt, may_call_tools: bool) -> Json:
    """Everything but the model and the messages."""
    options = dict(prompt.parameters)
    if route.facts.reasons is False:
        options.pop("reasoning_effort", None)
    if not route.facts.takes_temperature:
        options.pop("temperature", None)
        options.pop("top_p", None)
    if route.provider == "openai" and route.facts.reasons and "max_tokens" in options:
        options["max_completion_tokens"] = options.pop("max_tokens")
    options |= {"stream": True, "stream_options": {"include_usage": True}}
    if prompt.tools and (may_call_tools or route.is_claude):
        options["tools"] = [{"type": "function", "function": tool} for tool in prompt.tools]
        if not may_call_tools:
            options["tool_choice"] = "none"
    else:
        options.pop("tool_choice", None)
        options.pop("parallel_tool_calls", None)
    return options


def render_system(route: Route, request: Request) -> list[Json]:
    if not (texts := [text for text in (request.prompt.system, request.briefing) if text]):
        return []
    if not route.is_claude:
        return [{"role": "system", "content": SYSTEM_SEPARATOR.join(texts)}]
    # Two blocks, so that all sessions share the cache of the first and of the tools before it.
    blocks: list[Json] = [{"type": "text", "text": text} for text in texts]
    blocks[0]["cache_control"] = {"type": "ephemeral"}
    return [{"role": "system", "content": blocks}]


def render_conversation(route: Route, request: Request) -> list[Json]:
    rendered: list[Json] = []
    # Most providers take images only from the user, and nothing may come between the results of one step.
    after_results: list[Json] = []
    for message in request.messages:
        if not isinstance(message, AssistantMessage) and message.images:
            message = with_usable_images(route, message)
        if isinstance(message, ToolMessage):
            content: str | list[Json] = message.text
            if message.images and route.is_claude:
                content = _parts(message.text, message.images)
            elif message.images:
                after_results += _parts(f"Images from the {message.name} result above:", message.images)
            rendered.append(
                {"role": "tool", "tool_call_id": _call_id(route, message.call_id), "content": content}
            )
            continue
        if after_results:
            rendered.append({"role": "user", "content": after_results})
            after_results = []
        if isinstance(message, AssistantMessage):
            rendered.append(_assistant(route, message))
        else:
            content = _parts(message.text, message.images) if message.images else message.text
            rendered.append({"role": "user", "content": content})
    if after_results:
        rendered.append({"role": "user", "content": after_results})
    if route.roles_alternate:
        return _alternating(rendered)
    if route.is_claude:
        _mark_cache(rendered)
    return rendered


def _assistant(route: Route, message: AssistantMessage) -> Json:
    # Several compatible servers refuse null, while litellm turns the empty string into a blank block.
    no_text = "" if route.direct_url else None
    rendered: Json = {"role": "assistant", "content": message.text or no_text}
    if message.tool_calls:
        rendered["tool_calls"] = [
            {
                "id": _call_id(route, call.id),
                "type": "function",
                "function": {"name": _tool_name(call.name), "arguments": call.arguments},
            }
            for call in message.tool_calls
        ]
        if route.demands_reasoning:
            rendered["reasoning_content"] = " "
    if message.reasoning and message.model == route.name:
        fields = orjson.loads(message.reasoning)
        for call, extras in zip(
            rendered.get("tool_calls", ()), fields.pop(reasoning.CALLS, ()), strict=False
        ):
            call |= extras
        rendered |= fields
    return rendered


def _call_id(route: Route, call_id: str) -> str:
    if route.call_id.fullmatch(call_id):
        return call_id
    # Mistral's rule is the strictest, so an id that meets it suits every provider.
    return hashlib.sha256(call_id.encode()).hexdigest()[:MISTRAL_CALL_ID_CHARS]


def _tool_name(name: str) -> str:
    """A model may invent a name that its own provider then refuses to read back."""
    return _NOT_IN_TOOL_NAMES.sub("_", name[:MAX_TOOL_NAME_CHARS]) or "unnamed"


def _parts(text: str, images: tuple[Image, ...] = ()) -> list[Json]:
    parts: list[Json] = [{"type": "text", "text": text}] if text.strip() else []
    for image in images:
        url = f"data:{image.media_type};base64,{base64.b64encode(image.data).decode()}"
        parts.append({"type": "image_url", "image_url": {"url": url}})
    return parts


def _alternating(messages: list[Json]) -> list[Json]:
    """For chat templates that refuse a user message unless the assistant spoke last."""
    merged: list[Json] = []
    for message in messages:
        previous = merged[-1]["role"] if merged and message["role"] == "user" else None
        if previous == "user":
            merged[-1]["content"] = _joined(merged[-1]["content"], message["content"])
            continue
        if previous == "tool":
            merged.append({"role": "assistant", "content": "Noted."})
        merged.append(message)
    return merged


def _joined(first: str | list[Json], second: str | list[Json]) -> str | list[Json]:
    if isinstance(first, str) and isinstance(second, str):
        return f"{first}\n\n{second}"
    return [part for side in (first, second) for part in (_parts(side) if isinstance(side, str) else side)]


def _mark_cache(messages: list[Json]) -> None:
    """Mark this request's end, and the last one's, since Anthropic looks back only 20 blocks from a mark."""
    answers = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    for message in (*messages[-1:], *(messages[index - 1] for index in answers[-1:])):
        in_parts = message["role"] == "user" and isinstance(message["content"], list)
        (message["content"][-1] if in_parts else message)["cache_control"] = {"type": "ephemeral"}
