"""What the peers share: a Python environment of their own, and the settings of bench/peers/."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from typing import ClassVar

import aiohttp
import platformdirs

from bench.errors import NotInstalled
from bench.systems.system import BOT_TOKEN, WEBHOOK_SECRET, System

CACHE = platformdirs.user_cache_path("headrace") / "bench"
WEB_SERVER = "granian==3.0.0"
# Peers get the versions that Headrace has, so that none of these explains a difference.
SHARED_LIBRARIES = ("aiohttp", "litellm", "openai", "orjson", "pydantic", "uvloop")


def run_installer(*command: str | Path) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except FileNotFoundError:
        raise NotInstalled(f"{command[0]} was not found") from None
    except subprocess.CalledProcessError as error:
        raise NotInstalled(f"{Path(command[0]).name} failed: {error.stderr.strip()[-300:]}") from None


class Peer(System):
    REQUIREMENTS: ClassVar[tuple[str, ...]]

    @classmethod
    def install_libraries(cls) -> None:
        wanted = [*cls.REQUIREMENTS, WEB_SERVER, *(f"{name}=={version(name)}" for name in SHARED_LIBRARIES)]
        folder, description = cls._environment(), "\n".join([sys.version, *wanted])
        receipt = folder / "installed.txt"
        if receipt.exists() and receipt.read_text() == description:
            return
        print(f"Installing {cls.NAME} into {folder}", file=sys.stderr)
        uv = shutil.which("uv", path=Path(sys.executable).parent) or "uv"
        run_installer(uv, "venv", "--clear", "--python", sys.executable, folder)
        run_installer(uv, "pip", "install", "--python", folder / "bin" / "python", *wanted)
        receipt.write_text(description)

    async def serve_app(self, **env: str) -> None:
        """Run bench/peers/<name>_app.py, with one worker."""
        around = self.surroundings
        settings = {
            "PYTHONPATH": str(Path(__file__).parents[2]),
            "PEER_MODEL": self.model,
            "PEER_CLIENT": "litellm"
            if around.through_litellm
            else "stream"
            if around.peers_stream
            else "whole",
            "PEER_SAMPLE_REQUEST": os.fspath(around.sample_request_file),
            "PEER_WORKSPACE": os.fspath(around.workspace),
            "PEER_BOT_URL": f"{around.telegram_url}/bot{BOT_TOKEN}",
            "PEER_WEBHOOK_SECRET": WEBHOOK_SECRET,
        }
        options = f"--interface asgi --loop uvloop --no-ws --backlog 4096 --host 127.0.0.1 --port {self.port}"
        command = [str(self._environment() / "bin" / "granian"), *options.split()]
        app = self.launch("app", [*command, f"bench.peers.{self.NAME}_app:app"], self.env | settings | env)
        await app.until(lambda: self.answers("GET", f"{self.url}/readyz"))

    async def answers(self, method: str, url: str, body: object = None) -> bool:
        try:
            async with self.surroundings.http.request(method, url, json=body):
                return True
        except aiohttp.ClientError:
            return False

    @classmethod
    def _environment(cls) -> Path:
        return CACHE / f"{cls.NAME}-venv"
