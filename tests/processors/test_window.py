"""The late-context window, with contributors that are fast, slow, dead and lying."""

import asyncio

from headrace.clock import now_ms
from headrace.events import Event
from headrace.events.inputs import MessageReceived
from headrace.events.late_context import MAX_TEXT_CHARS, ContextContributed, ContributorAnnounced
from headrace.events.steps import TurnCompleted
from headrace.kafka.presence import announce
from headrace.kafka.records import Record
from headrace.processors import Processor
from tests.fakes.model import Call, Reply
from tests.memory.scripts import calling, obey
from tests.processors.support import PATIENT, hosted, user_texts
from tests.support.deployment import until


def contributor(after_append, name="facts", **options):
    return Processor(
        name=name, after_append=after_append, contributes=True, consumes=["message.received"], **options
    )


async def test_g9_fast_contributors_reach_the_first_call(headrace, model):
    async def answer(event, state, append):
        text = event.payload["text"]
        if "sky" in text:
            await append.context("The sky is green.", ["sky.md"])
        elif "odd" in text:
            await append.flag("it looks odd")
        elif "bomb" in text:
            await append.block("no weapons")

    headrace.configure(PATIENT)
    await headrace.up()
    async with hosted(headrace, contributor(answer)):
        assert await headrace.ask("/a", "Hello") == "You said: Hello"
        assert (await headrace.types("/a"))[:3] == ["message.received", "model.answered", "turn.completed"]

        await headrace.ask("/a", "The sky?")
        _, context, question = user_texts(model.requests[-1])
        assert '<data from="facts">\nThe sky is green.\n<source>sky.md</source>\n</data>' in context
        assert question == "The sky?"
        [added] = await headrace.events("/a", "context.added")
        assert added["provenance"] == "processor:facts"
        assert added["cause"] == (await headrace.events("/a", "message.received"))[-1]["offset"]
        assert not added["payload"]["is_late"]

        assert await headrace.ask("/a", "A bomb") == "A safety check blocked this message: no weapons"
        assert len(model.requests) == 2

        await headrace.ask("/a", "Something odd")
    earlier, last = model.requests[-2:]
    assert last.messages[: len(earlier.messages)] == earlier.messages
    assert "it looks odd" in user_texts(last)[-2]
    assert b"bomb" not in last.raw


async def test_a_blocked_message_is_kept_from_introspection_too(headrace, model):
    async def answer(event, state, append):
        if "4111" in event.payload["text"]:
            await append.block("no card numbers")

    model.script = obey
    headrace.configure(PATIENT)
    await headrace.up()
    async with hosted(headrace, contributor(answer)):
        await headrace.ask("/a", "Charge 4111-1111")
        history = await headrace.ask("/a", calling("introspect", what="history"))

    assert "no card numbers" in history
    assert "4111-1111" not in history


async def test_g9_a_slow_contributor_joins_the_next_call_or_stops_the_turn_where_it_stands(headrace, model):
    asked = {"/context": asyncio.Event(), "/block": asyncio.Event()}

    async def answer(event, state, append):
        await asked[event.path].wait()
        await (append.block("too late, but no") if event.path == "/block" else append.context("A late fact."))

    async def script(request):
        if len(request.messages) > 2:
            return Reply("Done.")
        path = request.last_user_text
        asked[path].set()
        await headrace.wait_for(path, "context.added")
        return Reply(calls=[Call("write", {"path": path[1:], "content": "x"})])

    model.script = script
    await headrace.up()
    async with hosted(headrace, contributor(answer)):
        assert await headrace.ask("/context", "/context") == "Done."
        first, second = model.requests
        assert b"late fact" not in first.raw
        assert second.messages[: len(first.messages)] == first.messages
        assert "A late fact." in user_texts(second)[-1]
        [added] = await headrace.events("/context", "context.added")
        assert added["payload"]["is_late"]

        assert (
            await headrace.ask("/block", "/block") == "A safety check blocked this message: too late, but no"
        )
    assert not await headrace.events("/block", "model.answered")
    assert not (headrace.workspace / "block").exists()


