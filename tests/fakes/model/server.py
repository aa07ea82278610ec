"""The fake's HTTP server."""

import asyncio
import inspect
import json
import re
import secrets
from http import HTTPStatus
from typing import Literal, Self

from aiohttp import web

from tests.fakes.model.anthropic import Anthropic
from tests.fakes.model.google import Google
from tests.fakes.model.openai import OpenAI
from tests.fakes.model.responses import Responses
from tests.fakes.model.script import BYTES_PER_TOKEN, TOKENS_PER_IMAGE, Fault, ModelRequest, Reply, Script
from tests.fakes.model.wire import Refusal, Wire

MAX_REQUEST_BYTES = 64 * 1024 * 1024

_WIRES: dict[str, type[Wire]] = {
    "openai": OpenAI,
    "responses": Responses,
    "anthropic": Anthropic,
    "google": Google,
}
_IMAGE_DATA = re.compile(rb'(;base64,|"data": ?")[A-Za-z0-9+/=]+')
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


class FakeModel:
    """`async with FakeModel(script) as model`, then give `model.env` to the code under test."""

    def __init__(
        self,
        script: Script = lambda request: Reply("Hello."),
        *,
        window_tokens: int | None = None,
        provider: Literal["openai", "responses", "anthropic", "google"] = "openai",
        name: str | None = None,
    ) -> None:
        self.script = script
        self.window_tokens = window_tokens
        self.wire = _WIRES[provider](f"sk-fake-{secrets.token_hex(12)}")
        self.name = name or self.wire.default_model
        self.requests: list[ModelRequest] = []
        """Those that reached the script."""
        self.rejections: list[str] = []
        """Why each of the others was refused."""
        self.transcript = "A voice message."
        self.recordings: list[bytes] = []
        self.open_calls = 0
        self.client_ports: set[int] = set()
        self._forgotten: list[web.RequestHandler] = []

    async def __aenter__(self) -> Self:
        app = web.Application(client_max_size=MAX_REQUEST_BYTES)
        app.router.add_post(self.wire.route, self._complete)
        app.router.add_post("/v1/audio/transcriptions", self._transcribe)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=4096).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.stop()

    async def stop(self) -> None:
        if self._runner.server:
            await self._runner.cleanup()

    @property
    def env(self) -> dict[str, str]:
        return {"HEADRACE_MODEL": self.name, **self.wire.env(self.url)}

    def forget_connections(self) -> None:
        """Like a gateway that timed them out: each open connection is reset when it is next used."""
        self._forgotten = self._runner.server.connections

    async def _complete(self, http: web.Request) -> web.StreamResponse:
        self.client_ports.add(http.protocol.peername[1])
        if http.protocol in self._forgotten:
            http.transport.abort()
            return web.Response()
        if not self.wire.accepts_key(http.headers):
            return self._refuse(self.wire.bad_key_status, "API key not valid. Please pass a valid API key.")
        try:
            request = self._read(await http.read(), http)
        except Refusal as refusal:
            return self._refuse(400, str(refusal))
        except (LookupError, TypeError, ValueError) as error:
            return self._refuse(400, f"Malformed request: {error!r}")
        self.requests.append(request)
        self.open_calls += 1
        try:
            outcome = self.script(request)
            if inspect.isawaitable(outcome):
                outcome = await outcome
            if isinstance(outcome, Fault):
                return self._fail(outcome)
            return await self._stream(http, request, outcome)
        finally:
            self.open_calls -= 1

    def _read(self, raw: bytes, http: web.Request) -> ModelRequest:
        body = json.loads(raw)
        messages, tool_names = self.wire.read(body)
        text, images = _IMAGE_DATA.subn(b"", raw)
        tokens = len(text) // BYTES_PER_TOKEN + images * TOKENS_PER_IMAGE
        if self.window_tokens and tokens > self.window_tokens:
            raise Refusal(self.wire.overflow_message(tokens, self.window_tokens))
        return ModelRequest(body, raw, http.headers, messages, tool_names, tokens)

    def _refuse(self, status: int, message: str) -> web.Response:
        self.rejections.append(message)
        return web.json_response(self.wire.error(status, message), status=status)

    def _fail(self, fault: Fault) -> web.Response:
        body = fault.body
        if body is None:
            body = self.wire.error(fault.status, _PHRASES.get(fault.status, "Overloaded"))
        if isinstance(body, dict):
            return web.json_response(body, status=fault.status, headers=fault.headers)
        return web.Response(body=body, status=fault.status, headers=fault.headers)

    async def _stream(self, http: web.Request, request: ModelRequest, reply: Reply) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        try:
            await response.prepare(http)
            for frame in self.wire.frames(request, reply):
                if frame.is_ending and reply.breaks:
                    break
                await response.write(frame.data)
                if frame.has_text and reply.hold:
                    await reply.hold.wait()
            if reply.breaks == "error":
                await response.write(self.wire.error_frame())
            elif reply.breaks == "reset":
                await asyncio.sleep(0)
                http.transport.abort()
            elif reply.lingers:
                await asyncio.Event().wait()
        except ConnectionError:
            pass  # The client hung up, as a cancelled call does.
        return response

    async def _transcribe(self, http: web.Request) -> web.Response:
        if not self.wire.accepts_key(http.headers):
            return self._refuse(401, "API key not valid.")
        form = await http.post()
        if "model" not in form or not isinstance(form.get("file"), web.FileField):
            return self._refuse(400, "model and file are required")
        with form["file"].file as recording:
            self.recordings.append(recording.read())
        return web.json_response({"text": self.transcript})
