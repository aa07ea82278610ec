"""Deadlines, connections and what a long-running worker accumulates."""

import asyncio
import gc
import threading
import tracemalloc

import psutil
import pytest

from headrace_agent.core.request import Request, UserMessage
from headrace_agent.models import assembly, client
from tests.fakes.model import Call, Reply, in_order
from tests.models.support import HELLO, PROMPT
from tests.support.deployment import until

TEXT = "An answer that comes in four or five pieces, one after another."


async def test_a_stalled_stream_hits_the_idle_deadline_and_is_closed(start, path):
    rig = await start(path, stream_idle_seconds=0.1)
    rig.fake.script = in_order(Reply(TEXT, hold=asyncio.Event()))
    error = await rig.failure()
    assert (error.kind, error.message) == ("unavailable", "the answer stalled for 0.1 s")
    await until(lambda: rig.fake.open_calls == 0)


async def test_a_silent_server_hits_the_first_token_deadline(start, path):
    rig = await start(path, first_token_seconds=0.1)
    rig.fake.script = lambda request: asyncio.Event().wait()
    error = await rig.failure()
    assert (error.kind, error.message) == ("unavailable", "the answer did not begin within 0.1 s")
    await until(lambda: rig.fake.open_calls == 0)


async def test_the_idle_deadline_does_not_apply_before_the_first_token(start):
    rig = await start(stream_idle_seconds=0.05)
    rig.fake.script = lambda request: asyncio.sleep(0.15, Reply("Hi."))
    assert (await rig.ask()).text == "Hi."


async def test_a_cancelled_call_closes_its_stream(rig):
    rig.fake.script = in_order(Reply(TEXT, hold=asyncio.Event()))
    call = asyncio.create_task(rig.ask())
    await until(lambda: rig.streamed)
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    await until(lambda: rig.fake.open_calls == 0)


async def test_an_endless_answer_is_stopped(rig, monkeypatch):
    monkeypatch.setattr(assembly, "MAX_ANSWER_CHARS", 10)
    rig.fake.script = in_order(Reply(TEXT, hold=asyncio.Event()))
    assert (await rig.failure()).kind == "unusable"
    await until(lambda: rig.fake.open_calls == 0)


async def test_endless_calls_are_stopped(start):
    rig = await start()
    rig.fake.script = in_order(Reply(calls=[Call("ls")] * (assembly.MAX_CALLS + 1)))
    assert (await rig.failure()).kind == "unusable"


async def test_a_finished_answer_does_not_wait_for_a_server_that_never_hangs_up(start, monkeypatch):
    monkeypatch.setattr(client, "TRAILER_WAIT_SECONDS", 0.05)
    rig = await start()
    rig.fake.script = in_order(Reply(TEXT, lingers=True))
    assert (await rig.ask()).text == TEXT


async def test_connections_are_reused(rig):
    for _ in range(4):
        await rig.ask()
    assert len(rig.fake.client_ports) == 1


async def test_a_stale_connection_costs_no_failure(rig):
    await asyncio.gather(rig.ask(), rig.ask())
    rig.fake.forget_connections()
    assert (await rig.ask()).text == "Hello."
    assert len(rig.fake.requests) == 3


@pytest.mark.parametrize(("path", "calls"), [("openai", 300), ("anthropic", 110)])
async def test_concurrent_calls_are_not_queued(rig, calls):
    all_arrived = asyncio.Barrier(calls)

    async def script(request):
        await all_arrived.wait()
        return Reply(request.last_user_text)

    rig.fake.script = script
    answers = await asyncio.gather(*(rig.ask(UserMessage(str(number))) for number in range(calls)))
    assert [answer.text for answer in answers] == [str(number) for number in range(calls)]


@pytest.mark.parametrize("path", ["litellm", "anthropic"])
async def test_a_stream_outlives_litellms_cached_client(rig):
    import litellm

    hold = asyncio.Event()
    rig.fake.script = in_order(Reply(TEXT, hold=hold), Reply("Another."))
    call = asyncio.create_task(rig.ask())
    await until(lambda: rig.streamed)
    cache = litellm.in_memory_llm_clients_cache
    cache.ttl_dict.update(dict.fromkeys(cache.ttl_dict, 0))
    await rig.ask()
    gc.collect()
    await rig.ask()
    hold.set()
    assert (await call).text == TEXT


@pytest.mark.parametrize(
    ("path", "calls", "allowed_bytes"), [("openai", 400, 100_000), ("anthropic", 40, 300_000)]
)
async def test_memory_sockets_and_tasks_level_off(rig, calls, allowed_bytes):
    async def footprint_after(count):
        for number in range(count):
            cancel = number % 10 == 0
            rig.fake.script = in_order(Reply(TEXT, hold=asyncio.Event() if cancel else None))
            began = asyncio.Event()
            request = Request(rig.fake.name, PROMPT, "x" * 20_000, (HELLO,))
            call = asyncio.create_task(rig.models.answer(request, lambda text, began=began: began.set()))
            await began.wait()
            if cancel:
                call.cancel()
            await asyncio.gather(call, return_exceptions=True)
        await until(lambda: rig.fake.open_calls == 0)
        rig.fake.requests.clear()
        gc.collect()
        handles = psutil.Process().num_fds() + len(asyncio.all_tasks()) + threading.active_count()
        return tracemalloc.get_traced_memory()[0], handles

    await footprint_after(10)
    tracemalloc.start()
    try:
        bytes_before, handles_before = await footprint_after(10)
        bytes_after, handles_after = await footprint_after(calls)
    finally:
        tracemalloc.stop()
    assert bytes_after - bytes_before < allowed_bytes
    assert handles_after - handles_before < 4
