import asyncio
from contextlib import AsyncExitStack

import pytest

from headrace.channels import errors
from headrace.errors import Unavailable
from tests.channels.rig import running
from tests.fakes.chat import Refusal
from tests.fakes.telegram import FakeTelegram
from tests.support.deployment import until

CONFLICT = Refusal("Conflict: terminated by other getUpdates request", 409)


@pytest.fixture
async def polled(monkeypatch):
    monkeypatch.setattr(errors, "FIRST_BACKOFF_SECONDS", 0.02)
    async with FakeTelegram(polled=True) as fake:
        yield fake


@pytest.fixture
def env(cluster_env, polled):
    return cluster_env | polled.env | {"HEADRACE_TELEGRAM_POLL_SECONDS": "1"}


async def test_g1_an_update_is_confirmed_only_once_it_is_stored(env, polled, monkeypatch):
    async with running(env, "ingest") as rig:
        store, failures = rig.log.store, ["second"] * 2

        async def flaky(topic, event):
            if event.payload.text in failures:
                failures.pop()
                raise Unavailable("Kafka is down")
            return await store(topic, event)

        monkeypatch.setattr(rig.log, "store", flaky)
        polled.offer(*(polled.update(1, text) for text in ("first", "second", "third")))
        await polled.until(lambda: not polled.unconfirmed)

        assert [said.text for said in await rig.stored("/telegram/1")] == ["first", "second", "third"]


async def test_update_ids_may_start_afresh(env, polled):
    async with running(env, "ingest") as rig:
        polled.offer(polled.update(1, "before"))
        await polled.until(lambda: not polled.unconfirmed)
        await polled.wait_for_calls("getUpdates", count=len(polled.calls_of("getUpdates")) + 1)
        polled.offer(polled.update(1, "a week later") | {"update_id": 5})

        assert (await rig.wait_for_inbox("/telegram/1", 2))[1].payload.text == "a week later"


async def test_a_brief_conflict_passes_a_lasting_one_is_reported_and_a_hung_poll_times_out(env, polled):
    polled.fail("getUpdates", "", CONFLICT, CONFLICT, asyncio.Event())
    async with running(env, "ingest") as rig:
        await polled.wait_for_calls("getUpdates", count=3)
        assert not rig.runtime.problems()
        polled.offer(polled.update(1, "after the hung poll"))
        await rig.wait_for_inbox("/telegram/1")

        polled.fault = lambda call: CONFLICT
        assert "409" in (await until(rig.runtime.problems))["telegram"]
        polled.fault = lambda call: None
        await until(lambda: not rig.runtime.problems())


async def test_a_leftover_webhook_is_removed_and_none_is_received(env, polled):
    polled.webhook_url = "https://old.example.test"
    polled.offer(polled.update(1, "waiting"))
    async with running(env, "ingest") as rig:
        assert await rig.wait_for_inbox("/telegram/1")
        assert await polled.post(rig.url, polled.update(1, "unsigned")) == 404


async def test_one_replica_polls_and_another_takes_over(env, polled):
    async with AsyncExitStack() as first_replica:
        await first_replica.enter_async_context(running(env, "ingest"))
        await polled.wait_for_calls("getUpdates")
        async with running(env, "ingest") as second:
            await polled.wait_for_calls("getUpdates", count=len(polled.calls_of("getUpdates")) + 2)
            await first_replica.aclose()
            polled.offer(polled.update(1, "for the survivor"))

            assert await second.wait_for_inbox("/telegram/1")
            assert not polled.rejections
