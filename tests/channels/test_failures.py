"""What a chat is told when the agent service itself goes wrong. The faults are planted in the core."""

import pytest
import pytest_asyncio
from prometheus_client import REGISTRY

from headrace.events.inputs import MessageReceived
from headrace.events.steps import TurnResumed
from headrace.kafka.records import Record
from headrace_agent import apologies, sessions
from headrace_agent.apologies import BROKEN, REFUSED, UNREADABLE
from headrace_agent.core import endings
from headrace_agent.core.transitions import TRANSITIONS
from tests.channels.rig import running
from tests.fakes.model import FakeModel

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def rig(tmp_path_factory, module_cluster_env, telegram):
    async with FakeModel() as model:
        env = (
            module_cluster_env
            | telegram.env
            | model.env
            | {"HEADRACE_HOME": str(tmp_path_factory.mktemp("home"))}
        )
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sessions, "IDLE_MS", 0)
            for name, value in model.env.items():
                patch.setenv(name, value)
            async with running(env, "ingest", "reply", "agent") as rig:
                yield rig


def fault(*_):
    raise RuntimeError("planted")


async def test_g5_a_message_that_breaks_its_session_is_kept_counted_and_answered(
    rig, telegram, chat, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setitem(TRANSITIONS, MessageReceived, [fault])
        update = telegram.update(chat, "Hi")
        for _ in range(2):
            await telegram.post(rig.url, update)
        await telegram.post(rig.url, telegram.update(chat, "/stop"))
        assert await telegram.wait_for_texts(chat, 2) == [REFUSED, "Nothing is running."]
    assert REGISTRY.get_sample_value("headrace_dead_letters_total", {"topic": rig.log.topics.inbox}) == 2

    async with telegram.client.get(f"{rig.url}/dead-letters") as answer:
        letter = (await answer.json())["letters"][-1]
    (await telegram.client.post(f"{rig.url}/dead-letters/{letter['id']}/redrive")).release()
    assert (await telegram.wait_for_texts(chat, 3))[2] == "Hello."


async def test_g5_a_session_that_cannot_journal_its_ending_still_says_so(rig, telegram, chat, monkeypatch):
    monkeypatch.setattr(endings, "complete", fault)
    monkeypatch.setitem(TRANSITIONS, TurnResumed, [fault])
    await telegram.post(rig.url, telegram.update(chat, "Hi"))
    assert await telegram.wait_for_texts(chat) == [BROKEN]

    await telegram.post(rig.url, telegram.update(chat, "Anyone there?"))
    assert await telegram.wait_for_texts(chat, 2) == [BROKEN, REFUSED]
    assert REGISTRY.get_sample_value("headrace_session_faults_total", {"place": "core"})


async def test_g5_unreadable_records_get_one_notice_and_only_where_a_person_has_written(
    rig, telegram, chat, monkeypatch
):
    monkeypatch.setattr(apologies, "now_ms", lambda: 0)
    stranger, log = rig.neighbours(chat, 1)[0], rig.log
    await telegram.post(rig.url, telegram.update(chat, "Hi"))
    await telegram.wait_for_texts(chat)

    keys = [f"/telegram/{stranger}".encode(), b"\xff", *[f"/telegram/{chat}".encode()] * 3]
    junk = [Record(key, b"not avro") for key in keys]
    await log.producer.write(log.topics.inbox, log.topics.partition_of(f"/telegram/{chat}"), junk)
    for each in (chat, stranger):
        await telegram.post(rig.url, telegram.update(each, "/stop"))

    assert await telegram.wait_for_texts(chat, 3) == ["Hello.", UNREADABLE, "Nothing is running."]
    assert await telegram.wait_for_texts(stranger) == ["Nothing is running."]
