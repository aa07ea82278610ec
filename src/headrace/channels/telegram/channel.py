import zlib
from functools import partial
from typing import Self

from headrace.channels.errors import PermanentError, WebhookRefused
from headrace.channels.http import Http
from headrace.channels.interface import Channel, Intake, Part, Webhook
from headrace.channels.listening import Listener
from headrace.channels.telegram import sending
from headrace.channels.telegram.api import BotApi
from headrace.channels.telegram.formatting import MAX_TEXT_UNITS, parts_of
from headrace.channels.telegram.polling import Poller
from headrace.channels.telegram.settings import TelegramSettings
from headrace.channels.telegram.updates import Updates
from headrace.channels.telegram.wire import UPDATE_KINDS
from headrace.errors import HeadraceError
from headrace.events.delivery import Offer, ReplyRequested
from headrace.events.inputs import Attachment
from headrace.settings import load

SECRET_HEADER = "x-telegram-bot-api-secret-token"
# Any character is at most two UTF-16 units.
MAX_DRAFT_CHARS = MAX_TEXT_UNITS // 2


class Telegram(Channel):
    def __init__(self, settings: TelegramSettings, api: BotApi) -> None:
        self.audience = self._settings = settings
        self._api = api
        self._updates = Updates(api)
        self._secret = settings.webhook_secret.get_secret_value() if settings.webhook_secret else ""
        self.exclusive_listener = "" if self._secret else api.bot_id

    @classmethod
    def configured(cls, http: Http) -> Self | None:
        settings = load(TelegramSettings)
        if settings.webhook_url and not settings.webhook_secret:
            raise HeadraceError("HEADRACE_TELEGRAM_WEBHOOK_URL needs HEADRACE_TELEGRAM_WEBHOOK_SECRET")
        if settings.token is None:
            return None
        return cls(settings, BotApi(http, str(settings.api_url), settings.token.get_secret_value()))

    async def receive(self, webhook: Webhook, intake: Intake) -> None:
        if not self._secret:
            raise WebhookRefused(404, "Telegram is polled; set HEADRACE_TELEGRAM_WEBHOOK_SECRET for webhooks")
        webhook.require(SECRET_HEADER, self._secret)
        await self._updates.store(intake, webhook.json())

    async def listen(self, intake: Intake) -> None:
        if not self._secret:
            listener = Listener("Polling Telegram", intake)
            poller = Poller(self._api, self._settings.poll_seconds, partial(self._updates.store, intake))
            while True:
                await listener.persist(poller.poll)
        if url := self._settings.webhook_url:
            arguments = {"url": str(url), "secret_token": self._secret, "allowed_updates": UPDATE_KINDS}
            register = partial(self._api.call, "setWebhook", arguments)
            await Listener("Registering the Telegram webhook", intake).persist(register)

    async def diagnose(self) -> str:
        name = await self._api.username()
        if not self._secret:
            return f"@{name}, by long polling"
        webhook = await self._api.call("getWebhookInfo", {})
        if not webhook.get("url"):
            raise PermanentError(f"@{name} has no webhook; set HEADRACE_TELEGRAM_WEBHOOK_URL, and restart")
        if webhook.get("pending_update_count") and (fault := webhook.get("last_error_message")):
            raise PermanentError(f"Telegram can't deliver to the webhook of @{name}: {fault}")
        return f"@{name}, by webhook"

    async def download(self, attachment: Attachment) -> bytes:
        return await self._api.download(attachment.source)

    def parts(self, reply: ReplyRequested) -> list[Part]:
        return parts_of(reply)

    async def send(self, path: str, part: Part) -> str:
        return await sending.send(self._api, path, part)

    async def withdraw(self, path: str, offer: Offer) -> None:
        message = {"chat_id": sending.address(path)["chat_id"], "message_id": int(offer.message_id)}
        await self._api.call("editMessageReplyMarkup", message | {"reply_markup": {"inline_keyboard": []}})

    async def show_typing(self, path: str) -> None:
        await self._api.call("sendChatAction", sending.address(path) | {"action": "typing"})

    async def clear_typing(self, path: str) -> None:
        # Not in the Bot API's manual. If it is refused, typing lapses within five seconds anyway.
        await self._api.call("sendChatAction", sending.address(path) | {"action": "cancel"})

    def has_drafts(self, path: str) -> bool:
        return self._settings.drafts and sending.is_private(path)

    async def show_draft(self, path: str, turn: str, text: str) -> None:
        draft_id = zlib.crc32(turn.encode()) >> 1 or 1
        draft = {"draft_id": draft_id, "text": text[-MAX_DRAFT_CHARS:], "can_stop": True}
        await self._api.call("sendMessageDraft", sending.address(path) | draft)
