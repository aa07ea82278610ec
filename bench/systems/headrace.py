"""Headrace, on its shipped defaults and its embedded broker."""

import asyncio
import json
import shlex
import sys
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from typing import Any

from bench.processes import Process
from bench.systems.system import BOT_TOKEN, WEBHOOK_SECRET, Surroundings, System
from bench.workload import EXTRA_TOOLS, SYSTEM_PROMPT, TOOL_NAMES
from headrace.broker.jars import cache_folder, cached, pinned_jars

OWNER_TOKEN = "bench-owner-token"
AS_OWNER = {"Authorization": f"Bearer {OWNER_TOKEN}"}

_COMMAND = Path(sys.executable).with_name("headrace")
_EXTRA_TOOLS_FILE = Path(__file__).with_name("extra_tools.py")
_CONFIG = f"""
[agents.default]
prompt = {json.dumps(SYSTEM_PROMPT)}
tools = {json.dumps(sorted(TOOL_NAMES))}

[tools]
python = {json.dumps([f"{_EXTRA_TOOLS_FILE}:{name}" for name in EXTRA_TOOLS], ensure_ascii=False)}
"""


class Headrace(System):
    """`headrace up`."""

    NAME = "headrace"

    def __init__(self, surroundings: Surroundings) -> None:
        super().__init__(surroundings)
        self.home = surroundings.folder / "home"
        (surroundings.folder / "headrace.toml").write_text(_CONFIG)
        self.env |= {
            "HEADRACE_HOME": str(self.home),
            "HEADRACE_PORT": str(self.port),
            "HEADRACE_TOKEN": OWNER_TOKEN,
            "HEADRACE_MODEL": self.model,
            "HEADRACE_WORKSPACE": str(surroundings.workspace),
            "HEADRACE_TELEGRAM_TOKEN": BOT_TOKEN,
            "HEADRACE_TELEGRAM_WEBHOOK_SECRET": WEBHOOK_SECRET,
            "HEADRACE_TELEGRAM_API_URL": surroundings.telegram_url,
            "HEADRACE_TELEGRAM_ALLOW": "*",
        }

    @classmethod
    def install(cls) -> str:
        # The broker can't fetch its jars once the run has only loopback.
        asyncio.run(cached(pinned_jars(), cache_folder()))
        return f"Headrace {version('headrace')}"

    async def start(self) -> None:
        await self.serve("up")

    async def serve(self, *arguments: str) -> Process:
        process = self.launch(arguments[-1], [_COMMAND, *arguments], self.env)
        await process.until_it_prints("is ready")
        return process

    async def cli(self, *arguments: str) -> str:
        process = self.launch("cli", [_COMMAND, *arguments], self.env)
        await process.succeeded()
        return process.output

    async def get(self, route: str, **query: str | int) -> Any:
        async with self.surroundings.http.get(self.url + route, params=query, headers=AS_OWNER) as response:
            return await response.json()

    async def download(self, route: str, **query: str) -> bytes:
        async with self.surroundings.http.get(self.url + route, params=query, headers=AS_OWNER) as response:
            return await response.read()

    async def post(self, route: str, body: bytes = b"") -> Any:
        async with self.surroundings.http.post(
            self.url + route, data=BytesIO(body), headers=AS_OWNER
        ) as response:
            return await response.json()

    async def note(self, path: str, text: str) -> None:
        """Commit an event that starts no turn."""
        await self.append(path, "bench.noted", {"text": text})

    async def append(self, path: str, event_type: str, payload: object, wait: str = "commit") -> Any:
        event, url = {"type": event_type, "payload": payload}, f"{self.url}/streams{path}?wait={wait}"
        async with self.surroundings.http.post(url, json=event, headers=AS_OWNER) as response:
            return await response.json()


class SplitHeadrace(Headrace):
    """The broker and each service in a process of its own, with one agent worker at first."""

    def __init__(self, surroundings: Surroundings) -> None:
        super().__init__(surroundings)
        self.workers: list[Process] = []

    async def start(self) -> None:
        await self.serve("broker")
        for line in (await self.cli("env")).splitlines():
            name, _, value = shlex.split(line)[1].partition("=")
            self.env[name] = value
        await self.add_worker()
        await asyncio.gather(*(self.serve("run", service) for service in ("ingest", "reply", "acks")))

    async def add_worker(self) -> None:
        self.workers.append(await self.serve("run", "agent"))
