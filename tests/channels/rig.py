"""Services in the test's own process, on real Kafka. The test plays the agent."""

import itertools
import os
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import uvicorn
from aiokafka import TopicPartition
from fastapi import FastAPI
from fastapi.responses import JSONResponse

import headrace_acks.service
import headrace_agent.service
import headrace_reply.service
from headrace.clock import now_ms
from headrace.config import Config
from headrace.errors import Unavailable
from headrace.events import Event, Payload
from headrace.events.codec import Undecodable
from headrace.events.delivery import POSITION_HEADER, ActivitySignalled, ReplyRequested
from headrace.kafka import large
from headrace.runtime import Runtime, open_runtime
from headrace.settings import Cluster, Settings, load
from headrace_ingest.channels import open_channels
from tests.support.deployment import until


@asynccontextmanager
async def _serve_channels(runtime: Runtime) -> AsyncIterator[None]:
    async with open_channels(runtime) as routers:
        app = FastAPI(exception_handlers={Unavailable: lambda request, error: JSONResponse({}, 503)})
        app.state.deployed = SimpleNamespace(receiver=lambda name: None)  # these tests deploy no webhooks
        for router in routers:
            app.include_router(router)
        config = uvicorn.Config(app, lifespan="off", log_config=None)
        config.load()
        server = uvicorn.Server(config)
        server.lifespan = config.lifespan_class(config)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            runtime.banner["url"] = f"http://127.0.0.1:{listener.getsockname()[1]}"
            await server.startup([listener])
            try:
                yield
            finally:
                await server.shutdown()


SERVICES = {
    "ingest": _serve_channels,
    "agent": headrace_agent.service.serve,
    "reply": headrace_reply.service.serve,
    "acks": headrace_acks.service.serve,
}


class Rig:
    _positions = itertools.count(1)

    def __init__(self, runtime: Runtime) -> None:
        self.runtime, self.log = runtime, runtime.log
        self.url = runtime.banner.get("url", "")
        self._inbox: list[Event] = []

    async def reply(self, path: str, text: str = "", *, position: int = 0, **fields: Any) -> int:
        """Publish as the agent's relay does. Returns the position."""
        position = position or next(self._positions)
        event = _event(path, ReplyRequested(text=text, **fields)).model_copy(
            update={"offset": 7, "incarnation": 3}
        )
        await self.log.publish(self.log.topics.replies, event, [(POSITION_HEADER, b"%d" % position)])
        return position

    async def signal(self, path: str, key: str = "turn", *, age_ms: int = 0, **fields: Any) -> None:
        await self.log.publish(
            self.log.topics.acks, _event(path, ActivitySignalled(input_key=key, **fields), age_ms)
        )

    def inbox(self, path: str, kind: type[Payload] = Payload) -> list[Event]:
        return [event for event in self._inbox if event.path == path and isinstance(event.payload, kind)]

    async def wait_for_inbox(self, path: str, count: int = 1, kind: type[Payload] = Payload) -> list[Event]:
        await until(lambda: len(self.inbox(path, kind)) >= count)
        return self.inbox(path, kind)

    async def stored(self, path: str) -> list[Any]:
        """The payloads that are in the inbox for a path by now."""
        marker = _event(f"/marker/{next(self._positions)}", ReplyRequested())
        while self.log.topics.partition_of(marker.path) != self.log.topics.partition_of(path):
            marker = _event(f"/marker/{next(self._positions)}", ReplyRequested())
        await self.log.store(self.log.topics.inbox, marker)
        await self.wait_for_inbox(marker.path)
        return [event.payload for event in self.inbox(path)]

    def neighbours(self, chat: int, count: int) -> list[int]:
        """Other Telegram chats on the same partition."""
        partition_of = self.log.topics.partition_of
        alike = (
            n
            for n in itertools.count(chat + 1)
            if partition_of(f"/telegram/{n}") == partition_of(f"/telegram/{chat}")
        )
        return list(itertools.islice(alike, count))

    async def follow_inbox(self, partition: int) -> None:
        place = TopicPartition(self.log.topics.inbox, partition)
        async with self.log.reader.consumer(place, auto_offset_reset="earliest") as consumer:
            async for record in consumer:
                if not large.is_part(record):
                    with suppress(Undecodable):
                        self._inbox.append(await self.log.decode(record))


@asynccontextmanager
async def running(env: dict[str, str], *services: str, config: Path | None = None) -> AsyncIterator[Rig]:
    async with AsyncExitStack() as stack:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("HEADRACE_")}
        with mock.patch.dict(os.environ, inherited | env, clear=True):
            chosen = Config.read(config) if config else Config(Path("headrace.toml"))
            runtime = await stack.enter_async_context(open_runtime(load(Settings), chosen, load(Cluster)))
            for name in services:
                await stack.enter_async_context(SERVICES[name](runtime))
        rig = Rig(runtime)
        for partition in range(runtime.log.topics.partitions):
            await stack.enter_async_context(runtime.running(rig.follow_inbox(partition)))
        await until(lambda: runtime.failure or not runtime.problems())
        assert runtime.failure is None
        yield rig
    assert runtime.failure is None


def _event(path: str, payload: Payload, age_ms: int = 0) -> Event:
    return Event(path=path, time=now_ms() - age_ms, provenance="agent", payload=payload)
