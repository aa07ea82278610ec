"""Runs services in this process until it is told to stop."""

import asyncio
import gc
import logging
import resource
import signal
from collections.abc import Callable, Coroutine, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from importlib.metadata import entry_points, version
from typing import Any

import prometheus_client
import uvloop

from headrace.broker import EmbeddedBroker, embedded_broker
from headrace.config import Config
from headrace.errors import HeadraceError
from headrace.health import serving_health
from headrace.logs import start_logging
from headrace.redaction import protect_environment
from headrace.runtime import Runtime, open_runtime
from headrace.settings import Cluster, Settings, load

READY_POLL_SECONDS = 0.02
# Each model call in flight holds a socket.
WANTED_OPEN_FILES = 65_536
# Requests make many short-lived objects, and few cycles.
GC_THRESHOLD = 20_000

Serve = Callable[[Runtime], AbstractAsyncContextManager[None]]


def run_until_stopped(main: Coroutine[Any, Any, None], settings: Settings) -> None:
    """SIGINT and SIGTERM cancel `main`, which then stops in good order."""
    protect_environment()
    start_logging(settings)
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        files = WANTED_OPEN_FILES if most == resource.RLIM_INFINITY else most
        resource.setrlimit(resource.RLIMIT_NOFILE, (files, most))

    async def guarded() -> None:
        task = asyncio.ensure_future(main)
        for number in (signal.SIGINT, signal.SIGTERM):
            # A terminal's Ctrl-C can arrive twice, and the second must not cut the shutdown short.
            asyncio.get_running_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
        with suppress(asyncio.CancelledError):
            await task

    uvloop.new_event_loop().run_until_complete(guarded())


async def host(names: Sequence[str], settings: Settings, on_ready: Callable[[Runtime], None]) -> None:
    """Run the named services, on the embedded broker unless HEADRACE_BROKERS is set."""
    gc.set_threshold(GC_THRESHOLD)
    config, cluster = Config.read(settings.config), load(Cluster)
    async with AsyncExitStack() as stack:
        # Importing takes about as long as the broker takes to start.
        loading = asyncio.get_running_loop().run_in_executor(None, _load_services, names)
        broker = None if cluster.brokers else await stack.enter_async_context(embedded_broker(settings))
        cluster = broker.cluster if broker else cluster
        runtime = await stack.enter_async_context(open_runtime(settings, config, cluster))
        runtime.checks["process"] = lambda: "starting"
        if broker:
            # One process owns the broker. The version is there since another may subscribe to other topics.
            runtime.member_name = f"up-{version('headrace')}"
            await stack.enter_async_context(runtime.running(outlive(broker)))
        if settings.health_port:
            await stack.enter_async_context(serving_health(runtime, settings.health_port))
        try:
            for serve in await loading:
                await stack.enter_async_context(serve(runtime))
        except HeadraceError:
            # Consumers that are stopped while they join log errors, which would bury the cause.
            logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
            raise
        stack.callback(runtime.stopping.set)
        runtime.checks["process"] = lambda: "stopping" if runtime.stopping.is_set() else None
        gc.collect()
        gc.freeze()
        await stack.enter_async_context(runtime.running(_announce(runtime, on_ready)))
        await runtime.stopping.wait()
    if runtime.failure:
        raise runtime.failure


async def outlive(broker: EmbeddedBroker) -> None:
    await broker.exited()
    raise HeadraceError(f"the embedded broker stopped; see {broker.log_file}")


async def _announce(runtime: Runtime, on_ready: Callable[[Runtime], None]) -> None:
    while runtime.problems():  # noqa: ASYNC110
        await asyncio.sleep(READY_POLL_SECONDS)
    on_ready(runtime)


def _load_services(names: Sequence[str]) -> list[Serve]:
    # Every metric's name starts with `headrace_`.
    for collector in (
        prometheus_client.GC_COLLECTOR,
        prometheus_client.PLATFORM_COLLECTOR,
        prometheus_client.PROCESS_COLLECTOR,
    ):
        prometheus_client.REGISTRY.unregister(collector)
    prometheus_client.ProcessCollector(namespace="headrace")
    services = entry_points(group="headrace.services")
    return [services[name].load() for name in names]
