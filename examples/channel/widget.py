"""A whole channel: the chat widget on your own site.

Your server posts {"id", "user", "text"} to /webhooks/widget, and gets {"user", "text"} at its own URL.
"""

from typing import Self

from pydantic import BaseModel, Field, HttpUrl, SecretStr, ValidationError
from pydantic_settings import SettingsConfigDict
from yarl import URL

from headrace.channels import (
    Audience,
    Channel,
    Http,
    Incoming,
    Intake,
    Part,
    PermanentError,
    Webhook,
    WebhookRefused,
    utterance,
)
from headrace.errors import explain
from headrace.events.delivery import ReplyRequested
from headrace.events.inputs import MessageReceived
from headrace.settings import load


class WidgetSettings(Audience):
    model_config = SettingsConfigDict(env_prefix="HEADRACE_WIDGET_")

    secret: SecretStr
    reply_url: HttpUrl


class Posted(BaseModel):
    id: str = Field(min_length=1, max_length=64)
    user: str = Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")
    text: str


class Widget(Channel):
    def __init__(self, settings: WidgetSettings, http: Http) -> None:
        self.audience = settings
        self._http, self._reply_url = http, URL(str(settings.reply_url))
        self._bearer = f"Bearer {settings.secret.get_secret_value()}"

    @classmethod
    def configured(cls, http: Http) -> Self:
        return cls(load(WidgetSettings), http)

    async def receive(self, webhook: Webhook, intake: Intake) -> None:
        webhook.require("authorization", self._bearer)
        try:
            posted = Posted.model_validate(webhook.json())
        except ValidationError as error:
            raise WebhookRefused(422, explain(error)) from None
        scope = f"{self.name}/{posted.user}"
        said = utterance(MessageReceived(text=posted.text))
        await intake.accept(Incoming(f"/{scope}", f"{self.name}:{posted.id}", posted.user, scope, said))

    def parts(self, reply: ReplyRequested) -> list[Part]:
        return [Part(reply.text)]

    async def send(self, path: str, part: Part) -> str:
        message = {"user": path.rpartition("/")[2], "text": part.text}
        headers = {"Authorization": self._bearer}
        response = await self._http.request("POST", self._reply_url, json=message, headers=headers)
        if response.status >= 300:
            reason = f"the site answered {response.status}"
            response.raise_if_busy(reason)
            raise PermanentError(reason)
        return ""
