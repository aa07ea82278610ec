"""Ingest's part in what is deployed by events: refusing bad ones, listing them, and serving webhooks."""

import hmac
from functools import partial
from typing import Any

from fastapi import APIRouter, HTTPException

from headrace.channels import Webhook
from headrace.clock import now_ms
from headrace.deployed.admission import refusal
from headrace.deployed.registry import Deployment, Deployments, webhook_name
from headrace.deployed.sandbox import Sandbox
from headrace.events import Event
from headrace.events.deployed import Configured, WebhookConfigured
from headrace.events.inputs import AgentTriggered
from headrace.redaction import protect, redact
from headrace.runtime import Runtime
from headrace_ingest.channels.custom import MAX_DELIVERY_ID_CHARS, MAX_TEXT_CHARS
from headrace_ingest.channels.routes import Receiver

SIGNATURE_HEADER = "x-hub-signature-256"
DELIVERY_HEADERS = ("idempotency-key", "x-github-delivery")


class Deployed:
    def __init__(self, runtime: Runtime) -> None:
        self._log, self._token = runtime.log, runtime.settings.owner_token()
        self.deployments, self._sandbox = Deployments(runtime.control), Sandbox()
        self.aclose = self._sandbox.aclose
        self._webhooks: dict[str, Deployment] = {}
        self._find_webhooks()
        self.deployments.watchers.append(self._find_webhooks)
        self.router = APIRouter(tags=["deployments"])
        self.router.get("/deployments")(self.list_deployments)

    async def check(self, home: str, configured: Configured) -> None:
        if fault := await refusal(self.deployments, self._sandbox, home, configured):
            raise HTTPException(422, fault)

    async def list_deployments(self, secrets: bool = False) -> dict[str, list[dict[str, Any]]]:
        """The processors, named agents and webhooks that events have deployed."""
        listed = []
        for _, deployment in sorted(self.deployments.all.items()):
            listed.append(deployment.overview())
            if secrets and isinstance(deployment.configured, WebhookConfigured):
                listed[-1]["secret"] = self._secret(deployment)
        return {"deployments": listed}

    def receiver(self, name: str) -> Receiver | None:
        deployment = self._webhooks.get(name)
        return partial(self._receive, deployment) if deployment else None

    def _find_webhooks(self) -> None:
        self._webhooks = {
            webhook_name(deployment.record.home, deployment.configured.name): deployment
            for deployment in self.deployments.of(WebhookConfigured)
        }

    def _secret(self, deployment: Deployment) -> str:
        """Derived, so that no event holds it and no model sees it (G10)."""
        subject = f"{deployment.key}#{deployment.record.incarnation}"
        return hmac.digest(self._token.encode(), subject.encode(), "sha256").hex()

    async def _receive(self, deployment: Deployment, webhook: Webhook) -> dict[str, str]:
        configured, secret = deployment.configured, self._secret(deployment)
        assert isinstance(configured, WebhookConfigured)
        if SIGNATURE_HEADER in webhook.headers:
            signature = hmac.digest(secret.encode(), webhook.body, "sha256").hex()
            webhook.require(SIGNATURE_HEADER, f"sha256={signature}")
        else:
            webhook.require("authorization", f"Bearer {secret}")
        protect(secret)
        body = redact(webhook.body.decode(errors="replace"))[:MAX_TEXT_CHARS]
        delivery = next(filter(None, map(webhook.headers.get, DELIVERY_HEADERS)), "")[:MAX_DELIVERY_ID_CHARS]
        sender = f"webhook:{configured.name}"
        text = f"{configured.instructions}\n\nThe webhook {configured.name} got this data:\n{body}"
        event = Event(
            path=deployment.record.home,
            incarnation=deployment.record.incarnation,
            time=now_ms(),
            idempotency_key=f"{sender}:{delivery}" if delivery else None,
            provenance=sender,
            payload=AgentTriggered(text=text.strip()),
        )
        await self._log.store(self._log.topics.inbox, event)
        return {"outcome": "accepted"}
