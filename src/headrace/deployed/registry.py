"""What is deployed now, as `control` has it.

Only the relay of a deployment's home writes its entry, in journal order, so changes never cross.
"""

import asyncio
import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from headrace.events import PAYLOADS, Event, Payload
from headrace.events.deployed import (
    AgentConfigured,
    Configured,
    DeploymentRecorded,
    Placed,
    ProcessorConfigured,
    ProcessorPaused,
    WebhookConfigured,
)
from headrace.events.inputs import SessionErased
from headrace.events.public import iso_time
from headrace.kafka.control import Control
from headrace.paths import RESERVED, is_under

MAX_PER_HOME = 20
MAX_DEPLOYMENTS = 1000
MAX_EFFECT_WAIT_SECONDS = 10

_CHANGES = {ProcessorConfigured, AgentConfigured, WebhookConfigured, ProcessorPaused, SessionErased}


def key_of(event_type: str, home: str, name: str) -> str:
    return f"deployed#{event_type}#{home}#{name}"


def webhook_name(home: str, name: str) -> str:
    """Its name in the URL. Those in `headrace.toml` have no dot, and no other home can take it."""
    return f"{name}.{_short_hash(home)}"


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Deployment:
    key: str
    record: DeploymentRecorded
    configured: Configured

    @cached_property
    def id(self) -> str:
        """The same for all of its versions."""
        return _short_hash(self.key)

    @cached_property
    def version(self) -> str:
        return _short_hash(f"{self.key}#{self.record.incarnation}#{self.record.offset}")

    @cached_property
    def path(self) -> str:
        return (isinstance(self.configured, Placed) and self.configured.path) or self.record.home

    @cached_property
    def is_for_subtree(self) -> bool:
        return isinstance(self.configured, Placed) and self.configured.subtree

    def covers(self, path: str) -> bool:
        if self.is_for_subtree:
            return is_under(path, self.path) and not path.startswith(RESERVED)
        return path == self.path

    def precedes(self, event: Event) -> bool:
        """Only its home shares an order with it. Elsewhere the clock decides."""
        record = self.record
        if event.path == record.home:
            return event.incarnation == record.incarnation and event.offset > record.offset
        return event.time >= record.time

    def overview(self) -> dict[str, Any]:
        record = self.record
        overview = {
            "type": record.type,
            "home": record.home,
            "offset": record.offset,
            "time": iso_time(record.time),
            "provenance": record.provenance,
            "paused": record.paused or None,
            **self.configured.model_dump(mode="json", exclude={"remove"}),
            "path": self.path,
        }
        if isinstance(self.configured, WebhookConfigured):
            overview["url"] = f"/webhooks/{webhook_name(record.home, self.configured.name)}"
        return overview


class Deployments:
    def __init__(self, control: Control) -> None:
        self._control = control
        self.all: dict[str, Deployment] = {}
        self.watchers: list[Callable[[], None]] = []
        for key, record in control.entries(DeploymentRecorded):
            self._notice(key, record)
        control.watchers.append(self._notice)

    def of(self, kind: type[Configured]) -> list[Deployment]:
        return [deployment for deployment in self.all.values() if isinstance(deployment.configured, kind)]

    def at_home(self, home: str) -> list[Deployment]:
        return [deployment for deployment in self.all.values() if deployment.record.home == home]

    def find(self, home: str, configured: Configured) -> Deployment | None:
        return self.all.get(key_of(configured.TYPE, home, configured.name))

    def lack_of_room(self, home: str, configured: Configured) -> str | None:
        if configured.remove or self.find(home, configured):
            return None
        if len(self.at_home(home)) >= MAX_PER_HOME:
            return f"{home} has {MAX_PER_HOME} deployments already; remove one first"
        return (
            f"there are {MAX_DEPLOYMENTS} deployments already" if len(self.all) >= MAX_DEPLOYMENTS else None
        )

    async def taken_effect(self, home: str, configured: Configured, idempotency_key: str) -> None:
        """Wait a short while for an event that was appended to show here."""
        wanted = None if configured.remove else idempotency_key
        with suppress(TimeoutError):
            async with asyncio.timeout(MAX_EFFECT_WAIT_SECONDS):
                while ((found := self.find(home, configured)) and found.record.idempotency_key) != wanted:
                    await self._control.changed()

    @staticmethod
    def concern(event: Event) -> bool:
        """A forked or imported copy deploys nothing."""
        return type(event.payload) in _CHANGES and not event.origin

    async def record(self, event: Event) -> None:
        """Bring `control` in line with a committed event. Doing so again changes nothing."""
        match event.payload:
            case Configured() as configured if not self.lack_of_room(event.path, configured):
                key = key_of(configured.TYPE, event.path, configured.name)
                await self._control.put(key, None if configured.remove else _record(event), event.provenance)
            case ProcessorPaused() as paused if paused.to == event.path:
                found = self.all.get(key_of(ProcessorConfigured.TYPE, event.path, paused.name))
                if found and found.version == paused.version and not found.record.paused:
                    record = found.record.model_copy(update={"paused": paused.reason})
                    await self._control.put(found.key, record, event.provenance)
            case SessionErased():
                for found in self.at_home(event.path):
                    await self._control.put(found.key, None, event.provenance)

    def _notice(self, key: str, record: Payload | None) -> None:
        if isinstance(record, DeploymentRecorded):
            configured = PAYLOADS[record.type].model_validate_json(record.payload)
            assert isinstance(configured, Configured)
            self.all[key] = Deployment(key, record, configured)
        elif not self.all.pop(key, None):
            return
        for watcher in list(self.watchers):
            watcher()


def _record(event: Event) -> DeploymentRecorded:
    return DeploymentRecorded(
        type=event.type,
        payload=event.payload.model_dump_json(),
        home=event.path,
        incarnation=event.incarnation or 0,
        offset=event.offset,
        time=event.time,
        provenance=event.provenance,
        idempotency_key=event.idempotency_key or "",
    )