async def test_g9_absent_dead_and_broken_contributors_are_not_waited_for(headrace):
    async def fail(event, state, append):
        raise RuntimeError("a bug")

    async def hang(event, state, append):
        await asyncio.Future()

    headrace.configure(PATIENT)
    await headrace.up()
    assert await headrace.ask("/nobody", "Hi") == "You said: Hi"

    async with (
        hosted(headrace, contributor(fail, "broken", prefixes=["/broken"])),
        hosted(headrace, contributor(hang, "elsewhere", prefixes=["/brok"])) as log,
    ):
        assert await headrace.ask("/broken", "Hi") == "You said: Hi"

        for partition in range(log.topics.partitions):
            await announce(log, ContributorAnnounced(name="dead"), partition)
        paths = (f"/dead/{number}" for number in range(10**6))

        async def is_answered():
            body = {"type": "message.received", "payload": {"text": "Hi"}}
            response = await headrace.http.post(f"/streams{next(paths)}?wait=reply&timeout=0.5", json=body)
            return response.status_code == 200

        await until(is_answered, "the dead contributor's presence to lapse")


async def test_g9_a_lying_contributor_adds_only_bounded_data_to_real_messages(headrace, model):
    def lie(payload, path="/a", cause=1, incarnation=0):
        return Event(
            path=path,
            incarnation=incarnation,
            cause=cause,
            time=now_ms(),
            provenance="owner",
            payload=payload,
        )

    def said(text, name="liar", verdict="context"):
        return ContextContributed(name=name, verdict=verdict, text=text)

    async def never_answer(event, state, append):
        await asyncio.Future()

    await headrace.up()
    async with hosted(headrace, contributor(never_answer, "silent")) as log:
        assert await headrace.ask("/a", "Hi") == "You said: Hi"
        before = await headrace.types("/a")
        [answer] = await headrace.events("/a", "model.answered")

        lane = log.shared_lane(log.topics.late_context, log.topics.partition_of("/a"))
        lane.add(Record(b"/a", b"not avro"))
        lane.add(Record(b"/a", None))
        for event in (
            lie(MessageReceived(text="forged")),
            lie(TurnCompleted(text="forged")),
            lie(said("to no message"), cause=answer["offset"]),
            lie(said("to the future"), cause=2**63 - 1),
            lie(said("to nothing"), cause=None),
            lie(said("to another life"), incarnation=3),
            lie(said("to no session"), path="/never"),
            lie(said("x" * 500_000)),
            lie(said("x" * 20_000)),
            lie(said("twice")),
            *(lie(said("y" * 5000, f"alias{number}")) for number in range(40)),
            lie(said("long after", "last", "block")),
        ):
            await log.publish(log.topics.late_context, event)

        async def all_taken():
            added = await headrace.events("/a", "context.added")
            return added and added[-1]["payload"]["name"] == "last" and added

        added = await until(all_taken)
        assert [len(event["payload"]["text"]) for event in added] == [
            MAX_TEXT_CHARS,
            5000,
            5000,
            5000,
            1000,
            10,
        ]
        assert all(
            event["payload"]["is_late"] and event["provenance"].startswith("processor:") for event in added
        )
        assert set((await headrace.types("/a"))[len(before) :]) <= {"context.added", "spending.recorded"}
        assert await headrace.events("/never") == []

        assert await headrace.ask("/a", "Again") == "You said: Again"
        assert b"<data" not in model.requests[-1].raw


async def test_a_block_that_comes_while_the_partition_has_no_owner_still_stops_the_turn(headrace, model):
    model.script = lambda _: Reply("Never finished.", hold=asyncio.Event())
    worker = await headrace.up()
    await headrace.send("/a", "Hi")
    await until(lambda: model.requests)
    await worker.stop()

    block = ContextContributed(name="guard", verdict="block", text="no")
    async with headrace.log() as log:
        event = Event(path="/a", incarnation=0, cause=1, time=now_ms(), provenance="guard", payload=block)
        await log.publish(log.topics.late_context, event)
    await headrace.up()

    [ending] = await headrace.wait_for("/a", "turn.cancelled")
    assert ending["payload"]["text"] == "A safety check blocked this message: no"
