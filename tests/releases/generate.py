"""Writes this release's fixtures, which every later release must open. Run it once, just before releasing."""

import asyncio
import json
import tempfile
from base64 import b64encode
from importlib.metadata import version
from pathlib import Path

from headrace.cli.cluster import quiet_clients
from headrace.events import PAYLOADS
from headrace.events.codec import Codec
from headrace.events.portable import to_portable
from tests.fakes.model import Call, FakeModel, Reply
from tests.support.deployment import Deployment, records, until
from tests.support.journal import listed
from tests.support.kafka import KafkaBroker
from tests.support.samples import sample_event

CALLS = {
    "Write it down": Call("write", {"path": "note.txt", "content": "teal"}),
    "My colour is teal": Call("remember", {"note": "Their colour is teal."}),
    "Ask a helper": Call("delegate_task", {"task": "Count to three"}),
    "Remind me": Call("schedule_task", {"task": "Water the plants", "at": "2099-01-01T09:00:00Z"}),
}
# One partition, so that writing the records to empty topics gives each its old offset.
ONE_PARTITION = {"HEADRACE_PARTITIONS": "1"}


def script(request):
    call = CALLS.get(request.last_user_text.rpartition("\n")[2])
    return Reply(calls=[call]) if call and not request.tool_results else Reply("Done.")


def text(data):
    return None if data is None else b64encode(data).decode()


def write_lines(file, lines):
    file.write_text("".join(json.dumps(line) + "\n" for line in lines))


def encoded_records():
    for event in map(sample_event, sorted(PAYLOADS)):
        value, fingerprint = Codec().encode(event)
        yield {"schema": fingerprint, "value": text(value), "event": to_portable(event)}


async def record_a_deployment(headrace, folder):
    """With a takeover, an erasure, a fork, a child, a note and a schedule."""
    headrace.configure('[agents.default]\ntools = ["write", "remember", "delegate_task", "schedule_task"]\n')
    first = await headrace.up()
    await headrace.ask("/erased", "Forget this")
    await headrace.ask("/chat", "Write it down")
    await first.stop()
    second = await headrace.up()
    (await headrace.http.delete("/streams/erased")).raise_for_status()
    for words in list(CALLS)[1:]:
        await headrace.ask("/chat", words)
    assert (await headrace.cli("fork", "/chat", "--to", "/fork")).returncode == 0

    async def has_settled():
        return (await headrace.cli("audit", "--settled")).returncode == 0

    await until(has_settled)
    paths = [session["path"] for session in await listed(headrace)]
    write_lines(folder / "sessions.jsonl", [{"path": p, "events": await headrace.events(p)} for p in paths])
    assert (await headrace.cli("export", str(folder / "export.jsonl.gz"))).returncode == 0
    (folder / "export.jsonl.gz").chmod(0o644)
    await second.stop()
    async with headrace.log() as log:
        lines = [
            {
                "topic": role,
                "key": r.key.decode(),
                "value": text(r.value),
                "headers": {name: value.decode() for name, value in r.headers},
            }
            for role in ("inbox", "journal", "replies")
            for r in await records(log, getattr(log.topics, role))
        ]
    write_lines(folder / "topics.jsonl", lines)


async def main():
    folder = Path(__file__).parent.resolve() / version("headrace")
    folder.mkdir(exist_ok=True)
    write_lines(folder / "records.jsonl", encoded_records())
    with tempfile.TemporaryDirectory() as scratch, KafkaBroker(Path(scratch, "kafka")) as kafka:
        env = kafka.env | ONE_PARTITION
        async with FakeModel(script) as model, Deployment(Path(scratch), env | model.env) as headrace:
            await record_a_deployment(headrace, folder)
    print(f"Wrote {folder}")


if __name__ == "__main__":
    quiet_clients()
    asyncio.run(main())
