"""One attempt at a model call, by whichever path suits the model."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import Self

import aiohttp

from headrace.errors import HeadraceError
from headrace.events.steps import Answer
from headrace_agent.core.request import Request
from headrace_agent.models import demo, usage
from headrace_agent.models.assembly import Assembly
from headrace_agent.models.catalog import MAX_CACHED_MODELS, facts_about
from headrace_agent.models.deadline import Deadline
from headrace_agent.models.direct import Direct, encode_request
from headrace_agent.models.encoding import encode
from headrace_agent.models.failures import ModelError, from_connection
from headrace_agent.models.rendering import render_conversation, render_options, render_system
from headrace_agent.models.routes import DEMO, Route, find_route
from headrace_agent.models.settings import ModelSettings
from headrace_agent.models.through_litellm import LiteLLM

DEFAULT_WINDOW_TOKENS = 32_768
# How long a finished answer waits for its token counts and the end of the response.
TRAILER_WAIT_SECONDS = 2.0

log = logging.getLogger(__name__)


class Models:
    """`async with Models(settings, names)` gets those models ready, so that no turn waits for an import."""

    def __init__(self, settings: ModelSettings, names: Iterable[str] = ()) -> None:
        self._settings = settings
        self._names = [name for name in names if name != DEMO]
        self._route = lru_cache(MAX_CACHED_MODELS)(
            partial(find_route, always_litellm=settings.always_litellm)
        )
        self._litellm = LiteLLM(timeout_seconds=settings.first_token_seconds + settings.stream_idle_seconds)

    async def __aenter__(self) -> Self:
        routes = [self._route(name) for name in self._names]
        if name := self._settings.transcription_model:
            try:
                routes.append(self._route(name))
            except HeadraceError as error:
                raise HeadraceError(f"HEADRACE_TRANSCRIPTION_MODEL: {error}") from None
        if not all(route.direct_url for route in routes):
            await self._litellm.prepare()
        self._direct = Direct()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._direct.close()
        await self._litellm.close()

    def window_tokens(self, model: str) -> int:
        return self._settings.context_tokens or facts_about(model).window_tokens or DEFAULT_WINDOW_TOKENS

    async def answer(self, request: Request, on_text: Callable[[str], None]) -> Answer:
        """Raises only ModelError. After one, the text that `on_text` was given is void."""
        try:
            if request.model == DEMO:
                return await demo.answer(request, on_text)
            route = self._route(request.model)
            assembly = Assembly(on_text)
            await self._listen(route, request, assembly)
            return assembly.answer(route.name, usage.measure(assembly.usage, route, request, assembly.chars))
        except Exception as error:
            raise _as_model_error(error) from None

    def body_of(self, request: Request) -> bytes:
        """What `answer` sends: to the provider, or in the same form to litellm."""
        name = f"openai/{DEMO}" if request.model == DEMO else request.model
        route = find_route(name, self._settings.always_litellm, must_be_callable=False)
        if route.direct_url:
            return encode_request(route, request)
        options = render_options(route, request.prompt, request.may_call_tools)
        messages = render_system(route, request) + render_conversation(route, request)
        return encode(options | {"model": route.name, "messages": messages})

    async def transcribe(self, audio: bytes, name: str, media_type: str) -> str | None:
        """None if no transcription model is set. Raises only ModelError."""
        if not self._settings.transcription_model:
            return None
        route = self._route(self._settings.transcription_model)
        path = self._direct if route.direct_url else self._litellm
        try:
            async with asyncio.timeout(self._settings.first_token_seconds):
                return (await path.transcribe(route, audio, name, media_type)).strip()
        except Exception as error:
            raise _as_model_error(error) from None

    async def _listen(self, route: Route, request: Request, assembly: Assembly) -> None:
        path = self._direct if route.direct_url else self._litellm
        if not route.direct_url:
            await self._litellm.prepare()
        first_seconds, idle_seconds = self._settings.first_token_seconds, self._settings.stream_idle_seconds
        progress = (0, "")

        def heard() -> None:
            # Keep-alive comments and empty chunks don't count, or a stuck server could hold a turn for ever.
            nonlocal progress
            if progress != (progress := (assembly.chars, assembly.finish_reason)):
                deadline.allow(TRAILER_WAIT_SECONDS if assembly.finish_reason else idle_seconds)

        try:
            async with asyncio.timeout(None) as timeout:
                deadline = Deadline(timeout, first_seconds, idle_seconds)
                try:
                    await path.stream(route, request, assembly, heard)
                finally:
                    deadline.cancel()
        except (TimeoutError, aiohttp.ClientError):
            if assembly.finish_reason:
                return
            if not timeout.expired():
                raise
            silence = (
                f"stalled for {idle_seconds:g} s"
                if assembly.chars
                else f"did not begin within {first_seconds:g} s"
            )
            raise ModelError("unavailable", f"the answer {silence}") from None


def _as_model_error(error: Exception) -> ModelError:
    if isinstance(error, ModelError):
        return error
    if isinstance(error, HeadraceError):  # A name that a session chose before this worker's settings changed.
        return ModelError("rejected", str(error))
    if isinstance(error, aiohttp.ClientError | OSError):
        return from_connection(error)
    log.debug("A model's response could not be read", exc_info=error)
    return ModelError("unavailable", f"the response could not be read: {type(error).__name__}: {error}")
