"""Restoring an export. The whole file is checked first, so a damaged one changes nothing."""

import asyncio
from collections import deque
from dataclasses import replace
from typing import IO

from pydantic import BaseModel, Field

from headrace.events.copies import SessionImported
from headrace.events.plumbing import PromptStored
from headrace.kafka.log import Log
from headrace.paths import RESERVED, scope_path
from headrace_ingest.time_travel.archive import Batch, Reader
from headrace_ingest.time_travel.histories import Extent, Histories
from headrace_ingest.time_travel.merging import Remembered
from headrace_ingest.time_travel.transfers import Transfer, transfer_id

MAX_UNCONFIRMED_SESSIONS = 16
MAX_NAMED_SESSIONS = 100


class Imported(BaseModel):
    sessions: int = 0
    events: int = 0
    already_imported: int = 0
    merged: int = Field(default=0, description="Memories that were added, as notes, to others here.")
    kept: int = Field(default=0, description="Sessions whose path has another history here, which stays.")
    kept_paths: list[str] = Field(default_factory=list, description=f"The first {MAX_NAMED_SESSIONS}.")


class Importer:
    def __init__(self, log: Log, histories: Histories, file: IO[bytes]) -> None:
        self._log, self._histories, self._file = log, histories, file
        self._unconfirmed: deque[Transfer] = deque()
        self._result = Imported()

    async def run(self) -> Imported:
        # A batch at a time, so that a cancelled request leaves no thread at work.
        batches = Reader(self._file).batches()
        while await asyncio.to_thread(next, batches, None):
            pass
        self._reader = Reader(self._file)
        batches, transfer = self._reader.batches(), None
        while batch := await asyncio.to_thread(next, batches, None):
            if batch.events[0].offset == 1:
                transfer = await self._begin(batch)
            if isinstance(transfer, Remembered):
                await self._merge(transfer, batch)
            elif transfer:
                await transfer.copy(batch.events)
                if batch.is_last:
                    await self._close(transfer, batch)
        for closed in self._unconfirmed:
            await closed.confirm()
        return self._result

    async def _begin(self, first: Batch) -> Transfer | Remembered | None:
        heading, result = first.heading, self._result
        name = transfer_id(heading.path, heading.incarnation, heading.events, first.events[0].time)
        target = await self._histories.extent(heading.path)
        if target.offset and target.transfer != name:
            if heading.path.startswith(scope_path("")) and await self._is_unrelated(target, first):
                return Remembered(heading.path)
            result.kept += 1
            result.kept_paths = [*result.kept_paths, heading.path][:MAX_NAMED_SESSIONS]
            return None
        if target.offset > heading.events:
            result.already_imported += 1
            return None
        # Children's paths name their parent's incarnation, so it is kept where it can be.
        target = replace(target, incarnation=max(target.incarnation, heading.incarnation))
        return Transfer(self._log, self._histories, target, name, self._prompt)

    async def _is_unrelated(self, target: Extent, first: Batch) -> bool:
        """An older state of the same memory must not bring back what was forgotten since."""
        starts = [page[0] async for page in self._histories.pages(replace(target, offset=1))]
        return bool(starts[0]["time"] != first.events[0].time)

    async def _merge(self, remembered: Remembered, batch: Batch) -> None:
        remembered.read(batch.events)
        if batch.is_last:
            self._result.merged += 1
            for note in remembered.as_notes():
                await self._log.store(self._log.topics.inbox, note)

    async def _close(self, transfer: Transfer, last: Batch) -> None:
        await transfer.close(SessionImported())
        self._result.sessions += 1
        self._result.events += last.heading.events
        self._unconfirmed.append(transfer)
        # Other sessions write to the reserved ones, which take nothing until they are closed.
        allowed = 0 if last.heading.path.startswith(RESERVED) else MAX_UNCONFIRMED_SESSIONS
        while len(self._unconfirmed) > allowed:
            await self._unconfirmed.popleft().confirm()

    async def _prompt(self, sha256: str) -> PromptStored | None:
        return self._reader.prompts.get(sha256)
