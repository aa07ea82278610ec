"""What a measure is given: the run's options, and a way to start a system among fresh fakes."""

import shutil
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Generic, TypeVar

import aiohttp
import orjson

from bench.fakes.model import FakeModel
from bench.fakes.server import listen, url_of
from bench.fakes.telegram import FakeTelegram
from bench.systems.headrace import Headrace
from bench.systems.peer import Peer
from bench.systems.system import Surroundings, System
from bench.turns import Ledger, Script
from bench.users import BUSY_USERS, Users
from bench.workload import standard_reads

WARM_UP_TURNS = 600
QUICK_DIVISOR = 10
# Shorter than any system's own limit, so that a webhook is never posted on a connection that is closing.
KEEP_ALIVE_SECONDS = 3

_S = TypeVar("_S", bound=System)


@dataclass(frozen=True)
class Options:
    shapes: Sequence[str]
    seconds: float
    is_quick: bool = False
    peers_stream: bool = False


@dataclass(frozen=True)
class Running(Generic[_S]):
    system: _S
    users: Users
    model: FakeModel
    standard: Script
    """Four model calls, with three reads between them."""
    ledger: Ledger


class Stage:
    def __init__(self, folder: Path, options: Options) -> None:
        self.options = options
        self._folder = folder
        self._sample_request_file = folder / "sample-request.json"
        self._numbers = count(1)

    def sized(self, full_size: int) -> int:
        return max(1, full_size // QUICK_DIVISOR) if self.options.is_quick else full_size

    @asynccontextmanager
    async def running(
        self,
        kind: type[_S],
        *,
        warm_up_turns: int = WARM_UP_TURNS,
        through_litellm: bool = False,
        env: Mapping[str, str] | None = None,
    ) -> AsyncIterator[Running[_S]]:
        """A warm system on new data, which is kept only if something fails."""
        if issubclass(kind, Peer) and not self._sample_request_file.exists():
            async with self.running(Headrace, warm_up_turns=1):
                pass
        folder = self._folder / f"{next(self._numbers)}-{kind.NAME}"
        workspace = folder / "workspace"
        workspace.mkdir(parents=True)
        ledger = Ledger()
        model = FakeModel(ledger)
        async with AsyncExitStack() as stack:
            surroundings = Surroundings(
                folder=folder,
                workspace=workspace,
                model_url=url_of(stack.enter_context(closing(await listen(model.handle)))),
                telegram_url=url_of(stack.enter_context(closing(await listen(FakeTelegram(ledger).handle)))),
                http=await stack.enter_async_context(_http_client()),
                through_litellm=through_litellm,
                peers_stream=self.options.peers_stream,
                sample_request_file=self._sample_request_file,
            )
            system = kind(surroundings)
            system.env |= env or {}
            stack.callback(system.kill)
            await system.start()
            running = Running(system, Users(system, ledger), model, Script(standard_reads(workspace)), ledger)
            await running.users.for_turns(running.standard, BUSY_USERS, self.sized(warm_up_turns))
            if isinstance(system, Headrace) and not through_litellm:
                self._sample_request_file.write_bytes(orjson.dumps(model.first_request))
            yield running
            ledger.check()
        shutil.rmtree(folder)


def _http_client() -> aiohttp.ClientSession:
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS)
    return aiohttp.ClientSession(
        connector=connector, cookie_jar=aiohttp.DummyCookieJar(), raise_for_status=True
    )
