"""A processor that follows ingest's feed. Its cursor is a file."""

import asyncio
import hashlib
from collections import OrderedDict
from collections.abc import Callable
from contextlib import AsyncExitStack, aclosing
from functools import partial
from itertools import count
from pathlib import Path

import orjson

from headrace.errors import HeadraceError, Unavailable
from headrace.files import locked, write_private
from headrace.kafka.share import MAX_BYTES_IN_HAND, MAX_RECORDS_IN_HAND
from headrace.processors.client import Client, CursorRefused
from headrace.processors.definition import Event, Processor
from headrace.processors.engine import Engine
from headrace.processors.presence import present
from headrace.retry import persist
from headrace.settings import Settings

SAVE_INTERVAL_SECONDS = 1
DYING_TWIN_WAIT_SECONDS = 1


class Progress:
    """Events finish in any order, and the saved cursor passes only those that have."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._saved = self.received = file.read_text().strip() if file.exists() else ""
        self._unfinished: OrderedDict[int, tuple[str, int]] = OrderedDict()
        """Each with the cursor from before it, and its size."""
        self._numbers = count()
        self._bytes_in_hand = 0
        self._finished = asyncio.Event()

    def begin(self, size: int) -> Callable[[], None]:
        """Returns what to call when the event is done."""
        number = next(self._numbers)
        self._unfinished[number] = self.received, size
        self._bytes_in_hand += size
        return partial(self._finish, number)

    async def room(self) -> None:
        while len(self._unfinished) > MAX_RECORDS_IN_HAND or self._bytes_in_hand > MAX_BYTES_IN_HAND:
            self._finished.clear()
            await self._finished.wait()

    def save(self) -> None:
        cursor, _ = next(iter(self._unfinished.values()), (self.received, 0))
        if cursor != self._saved:
            write_private(self._file, cursor + "\n")
            self._saved = cursor

    async def keep_saving(self) -> None:
        while True:
            await asyncio.sleep(SAVE_INTERVAL_SECONDS)
            self.save()

    def _finish(self, number: int) -> None:
        self._bytes_in_hand -= self._unfinished.pop(number)[1]
        self._finished.set()


async def run_over_http(settings: Settings, processor: Processor, on_ready: Callable[[], None]) -> None:
    server = hashlib.sha256(settings.url.encode()).hexdigest()[:8]
    file = settings.folder("processors") / f"{processor.name}.{server}.cursor"
    twin = f"{processor.name} is already running on this machine"
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(locked(file.with_suffix(".lock"), DYING_TWIN_WAIT_SECONDS, twin))
        client = await stack.enter_async_context(Client(settings, processor.name))
        progress = Progress(file)
        stack.callback(progress.save)
        stack.callback(asyncio.create_task(progress.keep_saving()).cancel)
        engine = await stack.enter_async_context(Engine(processor, client, client.history))
        try:
            await persist(partial(_follow, processor, client, engine, progress, on_ready))
        except CursorRefused as error:
            raise HeadraceError(f"{error}; to begin at the present, delete {file}") from None


async def _follow(
    processor: Processor, client: Client, engine: Engine, progress: Progress, on_ready: Callable[[], None]
) -> None:
    feed = client.feed(processor.prefixes, processor.consumes, progress.received)
    async with aclosing(feed), AsyncExitStack() as presence:
        async for kind, cursor, data in feed:
            if not kind:
                engine.submit(Event.from_json(orjson.loads(data)), progress.begin(len(data)))
            progress.received = cursor
            if kind == "caught-up":
                progress.save()
                await presence.enter_async_context(present(processor, client.announce))
                on_ready()
            await progress.room()
    raise Unavailable("the server ended the feed")
