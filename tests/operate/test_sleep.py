"""A laptop's sleep, as the processes see it: everything stops at once, and later goes on.

The default pause passes the group, broker, write and model timeouts. HEADRACE_TEST_SLEEP_SECONDS=620
passes every one, up to the ten minutes after which Kafka closes an idle connection.
"""

import asyncio
import os
from contextlib import suppress

import psutil
import pytest

from tests.fakes.model import Reply
from tests.fakes.telegram import FakeTelegram
from tests.support.deployment import Deployment, until

SLEEP_SECONDS = float(os.environ.get("HEADRACE_TEST_SLEEP_SECONDS", 12))


@pytest.mark.timeout(SLEEP_SECONDS + 240)
async def test_up_recovers_by_itself_after_the_machine_sleeps(tmp_path, model):
    echo = model.script
    async with (
        FakeTelegram(polled=True) as telegram,
        Deployment(tmp_path, model.env | telegram.env) as headrace,
    ):
        process = await headrace.up(HEADRACE_STREAM_IDLE_SECONDS="8")
        telegram.offer(telegram.update(1, "before"))
        await telegram.wait_for_texts(1)
        await headrace.wait_for("/telegram/1", "reply.delivered")
        model.script = lambda _: Reply("This connection does not survive", hold=asyncio.Event())
        telegram.offer(telegram.update(2, "cut short"))
        await until(lambda: len(model.requests) == 2)
        await headrace.append(
            "/timer", "schedule.created", {"task": "tick", "cron": "* * * * *"}, wait="commit"
        )

        family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
        assert "java" in [member.name() for member in family]
        try:
            for member in family:
                member.suspend()
            model.script = echo
            telegram.offer(telegram.update(3, "while asleep"))
            await asyncio.sleep(SLEEP_SECONDS)
        finally:
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    member.resume()

        telegram.offer(telegram.update(1, "after"))
        for chat, said in {1: ["before", "after"], 2: ["cut short"], 3: ["while asleep"]}.items():
            await headrace.wait_for(f"/telegram/{chat}", "reply.delivered", len(said))
            assert [
                text.rpartition("\n")[2].removeprefix("You said: ") for text in telegram.texts(chat)
            ] == said
        if SLEEP_SECONDS > 60:
            assert len(await headrace.wait_for("/timer", "schedule.fired")) <= 2

        async def is_ready():
            return (await headrace.http.get("/readyz")).is_success

        await until(is_ready)
        for number in range(12):  # reaches every partition
            assert await headrace.ask(f"/awake/{number}", "Hi") == "You said: Hi"
        assert await process.stop() == 0
