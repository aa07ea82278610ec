"""`make schemas`: bring `schemas/` up to date. A changed event gets a new version; old ones stay."""

import json
from pathlib import Path

from headrace.events import PAYLOADS, catalog
from headrace.events.avro import schema_of


def generate(folder: Path) -> None:
    index = folder / catalog.INDEX
    index.touch()
    versions = catalog.read_versions(folder)
    for event_type, payload in sorted(PAYLOADS.items()):
        schema = schema_of(payload)
        fingerprint = catalog.fingerprint_of(schema)
        numbers = {version.fingerprint: version.number for version in versions if version.type == event_type}
        number = numbers.get(fingerprint, len(numbers) + 1)
        (folder / catalog.file_name(event_type, number)).write_text(json.dumps(schema, indent=2) + "\n")
        if fingerprint not in numbers:
            with index.open("a") as lines:
                print(event_type, number, fingerprint, file=lines)


if __name__ == "__main__":
    generate(catalog.FOLDER)
