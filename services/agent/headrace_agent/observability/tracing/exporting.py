"""The only user of OpenTelemetry's SDK, which reads the usual `OTEL_*` variables."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from importlib.metadata import version

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from headrace.errors import HeadraceError
from headrace_agent.observability.tracing.spans import Span
from headrace_agent.observability.tracing.tracer import Export

FLUSH_TIMEOUT_SECONDS = 3
NANOSECONDS_PER_MS = 1_000_000


@asynccontextmanager
async def exporting() -> AsyncIterator[Export]:
    for name in ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL"):
        if protocol := os.environ.get(name, "").strip():
            if protocol != "http/protobuf":
                raise HeadraceError(f"{name}: only http/protobuf is supported, usually on port 4318")
            break
    # It sends from a thread, and drops spans when its queue is full, so no turn waits for a collector.
    processor = BatchSpanProcessor(OTLPSpanExporter())
    scope = InstrumentationScope("headrace", version("headrace"))

    def export(trace_id: int, spans: list[Span]) -> None:
        for span in spans:
            processor.on_end(_readable(trace_id, span, scope))

    try:
        yield export
    finally:
        flushing = asyncio.create_task(asyncio.to_thread(processor.shutdown))
        await asyncio.wait([flushing], timeout=FLUSH_TIMEOUT_SECONDS)


def _readable(trace_id: int, span: Span, scope: InstrumentationScope) -> ReadableSpan:
    def context(span_id: int) -> SpanContext:
        return SpanContext(trace_id, span_id, is_remote=False, trace_flags=TraceFlags(TraceFlags.SAMPLED))

    return ReadableSpan(
        span.name,
        context(span.id),
        context(span.parent) if span.parent else None,
        _resource(span.service),
        span.attributes | ({"error.type": span.error} if span.error else {}),
        [Event(name, timestamp=time * NANOSECONDS_PER_MS) for name, time in span.notes],
        kind=SpanKind.CLIENT if span.is_call else SpanKind.INTERNAL,
        status=Status(StatusCode.ERROR if span.error else StatusCode.UNSET),
        start_time=span.start * NANOSECONDS_PER_MS,
        end_time=span.end * NANOSECONDS_PER_MS,
        instrumentation_scope=scope,
    )


@cache
def _resource(service: str) -> Resource:
    prefix = os.environ.get("OTEL_SERVICE_NAME", "").strip() or "headrace"
    return Resource.create({"service.name": f"{prefix}-{service}"})
