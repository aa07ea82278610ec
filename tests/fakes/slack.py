"""A Slack Web API, Events API and Socket Mode that are as strict as the real ones."""

import hmac
import itertools
import json
import re
import secrets
import time
from typing import Any
from urllib.parse import urlencode

from aiohttp import web

from tests.fakes.chat import Call, FakeChat, Json, Refusal

BOT_USER = "UBOT"
TEAM = "T1"

_FORM_ONLY = ("conversations.replies", "files.info", "files.getUploadURLExternal", "users.info")
_LINK = re.compile(r"<((?:https?://|mailto:)[^\s<>|]+)\|([^<>]*)>", re.IGNORECASE)


def visible_text(text: str) -> str:
    """What Slack would show, emphasis marks included. Refuses what could ping, or be misread."""
    if len(text) > 4000:
        raise Refusal("msg_too_long")
    if not text.strip():
        raise Refusal("no_text")
    text = _LINK.sub(r"\2 (\1)", text)
    if re.search("<|&(?!lt;|gt;|amp;)", text):
        raise Refusal("unescaped_control_character")
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _render(message: Call, arguments: Json) -> None:
    """With blocks, `text` shows only in notifications."""
    text, sections, buttons = visible_text(arguments["text"]), [], []
    if arguments.get("link_names") or arguments.get("parse") == "full":
        raise Refusal("bare_names_would_ping")
    for block in arguments.get("blocks", ()):
        if block["type"] == "actions":
            buttons += block["elements"]
        elif block["type"] != "section" or len(block["text"]["text"]) > 3000:
            raise Refusal("invalid_blocks")
        elif block["text"]["type"] == "mrkdwn" and not block["text"].get("verbatim"):
            raise Refusal("bare_names_would_ping")
        else:
            sections.append(visible_text(block["text"]["text"]))
    if len({button["action_id"] for button in buttons}) < len(buttons) or not all(
        1 <= len(button["text"]["text"]) <= 75 and len(button["value"]) <= 2000 for button in buttons
    ):
        raise Refusal("invalid_blocks")
    message.text = "\n".join(sections) if arguments.get("blocks") else text
    message.buttons = {button["text"]["text"]: button["value"] for button in buttons}


