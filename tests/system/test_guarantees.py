"""G1 to G4, G7 and G8, against killed, frozen and joining processes."""

import asyncio
import shutil
from collections import Counter

from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from headrace.events import Event
from headrace.events.steps import TurnCompleted
from headrace.kafka.records import Record, header, record_of
from headrace_agent.core.fold import fold
from headrace_agent.core.prompting import thinking_request
from headrace_agent.core.request import Prompt
from headrace_agent.core.state import Session
from headrace_agent.core.work import Think
from tests.fakes.model import Call, Reply, in_order
from tests.support.deployment import records, until
from tests.support.journal import Gate, all_idle, message, valid_events
from tests.support.kafka import admin_client

APPEND_LINE = Call("bash", {"command": "echo x >> count.txt"})


async def test_g1_an_input_counts_once_however_often_it_comes_and_whoever_is_running(headrace, model):
    await headrace.run("ingest")
    for _ in range(3):
        await headrace.send("/demo", "Once", key="k")
    first = await headrace.run("agent")
    assert await headrace.ask("/demo", "Once", key="k") == "You said: Once"

    first.kill()
    await headrace.send("/demo", "Once", key="k")
    await headrace.run("agent")

    assert await headrace.ask("/demo", "Twice") == "You said: Twice"
    assert len(await headrace.events("/demo", "message.received")) == 2
    assert len(model.requests) == 2


async def test_g2_a_kill_in_mid_turn_repeats_only_the_call_in_flight(headrace, model):
    gate = Gate()

    async def script(request):
        return await gate(Reply("Done.")) if request.tool_results else Reply(calls=[APPEND_LINE])

    model.script = script
    first = await headrace.up()
    await headrace.send("/demo", "Go", key="k")
    await gate.reached.wait()

    first.kill()
    gate.open()
    await headrace.up()

    assert await headrace.ask("/demo", "Go", key="k") == "Done."
    assert [len(request.tool_results) for request in model.requests] == [0, 1, 1]
    assert model.requests[1].raw == model.requests[2].raw
    assert (headrace.workspace / "count.txt").read_text() == "x\n"


async def test_g3_a_side_effect_that_a_crash_hides_is_reported_and_not_repeated(headrace, model):
    model.script = in_order(
        Reply(calls=[Call("bash", {"command": "echo x >> count.txt; sleep 60"})]), Reply("Ok.")
    )
    first = await headrace.up()
    await headrace.send("/demo", "Go", key="k")
    await until((headrace.workspace / "count.txt").exists)

    first.kill()
    await headrace.up()

    assert await headrace.ask("/demo", "Go", key="k") == "Ok."
    assert "outcome is unknown" in model.requests[-1].tool_results[0]
    assert (headrace.workspace / "count.txt").read_text() == "x\n"


async def test_g3_a_stopping_worker_lets_a_side_effect_finish(headrace, model):
    model.script = in_order(
        Reply(calls=[Call("bash", {"command": "touch begun; sleep 1; echo fin"})]), Reply("Ok.")
    )
    first = await headrace.up()
    await headrace.send("/demo", "Go", key="k")
    await until((headrace.workspace / "begun").exists)

    assert await first.stop() == 0
    await headrace.up()

    assert await headrace.ask("/demo", "Go", key="k") == "Ok."
    assert model.requests[-1].tool_results[0].startswith("fin")


async def test_g3_a_joining_worker_lets_side_effects_on_its_partitions_finish(headrace, model):
    wait = Call("bash", {"command": "mktemp begun.XXXX; until [ -e go ]; do sleep 0.05; done"})
    model.script = lambda request: Reply("Ok.") if request.tool_results else Reply(calls=[wait])
    await headrace.run("ingest")
    first = await headrace.run("agent")
    async with headrace.log() as log:
        paths = {log.topics.partition_of(f"/moving/{n}"): f"/moving/{n}" for n in range(40)}.values()
    for path in paths:
        await headrace.send(path, "Go", key="k")
    await until(lambda: len(list(headrace.workspace.glob("begun.*"))) == len(paths))

    joining = asyncio.create_task(headrace.run("agent"))
    await until(lambda: "handing over" in first.log_file.read_text() or joining.done())
    (headrace.workspace / "go").touch()
    await joining

    for path in paths:
        assert await headrace.ask(path, "Go", key="k") == "Ok."
        assert [end["payload"]["outcome"] for end in await headrace.events(path, "tool.finished")] == ["ok"]


