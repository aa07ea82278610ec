"""Traces, as a collector gets them."""

import asyncio
import subprocess
import sys

from tests.fakes.collector import FakeCollector
from tests.fakes.model import Call, Fault, Reply, in_order
from tests.fakes.telegram import FakeTelegram
from tests.support.deployment import free_port, until


async def test_a_turn_is_one_trace_across_services_a_child_and_a_crash(headrace, model):
    model.script = in_order(
        Reply(calls=[Call("write", {"path": "a.txt", "content": "private-content"})]),
        Fault(500),
        Reply(calls=[Call("delegate_task", {"task": "private-task"})]),
        Reply("The child is thinking", hold=asyncio.Event()),
        Reply("private-report"),
        Reply("private-answer"),
    )
    async with FakeCollector() as collector, FakeTelegram() as telegram:
        headrace.env |= collector.env | telegram.env
        doomed = await headrace.up()
        await telegram.post(headrace.url, telegram.update(42, "private-question"))
        await until(lambda: len(model.requests) == 4)
        doomed.kill()
        await headrace.up()
        await until(lambda: collector.named("deliver") and len(collector.named("invoke_agent")) == 2)

        spans = list(collector.spans)
        assert len({span.trace for span in spans}) == 1
        assert len({span.id for span in spans}) == len(spans)
        (root,) = [span for span in spans if not span.parent]
        steps = sorted(
            (s for s in spans if s.parent == root.id), key=lambda s: s.attributes["headrace.offset"]
        )
        assert [(span.service, span.name.split()[0], span.is_error) for span in steps] == [
            ("headrace-ingest", "receive", False),
            ("headrace-agent", "chat", False),
            ("headrace-agent", "execute_tool", False),
            ("headrace-agent", "chat", True),
            ("headrace-agent", "chat", False),
            ("headrace-agent", "delegate", False),
            ("headrace-agent", "execute_tool", False),
            ("headrace-agent", "chat", False),
            ("headrace-reply", "deliver", False),
        ]
        assert all(root.start <= span.start <= span.end <= root.end for span in steps[:-1])
        assert steps[1].attributes["gen_ai.usage.input_tokens"] > 0
        (child,) = [span for span in spans if span.parent == steps[5].id]
        assert child.attributes["gen_ai.conversation.id"] == "/telegram/42/sub/1"
        assert "turn.resumed" in child.notes
        assert [span.name.split()[0] for span in spans if span.parent == child.id] == ["chat"]
        assert b"private-" not in b"".join(collector.bodies)

        await telegram.post(headrace.url, telegram.update(42, "Again"))
        await until(lambda: len(collector.named("deliver")) == 2)
        await until(lambda: len(collector.named("invoke_agent")) == 3)
        later = collector.spans[len(spans) :]
        assert sorted(span.name.split()[0] for span in later) == [
            "chat",
            "deliver",
            "invoke_agent",
            "receive",
        ]
        assert len({span.trace for span in later} - {root.trace}) == 1


async def test_a_dead_collector_holds_up_neither_turns_nor_stopping(headrace):
    process = await headrace.up(OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{free_port()}")
    assert await headrace.ask("/demo", "Hi") == "You said: Hi"
    assert await process.stop() == 0


def test_without_an_endpoint_the_sdk_is_not_even_imported():
    program = (
        "import asyncio, sys, headrace_agent.service as service;"
        "assert asyncio.run(service.start_tracing(None, {}, None, None)) is None;"
        "assert not [name for name in sys.modules if name.startswith('opentelemetry.sdk')]"
    )
    subprocess.run([sys.executable, "-c", program], env={}, check=True)
