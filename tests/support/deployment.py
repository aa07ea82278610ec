"""Real Headrace processes, driven as a user would."""

import asyncio
import inspect
import os
import signal
import socket
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import httpx
import orjson

from headrace.kafka.log import open_log
from headrace.settings import Cluster

TOKEN = "owner-token-for-tests"
PATIENCE_SECONDS = 90
HEADRACE = str(Path(sys.executable).with_name("headrace"))
_KEPT_VARIABLES = (
    "PATH",
    "HOME",
    "LANG",
    "TMPDIR",
    "XDG_CACHE_HOME",
    "SSL_CERT_FILE",
    "HEADRACE_MAVEN_MIRROR",
)


async def until(condition, what="the condition"):
    """Poll a sync or async function until it returns something true, and return that."""
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            while True:
                result = condition()
                if result := await result if inspect.isawaitable(result) else result:
                    return result
                await asyncio.sleep(0.05)
    except TimeoutError:
        raise AssertionError(f"gave up waiting for {what}") from None


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Process:
    def __init__(self, command, env, folder, name):
        self.log_file = folder / f"{name}.log"
        with self.log_file.open("w") as log:
            self.popen = subprocess.Popen(
                command, env=env, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=subprocess.STDOUT
            )
        self.pid = self.popen.pid

    @property
    def output(self):
        return self.log_file.read_text()

    @property
    def is_alive(self):
        return self.popen.poll() is None

    async def ready(self):
        await until(lambda: "is ready" in self.output or not self.is_alive, f"{self.log_file.stem} to start")
        assert self.is_alive, self.output
        return self

    async def exit_status(self):
        await until(lambda: not self.is_alive, f"{self.log_file.stem} to exit")
        return self.popen.returncode

    async def stop(self):
        self.popen.terminate()
        return await self.exit_status()

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def freeze(self):
        self.popen.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.popen.send_signal(signal.SIGCONT)


class Deployment:
    """`async with Deployment(folder, env)`. Without HEADRACE_BROKERS in `env`, `up` runs its own broker.

    Processes run in `folder`, so a `headrace.toml` or `.env` written there takes effect.
    """

    def __init__(self, folder, env):
        self.folder, self.home = folder, folder / "home"
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.env = {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ} | {
            "HEADRACE_HOME": str(self.home),
            "HEADRACE_PORT": str(port),
            "HEADRACE_TOKEN": TOKEN,
            "TZ": "UTC",
            **env,
        }
        self.processes = []

    async def __aenter__(self):
        self.http = httpx.AsyncClient(
            base_url=self.url,
            headers={"Authorization": f"Bearer {TOKEN}"},
            timeout=PATIENCE_SECONDS,
            limits=httpx.Limits(max_connections=None),
            trust_env=False,
        )
        return self

    async def __aexit__(self, *_):
        await self.http.aclose()
        for process in self.processes:
            process.kill()
            print(f"--- {process.log_file.name}\n{process.output[-6000:]}")

    @property
    def workspace(self):
        """The owner's."""
        folder = self.home / "workspaces" / "owner"
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def configure(self, toml):
        (self.folder / "headrace.toml").write_text(toml)

    def launch(self, *arguments, **env):
        name = f"{len(self.processes)}-{arguments[-1]}"
        self.processes.append(Process([HEADRACE, *arguments], self.env | env, self.folder, name))
        return self.processes[-1]

    async def up(self, **env):
        """All services in one process."""
        return await self.launch("up", **env).ready()

    async def run(self, *services, **env):
        """Each service in a process of its own. Returns the last."""
        launched = [self.launch("run", service, **env) for service in services]
        return [await process.ready() for process in launched][-1]

    async def cli(self, *arguments, stdin="", **env):
        return await asyncio.to_thread(
            subprocess.run,
            [HEADRACE, *arguments],
            env=self.env | env,
            cwd=self.folder,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )

    async def append(self, path, event_type, payload, *, key=None, wait=None):
        body = {"type": event_type, "payload": payload, "idempotency_key": key}
        response = await self.http.post(f"/streams{path}", json=body, params={"wait": wait} if wait else {})
        assert response.status_code == (200 if wait else 202), response.text
        return response.json()

    async def send(self, path, text, *, key=None, wait=None, **fields):
        return await self.append(path, "message.received", {"text": text, **fields}, key=key, wait=wait)

    async def ask(self, path, text, *, key=None, **fields):
        return (await self.send(path, text, key=key, wait="reply", **fields))["text"]

    async def events(self, path, event_type=None):
        events = []
        while True:
            response = await self.http.get(f"/streams{path}", params={"after": len(events)})
            assert response.status_code == 200, response.text
            events += response.json()["events"]
            if not response.json()["has_more"]:
                return [event for event in events if event_type in (None, event["type"])]

    async def types(self, path):
        return [event["type"] for event in await self.events(path)]

    async def wait_for(self, path, event_type, count=1):
        """The events of a type, once there are that many."""

        async def enough():
            events = await self.events(path, event_type)
            return len(events) >= count and events

        return await until(enough, f"{count} {event_type} in {path}")

    @asynccontextmanager
    async def follow(self, path, **headers):
        """An async iterator of (id, data) over SSE."""

        async def messages(response):
            event_id = None
            async for line in response.aiter_lines():
                if line.startswith("id: "):
                    event_id = line[4:]
                elif line.startswith("data: "):
                    yield event_id, orjson.loads(line[6:])
                    event_id = None

        headers = {"Accept": "text/event-stream", **headers}
        async with self.http.stream("GET", f"/streams{path}", headers=headers) as response:
            assert response.status_code == 200
            yield messages(response)

    @property
    def cluster(self):
        fields = {name.removeprefix("HEADRACE_").lower(): value for name, value in self.env.items()}
        return Cluster(**{name: value for name, value in fields.items() if name in Cluster.model_fields})

    def log(self):
        """`async with deployment.log() as log`: the topics themselves."""
        return open_log(self.cluster)


async def records(log, topic):
    """All that a topic holds."""
    partitions = range(1 if topic == log.topics.control else log.topics.partitions)
    return [record for n in partitions async for batch in log.reader.read(topic, n) for record in batch]
