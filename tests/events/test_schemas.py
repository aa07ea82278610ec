"""`schemas/` against the models, and Headrace's records against Apache's own Avro library."""

import io
import json
import shutil

import avro.io
import avro.schema
import pytest
from avro.compatibility import ReaderWriterCompatibilityChecker, SchemaCompatibilityType

from headrace.events import PAYLOADS, catalog
from headrace.events.codec import Codec, FromNewerRelease, Undecodable
from headrace.events.generate import generate
from headrace.kafka.topics import Topics
from tests.support.samples import sample_event


def can_read(reader, writer):
    schemas = (avro.schema.parse(json.dumps(schema)) for schema in (reader, writer))
    return (
        ReaderWriterCompatibilityChecker().get_compatibility(*schemas).compatibility
        is SchemaCompatibilityType.compatible
    )


def test_the_schemas_are_not_stale(tmp_path):
    copy = shutil.copytree(catalog.FOLDER, tmp_path / "schemas")

    generate(copy)

    contents = [
        {file.name: file.read_text() for file in folder.iterdir()} for folder in (copy, catalog.FOLDER)
    ]
    assert contents[0] == contents[1], "run `make schemas`"


def test_released_schemas_are_unchanged_and_each_version_reads_all_before_it():
    for version in catalog.bundled():
        assert catalog.fingerprint_of(version.schema) == version.fingerprint
        assert version.type in PAYLOADS
        for older in catalog.bundled():
            if older.type == version.type and older.number < version.number:
                assert can_read(version.schema, older.schema), (
                    f"{version.type} v{version.number} needs a default"
                )


def test_the_compatibility_check_refuses_a_new_field_without_a_default():
    old = catalog.bundled()[0].schema

    assert not can_read(old | {"fields": [*old["fields"], {"name": "new", "type": "long"}]}, old)


@pytest.mark.parametrize("event_type", sorted(PAYLOADS))
def test_every_event_round_trips_and_apaches_library_decodes_it_by_its_id(event_type):
    codec, event = Codec(), sample_event(event_type)

    value, fingerprint = codec.encode(event)

    assert codec.decode(value, fingerprint) == codec.decode(value) == event
    schema = avro.schema.parse(json.dumps(catalog.bundled()[int.from_bytes(value[1:5]) - 1].schema))
    decoded = avro.io.DatumReader(schema).read(avro.io.BinaryDecoder(io.BytesIO(value[5:])))
    assert (value[0], decoded["type"], decoded["path"], decoded["time"].timestamp()) == (
        0,
        event.type,
        "/é",
        1,
    )
    assert PAYLOADS[event_type](**decoded["payload"]) == event.payload


def test_a_record_framed_for_another_registry_still_decodes():
    event = sample_event("message.received")
    elsewhere = Codec({version.fingerprint: version.id + 1000 for version in catalog.bundled()})

    value, fingerprint = elsewhere.encode(event)

    assert Codec().decode(value, fingerprint) == event
    with pytest.raises(Undecodable):
        Codec().decode(value)
    with pytest.raises(FromNewerRelease):
        Codec().decode(value, "0123456789abcdef")


@pytest.mark.parametrize(("key", "partition"), [("21", 0), ("foobar", 6), ("abc", 3), ("telegram:12345", 8)])
def test_paths_are_partitioned_as_java_does_it(key, partition):
    assert Topics(*"abcdefgh", partitions=12).partition_of(key) == partition
