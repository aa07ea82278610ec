"""The way in for chat platforms and other webhooks."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from fastapi import APIRouter

from headrace.channels import Channels
from headrace.errors import HeadraceError
from headrace.kafka.consumer import run_in_one_process
from headrace.runtime import Runtime
from headrace_ingest.channels.custom import custom_webhooks
from headrace_ingest.channels.dead_letters import DeadLetters
from headrace_ingest.channels.gate import Gate
from headrace_ingest.channels.pairing import Pairings
from headrace_ingest.channels.routes import Receiver, owner_router, webhook_router
from headrace_ingest.channels.threads import Threads


@asynccontextmanager
async def open_channels(runtime: Runtime) -> AsyncIterator[tuple[APIRouter, APIRouter]]:
    """Start the pollers and sockets. Yields the public routes, and those for the owner alone."""
    async with AsyncExitStack() as stack:
        channels = await stack.enter_async_context(Channels(runtime.config))
        receivers: dict[str, Receiver] = {}
        for name, webhook in custom_webhooks(runtime).items():
            if channels.claims(f"/{name}"):
                raise HeadraceError(f"{runtime.config.file}: webhooks.{name} has the name of a channel")
            receivers[name] = webhook.receive
        pairings, threads = Pairings(runtime.control, channels), Threads(runtime.control)
        await stack.enter_async_context(runtime.running(pairings.greet_strangers()))
        for channel in channels:
            gate = Gate(runtime.log, channel, pairings, threads)
            receivers[channel.name] = partial(channel.receive, intake=gate)
            runtime.checks[channel.name] = gate.problem
            if channel.exclusive_listener:
                group = f"listener.{channel.name}.{channel.exclusive_listener}"
                listening = run_in_one_process(runtime, group, gate.listen)
            else:
                listening = gate.listen()
            await stack.enter_async_context(runtime.running(listening))
        yield webhook_router(receivers), owner_router(pairings, DeadLetters(runtime.log))
