"""Calls chat completions endpoints through aiohttp. It runs several times a turn, so it stays lean."""

import io
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from os import environ

import aiohttp
from yarl import URL

from headrace_agent.core.request import Prompt, Request
from headrace_agent.models.assembly import Assembly
from headrace_agent.models.encoding import decode, encode
from headrace_agent.models.failures import (
    MAX_ERROR_BYTES,
    ModelError,
    from_chunk,
    from_response,
    is_stale_connection,
)
from headrace_agent.models.rendering import SYSTEM_SEPARATOR, render_conversation, render_options
from headrace_agent.models.routes import Route

KEEP_ALIVE_SECONDS = 50
CONNECT_TIMEOUT_SECONDS = 30
MAX_CHUNK_BYTES = 8 * 1024 * 1024
MAX_CACHED_PROMPTS = 128
MAX_CACHED_ENDPOINTS = 256
# aiohttp asks for larger bodies as a stream, so that writing one doesn't hold the loop.
MAX_WHOLE_BODY_BYTES = 1024 * 1024


class Direct:
    def __init__(self) -> None:
        self._pooled = _session(aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS))
        self._fresh = _session(aiohttp.TCPConnector(limit=0, force_close=True))

    async def close(self) -> None:
        await self._pooled.close()
        await self._fresh.close()

    async def stream(
        self, route: Route, request: Request, assembly: Assembly, heard: Callable[[], None]
    ) -> None:
        endpoint = _endpoint(route, "chat/completions", "application/json")
        body = encode_request(route, request)
        try:
            response = await endpoint.post(self._pooled, body)
        except aiohttp.ClientError as error:
            if not is_stale_connection(error):
                raise
            # The server may have dropped an idle connection, and with it the rest of the pool.
            response = await endpoint.post(self._fresh, body)
        try:
            await _check_status(response)
            await _read_answer(response.content, assembly, heard)
        finally:
            response.release()  # This closes the connection unless the body was read to its end.

    async def transcribe(self, route: Route, audio: bytes, name: str, media_type: str) -> str:
        form = aiohttp.FormData({"model": route.model_id})
        form.add_field("file", io.BytesIO(audio), filename=name, content_type=media_type)
        async with await _endpoint(route, "audio/transcriptions").post(self._fresh, form) as response:
            await _check_status(response)
            return str(decode(await _read_up_to(response.content, MAX_CHUNK_BYTES))["text"])


def encode_request(route: Route, request: Request) -> bytes:
    opening = _encode_opening(route, request.prompt, request.may_call_tools)
    conversation = encode(render_conversation(route, request))
    if not request.prompt.system:
        system = b'{"role":"system","content":%b},' % encode(request.briefing) if request.briefing else b""
    else:
        system = encode(SYSTEM_SEPARATOR + request.briefing)[1:] + b"}," if request.briefing else b'"},'
    return b"".join((opening, system, memoryview(conversation)[1:], b"}"))


@lru_cache(MAX_CACHED_PROMPTS)
def _encode_opening(route: Route, prompt: Prompt, may_call_tools: bool) -> bytes:
    """The body as far as all sessions share it, which is to the end of the prompt, inside its string."""
    options = render_options(route, prompt, may_call_tools) | {"model": route.model_id}
    system = b'{"role":"system","content":' + encode(prompt.system)[:-1] if prompt.system else b""
    return encode(options)[:-1] + b',"messages":[' + system


def _session(connector: aiohttp.TCPConnector) -> aiohttp.ClientSession:
    timeout = aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT_SECONDS)
    return aiohttp.ClientSession(connector=connector, timeout=timeout, cookie_jar=aiohttp.DummyCookieJar())


@dataclass(frozen=True, slots=True, repr=False)
class _Endpoint:
    url: URL
    headers: dict[str, str]
    proxy: str | None

    async def post(
        self, session: aiohttp.ClientSession, body: bytes | aiohttp.FormData
    ) -> aiohttp.ClientResponse:
        data = io.BytesIO(body) if isinstance(body, bytes) and len(body) > MAX_WHOLE_BODY_BYTES else body
        return await session.post(
            self.url, data=data, headers=self.headers, proxy=self.proxy, allow_redirects=False
        )


@lru_cache(MAX_CACHED_ENDPOINTS)
def _endpoint(route: Route, path: str, content_type: str = "") -> _Endpoint:
    base = URL(route.direct_url)
    headers = {
        "Authorization": f"Bearer {route.key}" if route.key and not base.user else "",
        "Content-Type": content_type,
        "OpenAI-Organization": environ.get("OPENAI_ORGANIZATION", "") if route.provider == "openai" else "",
    }
    # Looked up once here, since aiohttp's `trust_env` does it in a thread for every request.
    host = base.host or ""
    bypass = host in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(host)
    return _Endpoint(
        url=base.with_path(f"{base.path.rstrip('/')}/{path}", keep_query=True),
        headers={name: value for name, value in headers.items() if value},
        proxy=None if bypass else urllib.request.getproxies().get(base.scheme),
    )


async def _check_status(response: aiohttp.ClientResponse) -> None:
    if response.status != 200:
        body = await _read_up_to(response.content, MAX_ERROR_BYTES)
        raise from_response(response.status, body.decode(errors="replace"), response.headers)


async def _read_up_to(content: aiohttp.StreamReader, max_bytes: int) -> bytes:
    body = bytearray()
    while len(body) < max_bytes and (data := await content.read(max_bytes - len(body))):
        body += data
    return bytes(body)


async def _read_answer(content: aiohttp.StreamReader, assembly: Assembly, heard: Callable[[], None]) -> None:
    """Read server-sent events, or the plain JSON that some servers send whatever their Content-Type says."""
    data = b""
    while not data and not content.at_eof():
        data = (await content.readany()).lstrip(b"\xef\xbb\xbf \r\n")
    if data.startswith(b"{"):
        assembly.add(decode(data + await _read_up_to(content, MAX_CHUNK_BYTES)))
        assembly.end()
        return
    if data.startswith(b"<"):
        raise ModelError(
            "unavailable", "the server sent a web page in place of an answer; check its base URL"
        )
    unfinished = b""
    while data:
        *lines, unfinished = (unfinished + data).split(b"\n")
        for line in lines:
            if line:
                _take_line(line, assembly)
        if len(unfinished) > MAX_CHUNK_BYTES:
            raise ModelError("unusable", f"a piece of the answer ran past {MAX_CHUNK_BYTES:,} bytes")
        if content.at_eof():
            break
        heard()
        data = await content.readany()
    if unfinished:
        _take_line(unfinished, assembly)


def _take_line(line: bytes, assembly: Assembly) -> None:
    if line.startswith(b"data:"):
        payload = line[5:].strip()
        if payload.startswith(b"{"):
            assembly.add(decode(payload))
        elif payload == b"[DONE]":
            assembly.end()
    elif line.startswith(b"error:"):  # llama.cpp's older form.
        raise from_chunk(decode(line[6:]))
