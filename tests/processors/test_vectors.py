"""The published vectors, against the code that Headrace itself runs."""

import json
from contextlib import closing
from types import SimpleNamespace

import pytest
from aiokafka.partitioner import murmur2

from headrace.events import PAYLOADS, Event
from headrace.events.codec import Codec
from headrace.events.inputs import MessageReceived
from headrace.events.plumbing import PartitionCheckpointed, PartitionClaimed, PromptStored
from headrace.kafka.fence import Fence
from headrace.kafka.records import record_of
from headrace.kafka.topics import Topics
from headrace_agent.journal.store import Store
from tests.processors.support import EXAMPLES

VECTORS = json.loads((EXAMPLES.parent / "docs" / "protocol-vectors.json").read_bytes())
BOOKKEEPING = {
    "claim": PartitionClaimed(worker="w", partitions=1),
    "checkpoint": PartitionCheckpointed(watermark=0, relayed=0),
    "prompt": PromptStored(system="", tools="[]", parameters="{}"),
}


def test_partitioning():
    for vector in VECTORS["partitioning"]:
        assert murmur2(vector["path"].encode()) == vector["murmur2"]
        assert Topics(*[""] * 8, vector["partitions"]).partition_of(vector["path"]) == vector["gives"]


@pytest.mark.parametrize("vector", VECTORS["framing"], ids=lambda vector: vector["event"]["type"])
def test_framing(vector):
    fields, codec = vector["event"], Codec({vector["fingerprint"]: vector["id"]})
    event = Event(**fields | {"payload": PAYLOADS[fields["type"]](**fields["payload"])})
    assert codec.encode(event) == (bytes.fromhex(vector["value"]), vector["fingerprint"])
    assert codec.decode(bytes.fromhex(vector["value"])) == event


@pytest.mark.parametrize("vector", VECTORS["fencing"], ids=lambda vector: vector["name"])
def test_g4_readers_and_the_store_agree_on_what_counts(vector, tmp_path):
    codec = Codec()
    records = []
    for given in vector["records"]:
        headers = [("lease", given["lease"].encode())] if "lease" in given else []
        payload = BOOKKEEPING.get(given["key"].partition("#")[0], MessageReceived(text="Hi"))
        event = Event(time=0, provenance="agent", payload=payload)
        key, value, headers = record_of(codec, given["key"].encode(), event, headers)
        value = None if given.get("tombstone") else value
        records.append(SimpleNamespace(offset=given["offset"], key=key, value=value, headers=headers))
    counted = [given["offset"] for given in vector["records"] if given["counts"]]

    fence = Fence(vector["lease"])
    assert [record.offset for record in records if fence.admits(record)] == counted

    with closing(Store(tmp_path / "store.sqlite", codec)) as store:
        store.progress.lease = vector["lease"]
        store.apply((record.offset, 0, record) for record in records)
        assert [row.position for _, row in store.rows_from(0, 100)[0]] == counted
