"""Events as Confluent-framed Avro.

The id in the frame belongs to one registry, so it is there for outside tools. Headrace finds a
record's schema by the fingerprint in its header, and needs the id only where that is missing.
"""

import json
import re
from collections.abc import Mapping
from functools import cache
from io import BytesIO
from typing import Any, cast

from fastavro import parse_schema, schemaless_reader, schemaless_writer
from fastavro.schema import to_parsing_canonical_form

from headrace.errors import HeadraceError
from headrace.events import PAYLOADS, Event, Payload, catalog
from headrace.events.avro import schema_of

FRAME_BYTES = 5


class Undecodable(HeadraceError):
    """The record is damaged, or was never an event."""


class FromNewerRelease(HeadraceError):
    """The record has a schema that this release doesn't know. It waits for an upgrade."""


class Codec:
    def __init__(self, ids: Mapping[str, int] | None = None) -> None:
        """`ids` are a registry's, by fingerprint. The default is the bundled list's."""
        self.ids = ids or {version.fingerprint: version.id for version in catalog.bundled()}
        self._frames = {fingerprint: b"\0" + number.to_bytes(4) for fingerprint, number in self.ids.items()}
        self._fingerprints = {frame: fingerprint for fingerprint, frame in self._frames.items()}

    def encode(self, event: Event) -> tuple[bytes, str]:
        """The value, and its schema's fingerprint."""
        fingerprint = current_fingerprint(type(event.payload))
        stream = BytesIO()
        stream.write(self._frames[fingerprint])
        fields = {**vars(event), "type": event.type, "payload": event.payload.model_dump()}
        # Or a tuple in an optional field would be read as the name of a branch and its value.
        schemaless_writer(stream, _parsed(fingerprint)[1], fields, disable_tuple_notation=True)
        return stream.getvalue(), fingerprint

    def decode(self, value: bytes | None, fingerprint: str = "") -> Event:
        if not value or value[0] != 0:
            raise Undecodable("the value is not Confluent-framed Avro")
        fingerprint = fingerprint or self._fingerprints.get(value[:FRAME_BYTES], "")
        if fingerprint not in self.ids:
            if re.fullmatch("[0-9a-f]{16}", fingerprint):
                raise FromNewerRelease(f"schema {fingerprint} is from a newer release of Headrace; upgrade")
            raise Undecodable("neither the `schema` header nor the schema id names an event")
        payload, schema = _parsed(fingerprint)
        stream = BytesIO(value)
        stream.seek(FRAME_BYTES)
        try:
            fields = cast(dict[str, Any], schemaless_reader(stream, schema))
            # The models' defaults stand in for fields that an older version lacked.
            fields["payload"] = payload.model_validate(fields["payload"])
            return Event.model_validate(fields)
        except Exception as error:  # fastavro raises many kinds on damaged bytes
            raise Undecodable(f"the value is not a valid {payload.TYPE} ({type(error).__name__})") from error


@cache
def current_fingerprint(payload: type[Payload]) -> str:
    fingerprint = catalog.fingerprint_of(schema_of(payload))
    if all(version.fingerprint != fingerprint for version in catalog.bundled()):
        raise HeadraceError(f"the schema of {payload.TYPE} is stale; run `make schemas`")
    return fingerprint


@cache
def _parsed(fingerprint: str) -> tuple[type[Payload], Any]:
    version = next(version for version in catalog.bundled() if version.fingerprint == fingerprint)
    # The canonical form has no logical types, so times stay integers.
    return PAYLOADS[version.type], parse_schema(json.loads(to_parsing_canonical_form(version.schema)))
