"""Any other webhook: `[webhooks.NAME]` in headrace.toml gives it a secret, a session and a template."""

import hmac
import os
import re
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import parse_qsl

from pydantic import Field

from headrace.channels import Webhook, WebhookRefused
from headrace.channels.registry import WebhookName
from headrace.clock import now_ms
from headrace.config import Section
from headrace.errors import HeadraceError
from headrace.events import Event
from headrace.events.inputs import MessageReceived
from headrace.paths import checked_path
from headrace.redaction import protect, redact
from headrace.runtime import Runtime
from headrace_ingest.channels.gate import messages

if TYPE_CHECKING:
    from jinja2 import Template

MAX_TEXT_CHARS = 100_000
MAX_DELIVERY_ID_CHARS = 200

_NOT_IN_SEGMENT = re.compile(r"[^\w.:@=+~-]")
_CREDENTIAL_HEADERS = ("authorization", "proxy-authorization", "cookie")


class WebhookSection(Section):
    secret_env: str
    """The name of the environment variable that holds the secret."""
    verify: Literal["token", "hmac-sha256"] = "token"
    header: str = "Authorization"
    """Holds the token or the signature."""
    prefix: str | None = None
    """What comes before it there. The default is `Bearer ` in `Authorization`, and otherwise nothing."""
    id_header: str = ""
    """Holds an id that stays the same when a delivery is repeated."""
    path: str = Field("", pattern="^(/.*)?$")
    template: str = "{{ raw }}"


class CustomWebhook:
    def __init__(self, runtime: Runtime, name: str, section: WebhookSection) -> None:
        self._log, self._name, self._section = runtime.log, name, section
        where = f"{runtime.config.file}: webhooks.{name}"
        self._secret = os.environ.get(section.secret_env, "").strip()
        if not self._secret:
            raise HeadraceError(f"{where}: the variable that secret_env names is not set")
        protect(self._secret)
        self._header = section.header.lower()
        usual_prefix = "Bearer " if self._header == "authorization" else ""
        self._prefix = usual_prefix if section.prefix is None else section.prefix
        # What a sender puts in the path stays within its segment.
        self._path = _compile(f"{where}.path", section.path or f"/webhooks/{name}", finalize=_as_segment)
        self._text = _compile(f"{where}.template", section.template)

    async def receive(self, webhook: Webhook) -> dict[str, str]:
        proof = self._secret
        if self._section.verify == "hmac-sha256":
            proof = hmac.digest(proof.encode(), webhook.body, "sha256").hex()
        webhook.require(self._header, self._prefix + proof)
        path, text = self._render(webhook)
        if text:
            delivery = webhook.headers.get(self._section.id_header.lower(), "")[:MAX_DELIVERY_ID_CHARS]
            sender = f"webhook:{self._name}"
            event = Event(
                path=path,
                time=now_ms(),
                idempotency_key=f"{sender}:{delivery}" if delivery else None,
                provenance=sender,
                payload=MessageReceived(text=text, sender=sender, scope=f"webhooks/{self._name}"),
            )
            await self._log.store(self._log.topics.inbox, event)
        outcome = "accepted" if text else "ignored"
        messages.labels(self._name, outcome).inc()
        return {"outcome": outcome, "path": path}

    def _render(self, webhook: Webhook) -> tuple[str, str]:
        """The path and the message. Both are empty if the template has nothing to say."""
        raw, media_type = (
            webhook.body.decode(errors="replace"),
            webhook.headers.get("content-type", "").lower(),
        )
        body: Any = raw
        if "json" in media_type:
            body = webhook.json()
        elif "x-www-form-urlencoded" in media_type:
            body = dict(parse_qsl(raw))
        hidden = (self._header, *_CREDENTIAL_HEADERS)
        headers = {name: value for name, value in webhook.headers.items() if name not in hidden}
        values = {"body": body, "raw": raw, "headers": headers}
        try:
            text = redact(self._text.render(values).strip())[:MAX_TEXT_CHARS]
            return checked_path(self._path.render(values)) if text else "", text
        except Exception as error:  # a template can raise anything on a body that it didn't expect
            raise WebhookRefused(422, f"the request doesn't fit this webhook's templates: {error}") from None


def custom_webhooks(runtime: Runtime) -> dict[str, CustomWebhook]:
    sections = runtime.config.section("webhooks", dict[WebhookName, WebhookSection])
    return {name: CustomWebhook(runtime, name, section) for name, section in sections.items()}


def _as_segment(value: object) -> str:
    return _NOT_IN_SEGMENT.sub("-", str(value))


def _compile(where: str, source: str, **options: Any) -> "Template":
    from jinja2 import ChainableUndefined, TemplateSyntaxError  # slow to import, and rarely needed
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    environment = ImmutableSandboxedEnvironment(undefined=ChainableUndefined, trim_blocks=True, **options)
    try:
        return environment.from_string(source)
    except TemplateSyntaxError as error:
        raise HeadraceError(f"{where}, line {error.lineno}: {error.message}") from None
