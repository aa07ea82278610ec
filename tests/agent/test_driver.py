"""Each override of Faust, in a real agent service whose router the test can watch and stall."""

import asyncio
from types import SimpleNamespace

import pytest
from aiokafka import TopicPartition
from faust.transport.drivers import aiokafka as stock

from headrace.config import Config
from headrace.events import Custom
from headrace.runtime import open_runtime
from headrace.settings import Settings
from headrace_agent import driver, service, worker
from tests.support.deployment import until
from tests.support.journal import message


@pytest.fixture
async def agent(tmp_path, monkeypatch, cluster_env):
    for name, value in (cluster_env | {"HEADRACE_MODEL": "demo", "HEADRACE_PARTITIONS": "8"}).items():
        monkeypatch.setenv(name, value)
    agent = SimpleNamespace(flowing=asyncio.Event(), delivered=set())
    agent.flowing.set()
    build_app = driver.build_app

    def build_watched_app(runtime, watched, *rest):
        route = watched.route

        async def watched_route(record):
            await agent.flowing.wait()
            agent.delivered.add((record.partition, record.offset))
            await route(record)

        watched.route = watched_route
        agent.worker, agent.app = watched, build_app(runtime, watched, *rest)
        return agent.app

    monkeypatch.setattr(driver, "build_app", build_watched_app)
    async with (
        open_runtime(
            Settings(home=tmp_path), Config(tmp_path / "headrace.toml"), driver.Cluster()
        ) as runtime,
        service.serve(runtime),
    ):
        await until(lambda: not runtime.problems())
        agent.log, agent.kafka = runtime.log, agent.app.consumer._thread._consumer
        yield agent
        assert not runtime.failure


async def publish(agent, count):
    notes = (
        message(f"/s/{n % 64}", "").model_copy(update={"payload": Custom(type="n", body="1")})
        for n in range(count)
    )
    await asyncio.gather(*(agent.log.publish(agent.log.topics.inbox, note) for note in notes))


async def rebalance(agent):
    before = agent.app.rebalancing_count
    agent.worker.group.rejoin()
    await until(lambda: agent.app.rebalancing_count > before)


def journalled(agent):
    return sum(
        head.number for p in agent.worker.partitions.values() for head in p.store.heads("/s/", "", 100)
    )


async def test_rebalances_drop_no_input_and_keep_the_leases(agent):
    leases = {number: partition.lease for number, partition in agent.worker.partitions.items()}
    for _ in range(3):
        await asyncio.gather(rebalance(agent), publish(agent, 320))

    await until(lambda: journalled(agent) == 960)
    assert {number: partition.lease for number, partition in agent.worker.partitions.items()} == leases


async def test_a_stalled_router_holds_a_bounded_backlog_and_survives_a_rebalance(agent):
    agent.flowing.clear()
    await publish(agent, 6000)
    backlog = agent.app.consumer.backlog
    await until(lambda: backlog.qsize() > driver.MAX_BACKLOG_RECORDS)
    await publish(agent, 1)

    assert backlog.qsize() <= driver.MAX_BACKLOG_RECORDS + driver.MAX_RECORDS_PER_POLL
    await rebalance(agent)
    agent.flowing.set()
    await until(lambda: journalled(agent) == 6001)


async def test_a_message_reaches_its_stream_without_tasks_of_its_own(agent):
    made = []

    def counting_factory(loop, coroutine, **options):
        made.append(coroutine)
        return asyncio.Task(coroutine, loop=loop, **options)

    asyncio.get_running_loop().set_task_factory(counting_factory)
    await publish(agent, 2000)
    await until(lambda: len(agent.delivered) == 2000)

    assert len(made) < 2000


async def test_waiting_records_are_taken_in_a_row(agent):
    agent.flowing.clear()
    await publish(agent, 500)
    await until(lambda: agent.app.consumer.backlog.qsize() == 499)

    agent.flowing.set()
    turns_of_the_loop = 0
    while len(agent.delivered) < 500:
        turns_of_the_loop += 1
        await asyncio.sleep(0)

    assert 500 // driver.MAX_RECORDS_IN_A_ROW <= turns_of_the_loop < 50


async def test_polls_are_short_and_never_fetch_the_changelog_or_everything(agent):
    consumer = agent.app.consumer

    assert agent.kafka._fetcher._fetch_max_wait_ms == driver.FETCH_WAIT_MS
    assert {TopicPartition(agent.log.topics.journal, number) for number in range(8)} <= agent.kafka.paused()
    consumer.pause_partitions(consumer.assignment())
    assert len(consumer._get_active_partitions()) == 0
    assert consumer._get_active_partitions()


async def test_the_unread_changelog_raises_no_alarm(agent, caplog):
    consumer = agent.app.consumer
    consumer._thread.tp_stream_timeout_secs = consumer._thread.tp_fetch_request_timeout_secs = 0

    def alarms():  # the consumer's thread may be connecting meanwhile, which warns too
        return [record for record in caplog.records if record.name != "aiokafka.conn"]

    await consumer.verify_all_partitions_active()
    assert not alarms()

    await stock.Consumer.verify_all_partitions_active(consumer)
    assert alarms()


async def test_the_stores_of_partitions_that_stay_away_are_deleted(agent, monkeypatch, tmp_path):
    monkeypatch.setattr(worker, "UNUSED_STORE_SECONDS", 0)

    await agent.worker.assign({3})

    await until(lambda: {file.name.split(".")[0] for file in tmp_path.rglob("*.sqlite*")} == {"3"})
