"""One OpenTelemetry trace for each turn. Without an endpoint, nothing here is imported or called."""

import os
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

from headrace.events import Event
from headrace.owners import Owners
from headrace.runtime import Runtime

if TYPE_CHECKING:
    from headrace_agent.partition import Partition

ENDPOINT_VARIABLES = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")


async def start_tracing(
    runtime: Runtime, partitions: dict[int, "Partition"], owners: Owners, stack: AsyncExitStack
) -> Callable[[Event], None] | None:
    """What to call with each event that is appended, or None if tracing is off."""
    is_disabled = os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"
    if is_disabled or not any(os.environ.get(name, "").strip() for name in ENDPOINT_VARIABLES):
        return None
    from headrace_agent.observability.tracing.exporting import exporting
    from headrace_agent.observability.tracing.tracer import Tracer

    tracer = Tracer(partitions, runtime.log.topics, owners, await stack.enter_async_context(exporting()))
    stack.push_async_callback(tracer.stop)
    return tracer.notice
