"""Keeps an image that a model can't take from failing every later turn of its session."""

import re
from collections.abc import Iterator
from dataclasses import replace

from headrace.events.steps import Image
from headrace_agent.core.request import AssistantMessage, Message, Request
from headrace_agent.models.failures import ModelError
from headrace_agent.models.routes import Route

# Anthropic's limit is the lowest: 5 MiB once encoded as base64.
MAX_IMAGE_BYTES = 5 * 1024 * 1024 * 3 // 4
MAX_REMEMBERED_REFUSALS = 10_000
MEDIA_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")

_ABOUT_IMAGES = re.compile(r"image|\bvision|multi-?modal", re.IGNORECASE)


class ImageFilter:
    def __init__(self) -> None:
        self._refused: dict[tuple[str, int], None] = {}

    def apply(self, route: Route, request: Request) -> Request:
        """Put a note in the place of each image that would be refused."""
        if next(_images(request), None) is None:
            return request
        return replace(request, messages=tuple(self._filter(route, message) for message in request.messages))

    def learn_from(self, error: ModelError, request: Request) -> bool:
        """If the error blames the request's images, leave them out from now on, and say so."""
        if error.kind not in ("rejected", "unavailable") or not _ABOUT_IMAGES.search(error.message):
            return False
        refused = dict.fromkeys((request.model, hash(image.data)) for image in _images(request))
        self._refused.update(refused)
        while len(self._refused) > MAX_REMEMBERED_REFUSALS:
            del self._refused[next(iter(self._refused))]
        return bool(refused)

    def _filter(self, route: Route, message: Message) -> Message:
        if isinstance(message, AssistantMessage) or not message.images:
            return message
        lines, kept = [message.text], []
        for image in message.images:
            if obstacle := self._obstacle(route, image):
                lines.append(f"[An image is left out here, because {obstacle}.]")
            else:
                kept.append(image)
        return replace(message, text="\n".join(filter(None, lines)), images=tuple(kept))

    def _obstacle(self, route: Route, image: Image) -> str:
        if not route.facts.sees_images:
            return "this model can't see images"
        if len(image.data) > MAX_IMAGE_BYTES:
            return "it is too large"
        if image.media_type not in MEDIA_TYPES:
            return "its format is not supported"
        return "the model refused it" if (route.name, hash(image.data)) in self._refused else ""


def _images(request: Request) -> Iterator[Image]:
    for message in request.messages:
        if not isinstance(message, AssistantMessage) and message.images:
            yield from message.images
