"""A Telegram Bot API that is as strict as the real one about markup, lengths and polling."""

import asyncio
import itertools
import json
import re
import secrets
import time
from contextlib import suppress
from html import unescape
from typing import Any

from aiohttp import web

from tests.fakes.chat import Call, FakeChat, Json, Refusal

BOT = {"id": 7000, "is_bot": True, "first_name": "Headrace", "username": "headrace_bot"}

_TAGS = {"b", "strong", "i", "em", "u", "ins", "s", "strike", "del", "code", "pre", "a", "blockquote"}
_TOKEN = re.compile(
    r'<(/?)([a-z-]*)((?: [a-z-]+="[^"<>]*")*)>|&(?:lt|gt|amp|quot|#x?[0-9a-f]+);|[<>&]|[^<>&]+'
)


def visible_text(text: str, parse_mode: str | None, max_units: int = 4096) -> str:
    """What Telegram would show. Raises its Refusal otherwise."""
    if len(text.encode()) > 32_768:
        raise Refusal("Bad Request: text is too long")
    if parse_mode:
        text = _parse_html(text)
    if len(text.encode("utf-16-le")) // 2 > max_units:
        raise Refusal("Bad Request: message is too long")
    return text


def _parse_html(markup: str) -> str:
    pieces, opened, attribute_chars, entities = [], [], 0, 0
    for token in _TOKEN.finditer(markup):
        closes, tag, attributes = token.groups()
        if token[0] in ("<", ">", "&") or (tag is not None and tag not in _TAGS):
            raise Refusal(
                f"Bad Request: can't parse entities: Unsupported start tag at offset {token.start()}"
            )
        if tag is None:
            pieces.append(unescape(token[0]))
        elif not closes:
            if tag in opened or "code" in opened or ("pre" in opened and tag != "code"):
                raise Refusal(f"Bad Request: can't parse entities: {tag} can't be inside {opened}")
            entities += "pre" not in opened
            attribute_chars += len(unescape(attributes))
            opened.append(tag)
        elif not opened or opened.pop() != tag:
            raise Refusal(f"Bad Request: can't parse entities: Unmatched end tag at offset {token.start()}")
    if opened:
        raise Refusal(f"Bad Request: can't parse entities: Can't find end tag corresponding to {opened[-1]}")
    if attribute_chars > 9500 or entities > 100:
        raise Refusal("Bad Request: ENTITIES_TOO_LONG")
    return "".join(pieces)


def _buttons(arguments: Json) -> dict[str, str]:
    buttons = [
        button for row in arguments.get("reply_markup", {}).get("inline_keyboard", ()) for button in row
    ]
    if not all(button["text"] and 1 <= len(button["callback_data"].encode()) <= 64 for button in buttons):
        raise Refusal("Bad Request: BUTTON_DATA_INVALID")
    return {button["text"]: button["callback_data"] for button in buttons}