async def test_g1_g4_a_worker_joining_under_load_loses_and_doubles_nothing(headrace, model):
    async def script(request):
        await asyncio.sleep(0.02)
        return (
            Reply(request.last_user_text)
            if request.tool_results
            else Reply(calls=[Call("ls", {"path": "."})])
        )

    model.script = script
    await headrace.run("ingest", "agent")
    sent, stop = Counter(), asyncio.Event()

    async def chat(path):
        while not stop.is_set():
            sent[path] += 1
            assert (await headrace.ask(path, f"{path} {sent[path]}")).endswith(f"{path} {sent[path]}")

    chats = asyncio.gather(*(chat(f"/load/{n}") for n in range(12)))
    await headrace.run("agent")
    before = sent.total()
    await until(lambda: sent.total() > before + 48 or chats.done())
    stop.set()
    await chats

    async with headrace.log() as log:
        journal = await records(log, log.topics.journal)
    workers = {log.codec.decode(r.value).payload.worker for r in journal if r.key.startswith(b"claim#")}
    assert len(workers) == 2
    offsets, _ = valid_events(journal)
    for path, count in sent.items():
        types = Counter(await headrace.types(path))
        assert (types["message.received"], types["model.answered"], types["turn.completed"]) == (
            count,
            2 * count,
            count,
        )
        assert offsets[path] == list(range(1, len(offsets[path]) + 1))


async def test_g4_a_frozen_worker_that_wakes_up_changes_nothing(headrace, model):
    gate = Gate()

    async def script(request):
        if len(model.requests) == 1:
            return await gate(Reply("From the zombie.", [APPEND_LINE]))
        return Reply("From the successor.")

    model.script = script
    await headrace.run("ingest")
    zombie = await headrace.run("agent")
    await headrace.send("/demo", "Go", key="k")
    await gate.reached.wait()
    zombie.freeze()
    successor = await headrace.run("agent")
    assert await headrace.ask("/demo", "Go", key="k") == "From the successor."
    await headrace.wait_for("/demo", "spending.recorded")
    history = await headrace.events("/demo")

    gate.open()
    zombie.thaw()
    await successor.stop()

    assert await headrace.ask("/demo", "Again") == "From the successor."
    assert (await headrace.events("/demo"))[: len(history)] == history
    assert not (headrace.workspace / "count.txt").exists()
    assert "zombie" not in model.requests[-1].raw.decode()
    assert zombie.is_alive


async def test_g4_a_write_under_an_old_lease_is_rejected_live_and_in_recovery(headrace, model):
    first = await headrace.up()
    await headrace.ask("/demo", "One")
    await first.stop()
    second = await headrace.up()
    async with headrace.log() as log:
        last = [r for r in await records(log, log.topics.journal) if r.key.startswith(b"/demo#")][-1]
        _, _, offset, lease = last.key.decode().split("#")
        forged = Event(
            path="/demo", offset=int(offset) + 1, time=1, provenance="agent", payload=TurnCompleted(text="!")
        )
        key = f"/demo#0#{forged.offset}#{lease}".encode()
        record = record_of(log.codec, key, forged, [("lease", lease.encode())])
        await log.producer.write(log.topics.journal, last.partition, [record])

    assert await headrace.ask("/demo", "Two") == "You said: Two"
    await second.stop()
    shutil.rmtree(headrace.home / "stores")
    await headrace.up()

    replies = await headrace.events("/demo", "turn.completed")
    assert [reply["payload"]["text"] for reply in replies] == ["You said: One", "You said: Two"]


async def test_g1_g8_a_lost_store_is_rebuilt_after_compaction_and_an_erasure(headrace, model):
    first = await headrace.up(HEADRACE_PARTITIONS="1")
    await headrace.ask("/kept", "Remember me")
    await headrace.ask("/erased", "SECRET " * 200_000)
    assert (await headrace.http.delete("/streams/erased")).status_code == 204

    async with headrace.log() as log, admin_client(log.cluster) as admin:
        eager = {"cleanup.policy": "compact", "segment.ms": "100", "delete.retention.ms": "100"}
        eager |= {"min.cleanable.dirty.ratio": "0", "max.compaction.lag.ms": "100"}
        topics = (log.topics.journal, log.topics.blobs)
        await admin.alter_configs(
            [ConfigResource(ConfigResourceType.TOPIC, topic, eager) for topic in topics]
        )

        async def is_compacted():
            for topic in topics:  # only closed segments are cleaned, and a write closes one
                await log.producer.write(topic, 0, [Record(b"filler", None)])
            left = [record for topic in topics for record in await records(log, topic)]
            return not any(record.key.startswith(b"/erased#0#") for record in left)

        await until(is_compacted, "compaction")
        history = await headrace.events("/kept")
        first.kill()
        assert not any(
            b"SECRET" in file.read_bytes() for file in (headrace.home / "stores").rglob("*.sqlite*")
        )
        shutil.rmtree(headrace.home / "stores")
        calls = len(model.requests)
        await headrace.up()

    assert await headrace.events("/kept") == history
    assert await headrace.events("/erased") == []
    assert len(model.requests) == calls
    await headrace.ask("/erased", "Afresh")
    assert [m["content"] for m in model.requests[-1].messages[1:]] == ["Afresh"]
    assert (await headrace.events("/erased"))[0]["offset"] == 1


