"""What each earlier release wrote must still open. A failure here means that an upgrade would lose data."""

import json
from base64 import b64decode
from pathlib import Path

import pytest

from headrace.events.codec import Codec
from headrace.events.portable import to_portable
from headrace.kafka.records import Record
from tests.fakes.model import FakeModel
from tests.releases.generate import ONE_PARTITION
from tests.support.deployment import Deployment

RELEASES = sorted(file.parent for file in Path(__file__).parent.glob("*/records.jsonl"))

pytestmark = pytest.mark.parametrize("release", RELEASES, ids=[folder.name for folder in RELEASES])


def lines(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def as_then(now, then):
    """`now`, less the fields that were added since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: as_then(now.get(name), value) for name, value in then.items()}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(as_then, now, then))
    return now


def test_every_record_decodes_to_what_it_was(release):
    for record in lines(release / "records.jsonl"):
        event = Codec().decode(b64decode(record["value"]), record["schema"])
        assert as_then(to_portable(event), record["event"]) == record["event"]


async def restore_topics(headrace, release):
    async with headrace.log() as log:
        for line in lines(release / "topics.jsonl"):
            headers = [(name, value.encode()) for name, value in line["headers"].items()]
            record = Record(line["key"].encode(), line["value"] and b64decode(line["value"]), headers)
            await log.producer.write(getattr(log.topics, line["topic"]), 0, [record])
    await headrace.up()


async def import_export(headrace, release):
    await headrace.up()
    imported = await headrace.cli("import", str(release / "export.jsonl.gz"))
    assert imported.returncode == 0, imported.stderr


@pytest.mark.parametrize("restore", [restore_topics, import_export])
async def test_its_sessions_read_the_same_and_go_on(release, restore, tmp_path, cluster_env):
    async with (
        FakeModel() as model,
        Deployment(tmp_path, cluster_env | model.env | ONE_PARTITION) as headrace,
    ):
        await restore(headrace, release)
        for session in lines(release / "sessions.jsonl"):
            then = [
                {name: event[name] for name in ("type", "offset", "time", "payload")}
                for event in session["events"]
            ]
            assert as_then((await headrace.events(session["path"]))[: len(then)], then) == then
        assert await headrace.events("/erased") == []
        assert model.requests == []

        assert await headrace.ask("/chat", "And now?") == "Hello."
        assert b"Write it down" in model.requests[0].raw
        await headrace.ask("/new", "Who am I?")
        assert "Their colour is teal." in model.requests[1].system
        audit = await headrace.cli("audit")
        assert audit.returncode == 0, audit.stdout
