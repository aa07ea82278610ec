"""Real brokers for tests."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Self

from aiokafka.admin import AIOKafkaAdminClient

from headrace.errors import HeadraceError
from headrace.kafka.connection import client_options
from headrace.settings import Cluster

REDPANDA_IMAGE = "redpandadata/redpanda:v26.2.1"
REDPANDA_START_LIMIT_SECONDS = 60
QUICK_LOG_CLEANING = {
    "log.cleaner.backoff.ms": "100",
    "log.retention.check.interval.ms": "500",
    "log.initial.task.delay.ms": "0",
}


class KafkaBroker:
    """The embedded broker, owned by a subprocess. After a stop or a kill it starts again on its data."""

    def __init__(self, folder: Path, properties: Mapping[str, str] | None = None) -> None:
        self.folder = folder
        self.properties = dict(properties or {})
        self.env: dict[str, str] = {}
        self.pid = 0
        self.owner: subprocess.Popen[bytes] | None = None

    def start(self) -> Self:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("HEADRACE_")}
        if mirror := os.environ.get("HEADRACE_MAVEN_MIRROR"):
            inherited["HEADRACE_MAVEN_MIRROR"] = mirror
        self.owner = subprocess.Popen(
            [
                sys.executable,
                "-P",
                Path(__file__).with_name("broker_process.py"),
                json.dumps(self.properties),
            ],
            env=inherited | {"HEADRACE_HOME": str(self.folder)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self.owner.stdout
        report = json.loads(self.owner.stdout.readline() or '{"error": "The broker\'s owner crashed"}')
        if "error" in report:
            self.stop()
            raise HeadraceError(report["error"])
        self.pid = report["pid"]
        self.env = {name: value for name, value in report["env"].items() if name.startswith("HEADRACE_")}
        return self

    def stop(self) -> None:
        if self.owner:
            self.owner.communicate()
            self.owner = None

    def kill(self) -> None:
        """kill -9 the JVM."""
        os.kill(self.pid, signal.SIGKILL)
        self.stop()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()


class Redpanda:
    def __init__(self, address: str, schema_registry: str) -> None:
        self.schema_registry = schema_registry
        self.env = {"HEADRACE_BROKERS": address, "HEADRACE_SESSION_TIMEOUT_SECONDS": "3"}


@contextmanager
def redpanda() -> Iterator[Redpanda]:
    """Redpanda in a container, which needs a Docker engine."""
    from testcontainers.community.kafka import RedpandaContainer

    container = RedpandaContainer(REDPANDA_IMAGE)
    try:
        container.start(timeout=REDPANDA_START_LIMIT_SECONDS)
        quick = {
            "group_min_session_timeout_ms": 1000,
            "log_compaction_interval_ms": 100,
            "log_segment_ms_min": 100,
        }
        for name, value in quick.items():
            result = container.exec(["rpk", "cluster", "config", "set", name, str(value)])
            assert result.exit_code == 0, result.output
        yield Redpanda(container.get_bootstrap_server(), container.get_schema_registry_address())
    finally:
        container.stop()


@asynccontextmanager
async def admin_client(cluster: Cluster) -> AsyncIterator[AIOKafkaAdminClient]:
    admin = AIOKafkaAdminClient(**client_options(cluster))
    try:
        await admin.start()
        yield admin
    finally:
        await admin.close()
