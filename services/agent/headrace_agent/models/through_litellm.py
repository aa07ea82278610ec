"""The only module that touches litellm."""

import asyncio
import copy
import importlib
import logging
import os
import re
from collections.abc import Callable
from typing import Any

import aiohttp

from headrace_agent.core.request import Request
from headrace_agent.models.assembly import Assembly
from headrace_agent.models.encoding import Json
from headrace_agent.models.failures import (
    MAX_ERROR_BYTES,
    ModelError,
    from_connection,
    from_response,
    is_stale_connection,
)
from headrace_agent.models.rendering import render_conversation, render_options, render_system
from headrace_agent.models.routes import Route

# Each try may draw another dead connection from litellm's pool.
MAX_RECONNECTS = 2
MAX_WRAPPERS = 16
# In effect no limit. Zero would not do: litellm then leaves aiohttp's default of 100 in force.
MAX_CONNECTIONS = 1_000_000
MAX_LOGGING_THREADS = 2

_CLASS_NAMES = re.compile(r"^([\w.]+(Error|Exception)\b[ :-]*)+")
# litellm reads these as it is imported.
_ENVIRONMENT = {
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",  # Or it loads a .env from wherever it finds one.
    "AIOHTTP_CONNECTOR_LIMIT": str(MAX_CONNECTIONS),
    "AIOHTTP_CONNECTOR_LIMIT_PER_HOST": str(MAX_CONNECTIONS),
    "LOGGING_EXECUTOR_MAX_THREADS": str(MAX_LOGGING_THREADS),
}


class LiteLLM:
    def __init__(self, timeout_seconds: float) -> None:
        self._timeout_seconds = timeout_seconds
        self._litellm: Any = None
        self._importing = asyncio.Lock()

    async def prepare(self) -> None:
        async with self._importing:
            self._litellm = self._litellm or await asyncio.to_thread(_import_litellm)

    async def close(self) -> None:
        if self._litellm:
            await self._litellm.close_litellm_async_clients()

    async def stream(
        self, route: Route, request: Request, assembly: Assembly, heard: Callable[[], None]
    ) -> None:
        # Copied, because litellm edits tool schemas in place.
        options = copy.deepcopy(render_options(route, request.prompt, request.may_call_tools))
        options["messages"] = render_system(route, request) + render_conversation(route, request)
        options |= self._call_options(route)
        if route.uses_openai_responses:
            # The journal holds the reasoning, so that nothing depends on what OpenAI stores.
            options["model"] = f"openai/responses/{route.model_id.removeprefix('responses/')}"
            options["extra_body"] = {"store": False, "include": ["reasoning.encrypted_content"]}
        for reconnects_left in reversed(range(MAX_RECONNECTS + 1)):
            try:
                await self._read(options, assembly, heard)
                return
            except ModelError:
                raise
            except Exception as error:
                if assembly.chars or not reconnects_left or not is_stale_connection(_connection_error(error)):
                    raise _translate(error) from None

    async def _read(self, options: Json, assembly: Assembly, heard: Callable[[], None]) -> None:
        chunks = await self._litellm.acompletion(**options)
        # Closing `chunks` doesn't reach the connection beneath a Responses stream.
        beneath = getattr(getattr(chunks, "completion_stream", None), "streaming_response", None)
        try:
            async for chunk in chunks:
                assembly.add(chunk.model_dump(exclude_none=True, warnings=False))
                heard()
        finally:
            await chunks.aclose()
            if beneath is not None and hasattr(beneath, "aclose"):
                await beneath.aclose()

    async def transcribe(self, route: Route, audio: bytes, name: str, media_type: str) -> str:
        try:
            result = await self._litellm.atranscription(
                file=(name, audio, media_type), **self._call_options(route)
            )
        except Exception as error:
            raise _translate(error) from None
        return str(result.text or "")

    def _call_options(self, route: Route) -> Json:
        options = {"model": route.name, "timeout": self._timeout_seconds, "max_retries": 0, "num_retries": 0}
        if route.has_custom_url and not route.key:
            options["api_key"] = "unused"  # litellm insists on one, even for a local server.
        return options


def _import_litellm() -> Any:
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    litellm: Any = importlib.import_module("litellm")
    litellm.suppress_debug_info = True
    litellm.drop_params = True
    # Lets it switch thinking off for a step whose signed blocks are gone, as after a change of model.
    litellm.modify_params = True
    # Its handler doesn't redact, and each failure is reported as a ModelError anyway.
    logging.getLogger("LiteLLM").setLevel(logging.CRITICAL)
    return litellm


def _connection_error(error: BaseException | None) -> BaseException | None:
    """aiohttp's own error, which litellm wraps several times and reports as a 500."""
    for _ in range(MAX_WRAPPERS):
        if error is None or isinstance(error, aiohttp.ClientError):
            return error
        error = error.__cause__ or error.__context__
    return None


def _translate(error: BaseException) -> ModelError:
    if cause := _connection_error(error):
        return from_connection(cause)
    error = getattr(error, "original_exception", None) or error
    headers = getattr(error, "litellm_response_headers", None)
    headers = headers or getattr(getattr(error, "response", None), "headers", None)
    text = _CLASS_NAMES.sub("", str(error)[:MAX_ERROR_BYTES])
    return from_response(getattr(error, "status_code", None), text, headers)
