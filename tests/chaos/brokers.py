"""Three Kafka nodes, each a broker and a controller, from the embedded broker's own jars."""

import asyncio
import secrets
import signal
from contextlib import AsyncExitStack

from headrace.broker.jars import cache_folder, cached, pinned_jars
from headrace.broker.jvm import Java
from headrace.broker.ports import LOOPBACK, Ports, free_port
from headrace.broker.properties import LOGGING, USERNAME, render, server_properties
from headrace.broker.readiness import is_ready
from tests.support.deployment import until

NODES = 3
_LOG_OPTION = "-Djava.util.logging.config.file=logging.properties"
_REPLICATED = {
    "offsets.topic.replication.factor": str(NODES),
    "min.insync.replicas": "2",
    # Short enough for a lost node to be replaced within a fault, and long enough for a busy machine.
    "broker.session.timeout.ms": "4000",
    "broker.heartbeat.interval.ms": "500",
    "replica.lag.time.max.ms": "5000",
    "controller.quorum.fetch.timeout.ms": "3000",
}


class Node:
    kind = "broker"

    def __init__(self, name, java, port, password):
        self.name, self._java, self._port, self._password = name, java, port, password
        self._running = AsyncExitStack()

    async def start(self):
        self._process = await self._running.enter_async_context(
            self._java.running(_LOG_OPTION, "kafka.Kafka", "server.properties")
        )

    async def ready(self):
        async def answers():
            await asyncio.sleep(0.5)
            return await is_ready(self._port, self._password)

        await until(answers, f"{self.name} to start")

    async def stop(self):
        await self._running.aclose()

    async def kill(self):
        if self._process.returncode is None:
            self._process.kill()
        await self.stop()

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)


async def start_brokers(folder, stack):
    """The nodes, and the variables that reach them."""
    password, cluster_id = secrets.token_hex(16), secrets.token_urlsafe(16)
    processor_password = secrets.token_hex(16)
    class_path = await cached(pinned_jars(), cache_folder())
    free = set()
    while len(free) < 2 * NODES:
        free.add(free_port())
    ports = {number: Ports(free.pop(), free.pop()) for number in range(1, NODES + 1)}
    voters = ",".join(f"{number}@{LOOPBACK}:{own.controller}" for number, own in ports.items())

    async def start(number):
        home = folder / f"broker{number}"
        home.mkdir()
        identity = {"node.id": str(number), "controller.quorum.voters": voters}
        properties = server_properties(ports[number], password, processor_password) | _REPLICATED | identity
        (home / "server.properties").write_text(render(properties))
        (home / "logging.properties").write_text(render(LOGGING))
        java = Java(class_path, home, stack.enter_context((home / "jvm.out").open("ab")))
        arguments = ("format", f"--cluster-id={cluster_id}", "--config=server.properties")
        async with java.running(_LOG_OPTION, "kafka.tools.StorageTool", *arguments) as process:
            assert await process.wait() == 0, f"see {home}"
        node = Node(home.name, java, ports[number].client, password)
        await node.start()
        stack.push_async_callback(node.kill)
        await node.ready()
        return node

    return await asyncio.gather(*map(start, ports)), {
        "HEADRACE_BROKERS": ",".join(f"{LOOPBACK}:{own.client}" for own in ports.values()),
        "HEADRACE_SASL_MECHANISM": "PLAIN",
        "HEADRACE_SASL_USERNAME": USERNAME,
        "HEADRACE_SASL_PASSWORD": password,
    }