class FakeSlack(FakeChat):
    """Chats are named `CHANNEL`, or `CHANNEL/THREAD`."""

    SENDS = ("chat.postMessage", "files.completeUploadExternal")

    def __init__(self, *, socket_mode: bool = False, allow: str = "*") -> None:
        super().__init__()
        self.token = f"xoxb-{secrets.token_hex(12)}"
        self.app_token = f"xapp-{secrets.token_hex(12)}" if socket_mode else ""
        self.signing_secret = "" if socket_mode else secrets.token_hex(16)
        self.allow = allow
        self.files: dict[str, bytes] = {}
        self.file_links: dict[str, str] = {}
        self.threads: dict[str, list[Json]] = {}
        self.sockets: list[web.WebSocketResponse] = []
        self.acknowledged: set[str] = set()
        self.statuses: dict[str, str] = {}
        self._ids = itertools.count(100)

    @property
    def env(self) -> dict[str, str]:
        return {
            "HEADRACE_SLACK_TOKEN": self.token,
            "HEADRACE_SLACK_APP_TOKEN": self.app_token,
            "HEADRACE_SLACK_SIGNING_SECRET": self.signing_secret,
            "HEADRACE_SLACK_API_URL": f"{self.url}/api",
            "HEADRACE_SLACK_ALLOW": self.allow,
        }

    def event(self, channel: str, text: str = "", *, kind: str = "message", **fields: Any) -> Json:
        """A channel whose id starts with D is a DM."""
        number = next(self._ids)
        event = {
            "type": kind,
            "channel": channel,
            "user": "U1",
            "text": text,
            "ts": f"1700000000.{number:06}",
        }
        if kind == "message":
            event["channel_type"] = "im" if channel.startswith("D") else "channel"
        return {
            "type": "event_callback",
            "team_id": TEAM,
            "api_app_id": "A1",
            "event_id": f"Ev{number}",
            "authorizations": [{"user_id": BOT_USER, "is_bot": True}],
            "event": event | fields,
        }

    def press(self, message: Call, value: str, *, user: str = "U1", **fields: Any) -> Json:
        """The interaction for a button under a message that the bot sent."""
        channel, _, thread = message.chat.partition("/")
        return {
            "type": "block_actions",
            "api_app_id": "A1",
            "team": {"id": TEAM},
            "user": {"id": user},
            "channel": {"id": channel},
            "container": {"type": "message", "message_ts": message.message_id},
            "message": {"ts": message.message_id} | ({"thread_ts": thread} if thread else {}) | fields,
            "actions": [
                {"action_id": "choice-0", "value": value, "action_ts": f"1700000002.{next(self._ids)}"}
            ],
        }

    def signed(self, body: bytes, age_seconds: int = 0) -> dict[str, str]:
        sent_at = str(int(time.time()) - age_seconds)
        signature = hmac.new(self.signing_secret.encode(), f"v0:{sent_at}:".encode() + body, "sha256")
        return {
            "Content-Type": "application/json",
            "X-Slack-Request-Timestamp": sent_at,
            "X-Slack-Signature": f"v0={signature.hexdigest()}",
        }

    async def post(self, headrace_url: str, event: Json, retry: int = 0) -> int:
        """Deliver by the Events API. Returns the status."""
        body, headers = json.dumps(event).encode(), {"X-Slack-Retry-Num": str(retry)} if retry else {}
        if event.get("type") == "block_actions":
            body = urlencode({"payload": body}).encode()
            headers["Content-Type"] = "application/x-www-form-urlencoded"
        headers = self.signed(body) | headers
        async with self.client.post(f"{headrace_url}/webhooks/slack", data=body, headers=headers) as answer:
            await answer.read()
            return answer.status

    async def push(self, event: Json) -> str:
        """Deliver by Socket Mode. Returns the envelope's id."""
        envelope_id = secrets.token_hex(8)
        socket = (await self.until(lambda: self.sockets))[-1]
        kind = "interactive" if event.get("type") == "block_actions" else "events_api"
        await socket.send_json({"type": kind, "envelope_id": envelope_id, "payload": event})
        return envelope_id

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/api/{method}", self._call),
            web.get("/socket", self._socket),
            web.get("/files/{id}", self._download),
            web.post("/files/{id}", self._upload),
        ]

    def respond(self, outcome: Any) -> web.Response:
        if not isinstance(outcome, Refusal):
            return web.json_response({"ok": True, **(outcome or {})})
        status = 200 if outcome.status == 400 else outcome.status
        headers = {"Retry-After": str(outcome.retry_after)} if outcome.retry_after else {}
        return web.json_response({"ok": False, "error": outcome.description}, status=status, headers=headers)

    async def perform(self, call: Call) -> Json:
        arguments = call.arguments
        match call.method:
            case "chat.postMessage":
                _render(call, arguments)
                call.message_id = f"1700000001.{next(self._ids):06}"
                self.statuses.pop(call.chat, None)
                return {"ts": call.message_id}
            case "chat.update":
                if not (message := self.message(call.chat, arguments["ts"])):
                    raise Refusal("message_not_found")
                _render(message, arguments)
            case "assistant.threads.setStatus":
                if not arguments.get("thread_ts"):
                    raise Refusal("invalid_thread_ts")
                self.statuses[call.chat] = arguments["status"]
            case "auth.test":
                return {"user_id": BOT_USER, "team_id": TEAM}
            case "users.info":
                return {
                    "user": {"real_name": f"Name of {arguments['user']}", "profile": {"display_name": ""}}
                }
            case "conversations.replies":
                thread = self.threads.get(f"{arguments['channel']}/{arguments['ts']}", [])
                return {"messages": thread[: int(arguments["limit"])]}
            case "apps.connections.open":
                return {"url": f"{self.url.replace('http', 'ws')}/socket"}
            case "files.info":
                link = self.file_links.get(arguments["file"], f"{self.url}/files/{arguments['file']}")
                return {"file": {"url_private_download": link}}
            case "files.getUploadURLExternal":
                file_id = f"F{next(self._ids)}"
                return {"file_id": file_id, "upload_url": f"{self.url}/files/{file_id}"}
            case "files.completeUploadExternal":
                if any(file["id"] not in self.files for file in arguments["files"]):
                    raise Refusal("file_not_found")
            case "reactions.add":
                pass
            case _:
                raise Refusal("unknown_method")
        return {}

    async def _call(self, request: web.Request) -> web.Response:
        method = request.match_info["method"]
        token = self.app_token if method.startswith("apps.") else self.token
        if request.headers.get("Authorization") != f"Bearer {token}":
            return self.respond(Refusal("invalid_auth"))
        is_json = request.content_type == "application/json"
        if is_json and method in _FORM_ONLY:
            return self.respond(Refusal("invalid_arguments"))
        arguments = await request.json() if is_json else dict(await request.post())
        place = [arguments.get(name) for name in ("channel", "channel_id", "thread_ts")]
        return await self.answer(request, Call(method, "/".join(filter(None, place)), arguments))

    async def _socket(self, request: web.Request) -> web.WebSocketResponse:
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"type": "hello"})
        self.sockets.append(socket)
        self.notify()
        try:
            async for message in socket:
                self.acknowledged.add(message.json()["envelope_id"])
                self.notify()
        finally:
            self.sockets.remove(socket)
        return socket

    async def _download(self, request: web.Request) -> web.Response:
        if request.headers.get("Authorization") != f"Bearer {self.token}":
            raise web.HTTPFound("/sign-in")
        return web.Response(body=self.files[request.match_info["id"]])

    async def _upload(self, request: web.Request) -> web.Response:
        self.files[request.match_info["id"]] = await request.read()
        return web.Response()
