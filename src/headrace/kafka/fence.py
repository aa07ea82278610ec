"""The one rule of a journal reader: drop a record whose lease is below the highest seen on its partition."""

from dataclasses import dataclass

from headrace.kafka.records import Fetched, header


@dataclass
class Fence:
    lease: int = -1
    """The highest seen. A reader keeps it with its offset."""

    def admits(self, record: Fetched) -> bool:
        """Whether this is an event of a session's history. Show it every record, in order."""
        key = record.key or b""
        if key.startswith(b"claim#"):
            self.lease = max(self.lease, record.offset)
        if (
            record.value is None
            or not key.startswith(b"/")
            or not (lease := header(record, "lease")).isdecimal()
        ):
            return False
        self.lease = max(self.lease, int(lease))
        return int(lease) == self.lease
