"""Headrace's processes, restarted as an orchestrator would restart them."""

import asyncio
import shutil

from tests.support.deployment import free_port, until

REPLICAS = {"agent": 3, "ingest": 2, "reply": 2, "acks": 2}
RESTART_PAUSE_SECONDS = 1


class Service:
    def __init__(self, deployment, kind, name, env):
        self._deployment, self.kind, self.name = deployment, kind, name
        self._home, port = deployment.folder / name, free_port()
        self._env = env | {"HEADRACE_HOME": str(self._home), "HEADRACE_PORT": str(port)}
        self.url = f"http://127.0.0.1:{port}"
        self.own_exits = []
        """The last line of output, for each time that it ended without being told to."""
        self._process = None

    async def start(self):
        self._process = self._deployment.launch("run", self.kind, **self._env)

    async def ready(self):
        await until(lambda: "is ready" in self._process.output, f"{self.name} to start")

    async def stop(self):
        process, self._process = self._process, None
        await process.stop()

    async def kill(self):
        process, self._process = self._process, None
        process.kill()

    def freeze(self):
        self._process.freeze()

    def thaw(self):
        self._process.thaw()

    def lose_store(self):
        shutil.rmtree(self._home / "stores")

    async def keep_alive(self):
        while True:
            await asyncio.sleep(RESTART_PAUSE_SECONDS)
            if self._process and not self._process.is_alive:
                self.own_exits.append(f"{self.name}: {self._process.output.strip().rpartition(chr(10))[2]}")
                await self.start()
