import hmac
import re
import time
from collections.abc import Mapping
from functools import partial
from typing import Any, Self
from urllib.parse import parse_qsl

from headrace.channels.errors import PermanentError, Unreachable, WebhookRefused
from headrace.channels.http import Http
from headrace.channels.interface import Channel, Incoming, Intake, Part, Webhook
from headrace.channels.slack.api import WebApi
from headrace.channels.slack.context import Context
from headrace.channels.slack.events import Events
from headrace.channels.slack.formatting import blocks_of, escaped, parts_of
from headrace.channels.slack.settings import SlackSettings
from headrace.channels.slack.socket_mode import SocketMode
from headrace.events.delivery import Offer, ReplyRequested
from headrace.events.inputs import Attachment
from headrace.settings import load

REPLAY_WINDOW_SECONDS = 300
SEEN_REACTION = "eyes"
STATUS = "is working on it…"
# A status lasts two minutes.
STATUS_REFRESH_SECONDS = 60

_DEAF = "Slack can't be heard without HEADRACE_SLACK_APP_TOKEN or _SIGNING_SECRET"
_PATH = re.compile(r"/slack/[^/]+/([^/]+)(?:/([0-9.]+))?")
# Unfurling makes Slack fetch whatever address the model wrote, with whatever it put in it.
_INERT = {"parse": "none", "link_names": False, "unfurl_links": False, "unfurl_media": False}


class Slack(Channel):
    typing_refresh_seconds = STATUS_REFRESH_SECONDS

    def __init__(self, settings: SlackSettings, http: Http, token: str) -> None:
        self.audience = self._settings = settings
        self._http = http
        self._api = WebApi(http, str(settings.api_url), token)
        self._events, self._context = Events(self._api), Context(self._api)

    @classmethod
    def configured(cls, http: Http) -> Self | None:
        settings = load(SlackSettings)
        return cls(settings, http, settings.token.get_secret_value()) if settings.token else None

    async def receive(self, webhook: Webhook, intake: Intake) -> Mapping[str, Any] | None:
        self._verify(webhook)
        if webhook.headers.get("content-type", "").startswith("application/x-www-form-urlencoded"):
            # A certificate check has no payload.
            if payload := dict(parse_qsl(webhook.body.decode(errors="replace"))).get("payload"):
                await self._store(intake, webhook._replace(body=payload.encode()).json())
            return None
        match body := webhook.json():
            case {"type": "url_verification", "challenge": challenge}:
                return {"challenge": challenge}
        await self._store(intake, body)
        return None

    async def listen(self, intake: Intake) -> None:
        if token := self._settings.app_token:
            api = WebApi(self._http, str(self._settings.api_url), token.get_secret_value())
            await SocketMode(self._http, api, intake, partial(self._store, intake)).run()
        elif not self._settings.signing_secret:
            intake.report(_DEAF)

    async def diagnose(self) -> str:
        bot = await self._api.ask("auth.test", {})
        name = bot.get("user") or bot.get("user_id")
        if token := self._settings.app_token:
            api = WebApi(self._http, str(self._settings.api_url), token.get_secret_value())
            await api.ask("apps.connections.open", {})
            return f"{name}, in Socket Mode"
        if not self._settings.signing_secret:
            raise PermanentError(_DEAF)
        return f"{name}, by webhook"

    async def enrich(self, incoming: Incoming, *, is_joining: bool) -> Incoming:
        return await self._context.add_to(incoming, is_joining=is_joining)

    async def download(self, attachment: Attachment) -> bytes:
        return await self._api.download(attachment.source)

    def parts(self, reply: ReplyRequested) -> list[Part]:
        return parts_of(reply)

    async def send(self, path: str, part: Part) -> str:
        channel, thread = _address(path)
        if part.file:
            file_id = await self._api.upload(part.file)
            share = {"files": [{"id": file_id}], "channel_id": channel, **thread}
            await self._api.call("files.completeUploadExternal", share)
            return file_id
        text: dict[str, Any] = {"text": part.markup or escaped(part.text), "mrkdwn": bool(part.markup)}
        if part.choices:
            text["blocks"] = blocks_of(part)
        posted = await self._api.call("chat.postMessage", {"channel": channel, **thread, **text, **_INERT})
        return str(posted.get("ts", ""))

    async def withdraw(self, path: str, offer: Offer) -> None:
        # An update can't switch unfurling off, so the model's words stay in the blocks alone.
        content = {"text": "This request is closed.", "blocks": blocks_of(Part(offer.text, offer.markup))}
        await self._api.call("chat.update", {"channel": _address(path)[0], "ts": offer.message_id, **content})

    async def show_typing(self, path: str) -> None:
        await self._set_status(path, STATUS)

    async def clear_typing(self, path: str) -> None:
        await self._set_status(path, "")

    async def _set_status(self, path: str, status: str) -> None:
        channel, thread = _address(path)
        if thread:  # only threads have one
            await self._api.call(
                "assistant.threads.setStatus", {"channel_id": channel, **thread, "status": status}
            )

    async def show_seen(self, path: str, message_id: str) -> None:
        reaction = {"channel": _address(path)[0], "timestamp": message_id, "name": SEEN_REACTION}
        try:
            await self._api.call("reactions.add", reaction)
        except PermanentError as error:
            if "already_reacted" not in str(error):
                raise

    def _verify(self, webhook: Webhook) -> None:
        if not (secret := self._settings.signing_secret):
            raise WebhookRefused(404, "set HEADRACE_SLACK_SIGNING_SECRET to receive Slack's webhooks")
        sent_at = webhook.headers.get("x-slack-request-timestamp", "")
        signed = b"v0:%s:%s" % (sent_at.encode(), webhook.body)
        signature = hmac.digest(secret.get_secret_value().encode(), signed, "sha256").hex()
        webhook.require("x-slack-signature", f"v0={signature}")
        if (
            not re.fullmatch("[0-9]{1,12}", sent_at)
            or abs(time.time() - int(sent_at)) > REPLAY_WINDOW_SECONDS
        ):
            raise WebhookRefused(401, "the request's timestamp is more than five minutes from this clock")

    async def _store(self, intake: Intake, body: Any) -> None:
        if incoming := await self._events.read(body):
            await intake.accept(incoming)


def _address(path: str) -> tuple[str, dict[str, str]]:
    if not (match := _PATH.fullmatch(path)):
        raise Unreachable("the session's path is not /slack/TEAM/CHANNEL or /slack/TEAM/CHANNEL/THREAD")
    return match[1], {"thread_ts": match[2]} if match[2] else {}