class FakeTelegram(FakeChat):
    """`async with FakeTelegram() as telegram`, then give `telegram.env` to Headrace.

    `await telegram.post(url, telegram.update(42, "Hello"))`, then `await telegram.wait_for_texts(42)`.
    """

    SENDS = ("sendMessage", "sendPhoto", "sendDocument")

    def __init__(self, *, polled: bool = False, allow: str = "*") -> None:
        super().__init__()
        self.token = f"{BOT['id']}:{secrets.token_urlsafe(24)}"
        self.secret = "" if polled else secrets.token_hex(16)
        self.allow = allow
        self.webhook_url = ""
        self.files: dict[str, bytes] = {}
        self.unconfirmed: list[Json] = []
        self.open_queries: set[str] = set()
        self.toasts: dict[str, str] = {}
        self._ids = itertools.count(100)
        self._poll: asyncio.Event | None = None

    @property
    def env(self) -> dict[str, str]:
        return {
            "HEADRACE_TELEGRAM_TOKEN": self.token,
            "HEADRACE_TELEGRAM_API_URL": self.url,
            "HEADRACE_TELEGRAM_WEBHOOK_SECRET": self.secret,
            "HEADRACE_TELEGRAM_ALLOW": self.allow,
        }

    def update(
        self, chat: int, text: str = "", *, user: int = 0, kind: str = "message", **fields: Any
    ) -> Json:
        """A negative `chat` is a group."""
        number = next(self._ids)
        message = {
            "message_id": number,
            "date": int(time.time()),
            "chat": {"id": chat, "type": "private" if chat > 0 else "supergroup"},
            "from": {"id": user or abs(chat), "is_bot": False, "first_name": f"User{user or abs(chat)}"},
        }
        return {"update_id": number, kind: message | ({"text": text} if text else {}) | fields}

    def press(self, message: Call, data: str, *, user: int = 0, **fields: Any) -> Json:
        """The update for a button under a message that the bot sent."""
        chat, topic = int(message.chat), message.arguments.get("message_thread_id")
        update = self.update(chat, message.text, user=user)
        shown = update.pop("message")
        query = {"id": f"query{update['update_id']}", "from": shown["from"], "data": data}
        shown |= {"message_id": int(message.message_id), "from": BOT}
        shown |= {"message_thread_id": topic, "is_topic_message": True} if topic else {}
        self.open_queries.add(query["id"])
        return update | {"callback_query": query | {"message": shown | fields}}

    async def post(self, headrace_url: str, update: Json) -> int:
        """Deliver by webhook. Returns the status."""
        headers = {"X-Telegram-Bot-Api-Secret-Token": self.secret}
        async with self.client.post(
            f"{headrace_url}/webhooks/telegram", json=update, headers=headers
        ) as answer:
            await answer.read()
            return answer.status

    def offer(self, *updates: Json) -> None:
        """Deliver by polling."""
        self.unconfirmed.extend(updates)
        if self._poll:
            self._poll.set()

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/bot{token}/{method}", self._call),
            web.get(f"/file/bot{self.token}/files/{{id}}", self._file),
        ]

    def respond(self, outcome: Any) -> web.Response:
        if not isinstance(outcome, Refusal):
            return web.json_response({"ok": True, "result": outcome})
        parameters = outcome.parameters | (
            {"retry_after": outcome.retry_after} if outcome.retry_after else {}
        )
        body = {"ok": False, "error_code": outcome.status, "description": outcome.description}
        return web.json_response(body | {"parameters": parameters}, status=outcome.status)

    async def perform(self, call: Call) -> Any:
        arguments = call.arguments
        if arguments.get("message_thread_id") == 1:
            raise Refusal("Bad Request: message thread not found")
        match call.method:
            case "sendMessage":
                call.text = visible_text(arguments["text"], arguments.get("parse_mode"))
                if not call.text.strip():
                    raise Refusal("Bad Request: text must be non-empty")
                return self._post(call)
            case "sendPhoto" | "sendDocument":
                call.text = visible_text(arguments.get("caption", ""), arguments.get("parse_mode"), 1024)
                return self._post(call)
            case "editMessageReplyMarkup":
                if not (message := self.message(call.chat, arguments["message_id"])):
                    raise Refusal("Bad Request: message to edit not found")
                if message.buttons == _buttons(arguments):
                    raise Refusal("Bad Request: message is not modified")
                message.buttons = _buttons(arguments)
            case "answerCallbackQuery":
                if arguments["callback_query_id"] not in self.open_queries:
                    raise Refusal("Bad Request: query is too old and response timeout expired")
                if len(arguments.get("text", "")) > 200:
                    raise Refusal("Bad Request: MESSAGE_TOO_LONG")
                self.open_queries.remove(arguments["callback_query_id"])
                self.toasts[arguments["callback_query_id"]] = arguments.get("text", "")
            case "sendMessageDraft":
                if arguments["chat_id"] < 0 or not arguments["draft_id"]:
                    raise Refusal("Bad Request: drafts need a private chat and an id")
                call.text = visible_text(arguments["text"], arguments.get("parse_mode"))
            case "getMe":
                return BOT
            case "getWebhookInfo":
                return {"url": self.webhook_url, "pending_update_count": 0}
            case "getUpdates":
                return await self._get_updates(arguments)
            case "getFile":
                if arguments["file_id"] not in self.files:
                    raise Refusal("Bad Request: invalid file_id")
                if len(self.files[arguments["file_id"]]) > 20 * 2**20:
                    raise Refusal("Bad Request: file is too big")
                return {"file_path": f"files/{arguments['file_id']}"}
            case "setWebhook" | "deleteWebhook":
                self.webhook_url = arguments.get("url", "")
            case "sendChatAction":
                pass
            case _:
                raise Refusal("Not Found: method not found", 404)
        return True

    def _post(self, call: Call) -> Json:
        call.buttons, call.message_id = _buttons(call.arguments), str(next(self._ids))
        return {"message_id": int(call.message_id)}

    async def _get_updates(self, arguments: Json) -> list[Json]:
        if self.webhook_url:
            raise Refusal("Conflict: can't use getUpdates method while webhook is active", 409)
        self.unconfirmed = [
            kept
            for kept in self.unconfirmed
            if kept["update_id"] >= arguments.get("offset", 0)
            and not kept.keys().isdisjoint(arguments.get("allowed_updates") or kept)
        ]
        if self._poll:
            self._poll.set()
        poll = self._poll = asyncio.Event()
        if not self.unconfirmed:
            with suppress(TimeoutError):
                await asyncio.wait_for(poll.wait(), min(arguments.get("timeout", 0), 50))
        if self._poll is not poll:
            raise Refusal("Conflict: terminated by other getUpdates request", 409)
        return self.unconfirmed[:100]

    async def _call(self, request: web.Request) -> web.Response:
        if request.match_info["token"] != self.token:
            return self.respond(Refusal("Unauthorized", 401))
        if request.content_type == "application/json":
            arguments = json.loads(await request.read())
        else:
            arguments = {name: _form_value(name, value) for name, value in (await request.post()).items()}
        return await self.answer(
            request, Call(request.match_info["method"], str(arguments.get("chat_id", "")), arguments)
        )

    async def _file(self, request: web.Request) -> web.Response:
        return web.Response(body=self.files[request.match_info["id"]])


def _form_value(name: str, value: str | web.FileField) -> Any:
    if isinstance(value, web.FileField):
        with value.file as upload:
            return value.filename, upload.read()
    return value if name in ("caption", "parse_mode") else json.loads(value)
