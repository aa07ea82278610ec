from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import aiohttp

from bench.processes import Process, free_port

BOT_TOKEN = "1:bench"
WEBHOOK_SECRET = "bench-webhook-secret"
DIRECT_MODEL = "openai/gpt-4o-mini"
LITELLM_MODEL = "anthropic/claude-sonnet-5-5"


@dataclass(frozen=True)
class Surroundings:
    folder: Path
    workspace: Path
    model_url: str
    telegram_url: str
    http: aiohttp.ClientSession
    through_litellm: bool
    peers_stream: bool
    sample_request_file: Path
    """One of Headrace's model requests, from which peers take their prompt and tools."""


class System(ABC):
    NAME: ClassVar[str]

    def __init__(self, surroundings: Surroundings) -> None:
        self.surroundings = surroundings
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.model = LITELLM_MODEL if surroundings.through_litellm else DIRECT_MODEL
        self.env = {
            "OPENAI_BASE_URL": f"{surroundings.model_url}/v1",
            "OPENAI_API_KEY": "no-key-is-needed",
            "ANTHROPIC_API_BASE": surroundings.model_url,
            "ANTHROPIC_API_KEY": "no-key-is-needed",
        }
        self._processes: list[Process] = []

    @classmethod
    @abstractmethod
    def install(cls) -> str:
        """Fetch whatever is missing, and say which versions will run. Raises NotInstalled."""

    @abstractmethod
    async def start(self) -> None:
        """Returns once webhooks are taken. After `kill`, it starts on the same data."""

    def launch(
        self, name: str, command: Sequence[str | Path], env: Mapping[str, str], user: str | None = None
    ) -> Process:
        log_file = self.surroundings.folder / f"{name}-{len(self._processes)}.log"
        self._processes.append(Process(command, env, log_file, user))
        return self._processes[-1]

    def kill(self) -> None:
        for process in self._processes:
            process.kill()

    def cpu_seconds(self) -> float:
        return sum(process.cpu_seconds() for process in self._processes)

    def memory_mb(self) -> float:
        return sum(process.memory_bytes() for process in self._processes) / 1e6
