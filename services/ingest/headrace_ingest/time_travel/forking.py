"""Starting a session from a copy of the start of another."""

from dataclasses import replace
from functools import partial

from headrace.events.copies import SessionForked
from headrace.events.portable import from_portable
from headrace.kafka.log import Log
from headrace_ingest.time_travel.histories import Conflict, Histories
from headrace_ingest.time_travel.transfers import Transfer, transfer_id


async def fork(log: Log, histories: Histories, path: str, at: int | None, to: str) -> int:
    """Returns the last offset that was copied."""
    source = await histories.extent(path)
    if not source.offset:
        raise Conflict(f"{path} has no events")
    if at and at > source.offset:
        raise Conflict(f"{path} ends at offset {source.offset}")
    source = replace(source, offset=at or source.offset)
    name = transfer_id(path, source.incarnation, source.offset)
    target = await histories.extent(to)
    if target.offset and (target.transfer != name or target.offset > source.offset):
        raise Conflict(f"{to} exists already; choose another path, or erase it")
    transfer = Transfer(log, histories, target, name, partial(histories.prompt, path))
    async for page in histories.pages(source, target.offset):
        await transfer.copy([from_portable(fields) for fields in page])
    await transfer.close(SessionForked(source=path))
    await transfer.confirm()
    return source.offset
