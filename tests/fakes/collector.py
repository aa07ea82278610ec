"""An OTLP/HTTP collector, which decodes with OpenTelemetry's own protobuf definitions."""

from types import SimpleNamespace

from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


def _values(attributes):
    return {item.key: getattr(item.value, item.value.WhichOneof("value")) for item in attributes}


class FakeCollector:
    def __init__(self):
        self.spans, self.bodies = [], []

    async def __aenter__(self):
        app = web.Application()
        app.router.add_post("/v1/traces", self._take)
        self._runner = web.AppRunner(app)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{self._runner.addresses[0][1]}",
            "OTEL_BSP_SCHEDULE_DELAY": "50",
        }
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    def named(self, prefix):
        return [span for span in self.spans if span.name.startswith(prefix)]

    async def _take(self, request):
        assert request.content_type == "application/x-protobuf"
        self.bodies.append(await request.read())
        self.spans += [
            SimpleNamespace(
                service=_values(group.resource.attributes)["service.name"],
                name=span.name,
                trace=span.trace_id,
                id=span.span_id,
                parent=span.parent_span_id,
                start=span.start_time_unix_nano,
                end=span.end_time_unix_nano,
                is_error=span.status.code == span.status.STATUS_CODE_ERROR,
                attributes=_values(span.attributes),
                notes=[event.name for event in span.events],
            )
            for group in ExportTraceServiceRequest.FromString(self.bodies[-1]).resource_spans
            for scope in group.scope_spans
            for span in scope.spans
        ]
        return web.Response(content_type="application/x-protobuf")
