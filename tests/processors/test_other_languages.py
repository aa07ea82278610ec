"""The Go and TypeScript examples: built, checked against the vectors, and run on real Kafka."""

import asyncio
import json
import shutil
import subprocess

import pytest

from headrace.events import Event
from headrace.events.steps import ModelAnswered, Usage
from headrace.kafka.records import record_of
from tests.fakes.model import Reply
from tests.processors.support import EXAMPLES, PATIENT, broker_login, user_texts
from tests.support.deployment import Process, records

# The first build downloads and compiles the example's dependencies.
pytestmark = pytest.mark.timeout(600)

GO, TYPESCRIPT = EXAMPLES / "go-costs", EXAMPLES / "ts-glossary"


async def run(folder, *command, env=None):
    done = await asyncio.to_thread(
        subprocess.run, command, cwd=folder, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.skipif(not shutil.which("go"), reason="Go is not installed, so its example was not built")
async def test_the_go_example_totals_cost_per_session(headrace, model, kafka, tmp_path):
    await run(GO, "go", "build", "-o", tmp_path / "costs", ".")
    await run(GO, "go", "test", "-count=1", "-vet=off", ".")
    worker = await headrace.up()
    for path in ("/a", "/a", "/café", "/erased"):
        await headrace.ask(path, "Hi")
    await headrace.http.delete("/streams/erased")
    model.script = lambda _: Reply("word " * 250_000, piece_chars=100_000)
    await headrace.ask("/large", "Hi")
    expected = {}
    for path in ("/a", "/café", "/large"):
        usages = [event["payload"]["usage"] for event in await headrace.events(path, "model.answered")]
        totals = {
            name: sum(usage[name] for usage in usages)
            for name in ("input_tokens", "output_tokens", "cost_usd")
        }
        assert totals["cost_usd"] > 0
        expected[path] = pytest.approx({"calls": len(usages), **totals})

    # After a takeover, the old owner's record must not count.
    await worker.stop()
    await headrace.up()
    async with headrace.log() as log:
        old = next(
            record for record in await records(log, log.topics.journal) if record.key.startswith(b"/a#")
        )
        lease = dict(old.headers)["lease"]
        answer = ModelAnswered(model="m", usage=Usage(cost_usd=1000))
        event = Event(path="/a", incarnation=0, offset=99, time=0, provenance="agent", payload=answer)
        zombie = record_of(log.codec, b"/a#0#99#" + lease, event, [("lease", lease)])
        await log.producer.write(log.topics.journal, old.partition, [zombie])

    printed = await run(GO, tmp_path / "costs", env=headrace.env | await broker_login(headrace, kafka))
    assert json.loads(printed) == expected


@pytest.mark.skipif(not shutil.which("npm"), reason="Node is not installed, so its example was not built")
async def test_the_typescript_example_contributes_context(headrace, model, kafka):
    await run(TYPESCRIPT, "npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund")
    await run(TYPESCRIPT, "npm", "run", "build")
    await run(TYPESCRIPT, "npm", "test")
    headrace.configure(PATIENT)
    await headrace.up()
    await headrace.ask("/earlier", "What is a sluice?")
    env = headrace.env | await broker_login(headrace, kafka)
    headrace.processes.append(
        Process(["node", TYPESCRIPT / "dist" / "main.js"], env, headrace.folder, "glossary")
    )
    await headrace.processes[-1].ready()

    for path in ("/a", "/b", "/c", "/café"):
        await headrace.ask(path, "What is a Tailrace?")
        context, _ = user_texts(model.requests[-1])
        assert "tailrace: The channel that carries water away" in context
        [added] = await headrace.events(path, "context.added")
        assert (added["provenance"], added["payload"]["sources"]) == ("processor:glossary", ["glossary.json"])
    assert await headrace.ask("/pass", "Hello") == "You said: Hello"
    assert not await headrace.events("/pass", "context.added")
    assert not await headrace.events("/earlier", "context.added")
