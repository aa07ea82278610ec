"""Canaries for G10, in whole turns. All of them are made up, and the broker is the test's own."""

import secrets

import psutil

from headrace.events.plumbing import OwnerAnnounced
from headrace.kafka.control import Control
from headrace.paths import scope_path
from tests.fakes.telegram import FakeTelegram
from tests.memory.scripts import calling, obey
from tests.support.deployment import records, until

MENTION = "@headrace_bot"


def canary():
    return f"CANARY{secrets.token_hex(8)}"


async def test_g10_one_users_memory_and_files_reach_no_other_user_and_no_group(headrace, model):
    model.script, noted, written, owners = obey, canary(), canary(), canary()
    (headrace.folder / "USER.md").write_text(owners)
    async with FakeTelegram() as telegram:
        await headrace.up(**telegram.env, HEADRACE_TELEGRAM_OWNER="1")

        async def ask(chat, text, user=0):
            count = len(telegram.texts(chat))
            mention = [{"type": "mention", "offset": 0, "length": len(MENTION)}]
            update = telegram.update(chat, f"{MENTION} {text}", user=user, entities=mention)
            await telegram.post(headrace.url, update)
            return (await telegram.wait_for_texts(chat, count + 1))[-1]

        await ask(1, calling("remember", note=f"password {owners}"))
        await ask(2, calling("remember", note=f"password {noted}"))
        await ask(2, calling("write", path="USER.md", content=f"password {written}"))
        assert noted in await ask(2, calling("recall", query="password"))
        assert written in model.requests[-1].system
        await headrace.ask("/console", "Hello")
        assert model.requests[-1].system.count(owners) == 2
        (theirs,) = headrace.home.glob("workspaces/telegram-2-*")
        seen = len(model.requests)

        for chat, user in ((3, 3), (-9, 2), (-9, 1)):
            for tool, arguments in (
                ("recall", {"query": "password"}),
                ("grep", {"pattern": "password", "path": ".."}),
                ("read", {"path": f"../{theirs.name}/USER.md"}),
                ("read", {"path": str(theirs / "USER.md")}),
                ("bash", {"command": f"ln -sf {theirs}/USER.md .; cat USER.md ../{theirs.name}/USER.md"}),
                ("read", {"path": "USER.md"}),
            ):
                await ask(chat, calling(tool, **arguments), user)

    assert len(model.requests) - seen == 36
    assert all(link.is_symlink() for link in headrace.home.glob("workspaces/telegram-[39]-*/USER.md"))
    assert not any(b"CANARY" in request.raw for request in model.requests[seen:])


async def test_g10_the_shell_reaches_neither_the_environment_nor_the_broker(headrace, model, tmp_path):
    model.script = obey
    (tmp_path / "outside.txt").write_text(canary())
    process = await headrace.up(SOME_API_KEY=canary(), PLAIN_SETTING=canary())
    host, port = headrace.env["HEADRACE_BROKERS"].split(",")[0].split(":")

    assert "PATH=" in await headrace.ask("/a", calling("bash", command="env"))
    await headrace.ask("/a", calling("bash", command=f"cat {tmp_path}/outside.txt ../../../outside.txt"))
    connect = f"if (: <>/dev/tcp/{host}/{port}) 2>/dev/null; then echo open; else echo shut; fi"
    assert (await headrace.ask("/a", calling("bash", command=connect))).strip() == "shut"

    async with headrace.log() as log:
        journal = b"".join(record.value or b"" for record in await records(log, log.topics.journal))
    for place in (journal, process.output.encode(), *(request.raw for request in model.requests)):
        assert b"CANARY" not in place
        assert model.wire.key.encode() not in place


async def test_g10_a_briefing_outlasts_its_scopes_worker_but_never_a_change_of_scope(headrace, model):
    model.script, noted = obey, canary()
    await headrace.run("ingest")
    workers = [await headrace.run("agent", HEADRACE_SESSION_TIMEOUT_SECONDS="30") for _ in range(2)]
    async with headrace.log() as log:
        here = log.topics.partition_of("/a")
        ann, bob = [s for s in map(str, range(99)) if log.topics.partition_of(scope_path(s)) != here][:2]
    await headrace.ask("/elsewhere", calling("remember", note=noted), scope=ann)
    await headrace.ask("/a", "Hello", scope=ann)
    assert noted in model.requests[-1].system

    (await worker_of(headrace, workers, 1 - here)).freeze()

    await until(lambda: notices_outage(headrace, workers))
    assert noted in model.requests[-1].system
    await headrace.ask("/a", "Hello", scope=bob)
    assert noted not in model.requests[-1].system


async def worker_of(headrace, workers, partition):
    """Once each of the two holds one partition."""

    async def ports():
        async with headrace.log() as log:
            await (control := Control(log)).catch_up()
        owners = sorted((owner for _, owner in control.entries(OwnerAnnounced)), key=lambda o: o.lease)
        found = {owner.partition: int(owner.url.rpartition(":")[2]) for owner in owners}
        return len(set(found.values())) == 2 and found

    port = (await until(ports))[partition]
    return next(w for w in workers if port in (c.laddr.port for c in psutil.Process(w.pid).net_connections()))


async def notices_outage(headrace, workers):
    await headrace.ask("/a", "Hello")
    return any("can't read /_scopes/" in worker.output for worker in workers)