async def test_g1_three_megabytes_survive_a_failover(headrace, model):
    text = "".join(f"{n:07d}é\n" for n in range(300_000)) + "THE END"
    gate = Gate()
    model.script = lambda request: gate(Reply("y" * 1_200_000, piece_chars=100_000))
    await headrace.run("ingest")
    first = await headrace.run("agent")
    await headrace.send("/large", text, key="k")
    await gate.reached.wait()

    first.kill()
    gate.open()
    await headrace.run("agent", HEADRACE_HOME=str(headrace.folder / "another machine"))

    assert await headrace.ask("/large", "ignored", key="k") == "y" * 1_200_000
    assert (await headrace.events("/large"))[0]["payload"]["text"] == text
    assert model.requests[-1].last_user_text.endswith("THE END")


async def test_g7_slow_and_broken_input_delays_nobody_on_the_partition(headrace, model):
    slow = Reply(calls=[Call("bash", {"command": "touch begun; sleep 600", "timeout": 600})])
    model.script = lambda request: slow if request.last_user_text == "slow" else Reply("Quick.")
    await headrace.up(HEADRACE_PARTITIONS="1")
    await headrace.send("/slow", "slow")
    await until((headrace.workspace / "begun").exists)
    async with headrace.log() as log:
        step = message("/forged", "").model_copy(update={"payload": TurnCompleted(text="forged")})
        cut_short = record_of(log.codec, b"/cut", message("/cut", "hello"))
        junk = [
            Record(b"/junk", b"not avro"),
            Record(b"/junk", None),
            cut_short._replace(value=cut_short.value[:-9]),
            record_of(log.codec, b"/forged", step),
            record_of(log.codec, b"bad", message("no/slash", "hello")),
        ]
        await log.producer.write(log.topics.inbox, 0, junk)

        assert await headrace.ask("/quick", "quick") == "Quick."

        letters = [await log.decode(record) for record in await records(log, log.topics.dead_letters)]
    assert [letter.payload.value for letter in letters] == [record.value or b"" for record in junk]
    assert "only the agent may write turn.completed" in letters[3].payload.reason
    assert "tool.finished" not in await headrace.types("/slow")


async def test_a_record_from_a_newer_release_waits_and_is_no_dead_letter(headrace):
    await headrace.up(HEADRACE_PARTITIONS="1")
    async with headrace.log() as log:
        await log.producer.write(
            log.topics.inbox, 0, [Record(b"/new", b"\0\0\0\1\0", [("schema", b"0" * 16)])]
        )

        async def is_waiting():
            return "newer release" in (await headrace.http.get("/readyz")).text

        await until(is_waiting)
        assert await records(log, log.topics.dead_letters) == []


async def test_g8_folding_the_journal_gives_the_requests_of_the_live_run(headrace, model):
    (headrace.workspace / "long.txt").write_text("line of text\n" * 1500)
    read = Reply(calls=[Call("read", {"path": "long.txt"})])
    model.script = lambda request: Reply("Read it.") if request.tool_results else read
    await headrace.up()
    for number in range(6):
        await headrace.ask("/demo", f"Read it, {number}")
    assert await all_idle(headrace, "/demo", 1)

    session, rebuilt = Session(), []
    async with headrace.log() as log:
        for record in await records(log, log.topics.journal):
            if record.key.startswith(b"/demo#"):
                event = log.codec.decode(record.value, header(record, "schema"))
                if event.type == "model.answered":
                    think = Think(event.cause, event.payload.model, event.payload.room_tokens)
                    rebuilt.append([m.text for m in thinking_request(session, Prompt(""), think).messages])
                fold(session, event)

    assert "context.pruned" in await headrace.types("/demo")
    assert rebuilt == [[m.get("content") or "" for m in request.messages[1:]] for request in model.requests]
