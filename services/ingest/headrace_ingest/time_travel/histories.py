"""Reading a session's history from its owner."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

import orjson

from headrace.errors import HeadraceError
from headrace.events.plumbing import PromptStored
from headrace.owners import Owners


class Conflict(HeadraceError):
    """A session is not as the request needs it to be."""


@dataclass(frozen=True)
class Extent:
    path: str
    incarnation: int
    offset: int
    transfer: str | None
    """The fork or import that began the session."""


class Histories:
    def __init__(self, owners: Owners) -> None:
        self._owners = owners

    async def extent(self, path: str, hoped_offset: int = 0) -> Extent:
        """Waits a few seconds for a session that is shorter than hoped."""
        return Extent(path, **await self._ask(path, "extent", offset=hoped_offset))

    async def pages(self, extent: Extent, after: int = 0) -> AsyncIterator[list[dict[str, Any]]]:
        """Portable events, up to the extent's offset."""
        while after < extent.offset:
            page = await self._ask(
                extent.path, "portable", incarnation=extent.incarnation, after=after, through=extent.offset
            )
            if not page:
                raise Conflict(f"{extent.path} was erased while it was being read")
            yield page
            after = page[-1]["offset"]

    async def prompt(self, path: str, sha256: str) -> PromptStored | None:
        fields = await self._ask(path, "prompt", sha256=sha256)
        return PromptStored(**fields) if fields else None

    async def _ask(self, path: str, question: str, **query: str | int) -> Any:
        return orjson.loads((await self._owners.ask_about(path, question, **query))[1])
