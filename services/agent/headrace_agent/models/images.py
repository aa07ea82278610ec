"""Keeps an image that a model can't take from failing every later turn of its session."""

from dataclasses import replace

from headrace.events.steps import Image
from headrace_agent.core.request import ToolMessage, UserMessage
from headrace_agent.models.routes import Route

# Anthropic's limit is the lowest: 5 MiB once encoded as base64.
MAX_IMAGE_BYTES = 5 * 1024 * 1024 * 3 // 4
MEDIA_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def with_usable_images(route: Route, message: UserMessage | ToolMessage) -> UserMessage | ToolMessage:
    """Put a note in the place of each image that would be refused."""
    lines, kept = [message.text], []
    for image in message.images:
        if obstacle := _obstacle(route, image):
            lines.append(f"[An image is left out here, because {obstacle}.]")
        else:
            kept.append(image)
    return replace(message, text="\n".join(filter(None, lines)), images=tuple(kept))


def _obstacle(route: Route, image: Image) -> str:
    if not route.facts.sees_images:
        return "this model can't see images"
    if len(image.data) > MAX_IMAGE_BYTES:
        return "it is too large"
    return "" if image.media_type in MEDIA_TYPES else "its format is not supported"
