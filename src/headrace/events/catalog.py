"""The bundled schemas: every version of every event that was ever released."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from fastavro.schema import fingerprint, to_parsing_canonical_form

from headrace.events.avro import Schema

FOLDER = Path(__file__).parent.parent / "schemas"
INDEX = "index.txt"


@dataclass(frozen=True)
class Version:
    id: int
    """Its line in the index, and its Confluent id where no registry is set."""
    type: str
    number: int
    schema: Schema
    fingerprint: str

    @property
    def subject(self) -> str:
        return f"{self.schema['namespace']}.{self.schema['name']}"


def fingerprint_of(schema: Schema) -> str:
    return fingerprint(to_parsing_canonical_form(schema), "CRC-64-AVRO")


def file_name(event_type: str, number: int) -> str:
    return f"{event_type}.v{number}.avsc"


def read_versions(folder: Path) -> list[Version]:
    versions = []
    for line, entry in enumerate((folder / INDEX).read_text().splitlines(), start=1):
        event_type, number, known_fingerprint = entry.split()
        schema = json.loads((folder / file_name(event_type, int(number))).read_bytes())
        versions.append(Version(line, event_type, int(number), schema, known_fingerprint))
    return versions


@cache
def bundled() -> list[Version]:
    return read_versions(FOLDER)
