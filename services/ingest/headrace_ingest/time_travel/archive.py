"""The export format: gzip around lines of JSON. Files of every released version must keep opening.

{"format": "headrace-export", "version": 1}
{"session": {"path": …, "incarnation": …, "events": …}}    and then its events, in order
{"prompt": {"sha256": …, "system": …, "tools": …, "parameters": …}}    once, before its first use
{"event": {"type": …, "offset": …, "payload": …}}
{"end": {"sessions": …}}
"""

import gzip
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import IO, Annotated, Any

import orjson
from pydantic import AfterValidator, BaseModel, Field, ValidationError

from headrace.errors import HeadraceError, explain
from headrace.events import Event
from headrace.events.codec import Undecodable
from headrace.events.plumbing import PromptStored
from headrace.events.portable import from_portable
from headrace.paths import checked_path

FORMAT = "headrace-export"
VERSION = 1
MAX_LINE_BYTES = 256 * 2**20
EVENTS_PER_BATCH = 200
BYTES_PER_BATCH = 4 * 2**20


class Unreadable(HeadraceError):
    """The file is damaged, or no export."""


class Heading(BaseModel):
    path: Annotated[str, AfterValidator(checked_path)]
    incarnation: int = Field(ge=0, lt=2**62)
    events: int = Field(ge=1)


@dataclass
class Batch:
    """Consecutive events of one session."""

    heading: Heading
    events: list[Event] = field(default_factory=list)

    @property
    def is_last(self) -> bool:
        return bool(self.events) and self.events[-1].offset == self.heading.events


def line(kind: str, content: Any) -> bytes:
    return orjson.dumps({kind: content}, option=orjson.OPT_APPEND_NEWLINE)


FIRST_LINE = orjson.dumps({"format": FORMAT, "version": VERSION}, option=orjson.OPT_APPEND_NEWLINE)


class Reader:
    def __init__(self, file: IO[bytes]) -> None:
        file.seek(0)
        self._lines = iter(partial(gzip.GzipFile(fileobj=file, mode="rb").readline, MAX_LINE_BYTES), b"")
        self._line_number = 1
        self.prompts: dict[str, PromptStored] = {}
        """Those read so far."""

    def batches(self) -> Iterator[Batch]:
        """Raises Unreadable, or FromNewerRelease."""
        try:
            self._check_version()
            yield from self._read_sessions()
            if next(self._lines, None):  # reading to the end also checks gzip's checksum
                raise Undecodable("more follows the end")
        except EOFError:
            raise Unreadable(f"the export is cut short, after line {self._line_number}") from None
        except (gzip.BadGzipFile, zlib.error, ValueError, Undecodable) as error:
            fault = explain(error) if isinstance(error, ValidationError) else error
            raise Unreadable(f"the export is damaged near line {self._line_number}: {fault}") from None

    def _check_version(self) -> None:
        try:
            first = orjson.loads(next(self._lines, b""))
        except (gzip.BadGzipFile, ValueError):
            first = None
        if not isinstance(first, dict) or first.get("format") != FORMAT:
            raise Unreadable("this is not a file that `headrace export` wrote, or it has been unpacked")
        if first.get("version") != VERSION:
            raise Unreadable("the export is from a newer release of Headrace; upgrade")

    def _read_sessions(self) -> Iterator[Batch]:
        batch, offset, size, sessions = None, 0, 0, 0
        for text in self._lines:
            self._line_number += 1
            match orjson.loads(text):
                case {"prompt": {"sha256": str(sha256), **fields}}:
                    self.prompts[sha256] = PromptStored.model_validate(fields)
                case {"session": fields} if not batch:
                    batch, offset, sessions = Batch(Heading.model_validate(fields)), 0, sessions + 1
                case {"event": fields} if batch:
                    event, offset, size = from_portable(fields), offset + 1, size + len(text)
                    if (event.path, event.offset) != (batch.heading.path, offset):
                        raise Undecodable(f"event {offset} of {batch.heading.path} is missing")
                    batch.events.append(event)
                    if batch.is_last or len(batch.events) == EVENTS_PER_BATCH or size > BYTES_PER_BATCH:
                        yield batch
                        batch, size = None if batch.is_last else Batch(batch.heading), 0
                case {"end": {"sessions": count}} if not batch and count == sessions:
                    return
                case _:
                    raise Undecodable("a line is missing, or out of place")
        raise EOFError
