"""The embedded broker's life, from an empty home to a clean stop.

Two locks guard a home. This process alone holds `owner.lock`, so a live owner is told from a dead one at
once. The JVM holds the lock on its output file, so a new owner can wait for a dead owner's JVM to finish.
"""

import asyncio
import logging
import re
import secrets
import shutil
from asyncio.subprocess import Process
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from types import MappingProxyType

from pydantic import SecretStr

from headrace.broker.acls import grant_processor_rights
from headrace.broker.jars import cache_folder, cached, pinned_jars
from headrace.broker.jvm import STOP_LIMIT_SECONDS, Java
from headrace.broker.ports import LOOPBACK, choose_ports, stored_ports
from headrace.broker.properties import (
    DATA_FOLDER,
    LOG_FILE,
    LOGGING,
    PROCESSOR_USERNAME,
    USERNAME,
    render,
    server_properties,
)
from headrace.broker.readiness import is_ready
from headrace.errors import HeadraceError
from headrace.files import locked, publish, write_private
from headrace.settings import Cluster, Settings, load, stored_secret

DEFAULT_PARTITIONS = 4
DEFAULT_SESSION_TIMEOUT_SECONDS = 3
# A killed process keeps its locks until the kernel has freed its memory.
DYING_OWNER_WAIT_SECONDS = 0.5
OLD_JVM_WAIT_SECONDS = 2 * STOP_LIMIT_SECONDS
START_LIMIT_SECONDS = 300  # after a crash, Kafka first checks its newest log segments
READY_POLL_SECONDS = 0.03
OUTPUT_FILE = "jvm.out"
PROCESSOR_PASSWORD_FILE = "processor-password"
_LOG_OPTION = "-Djava.util.logging.config.file=logging.properties"


class EmbeddedBroker:
    def __init__(self, cluster: Cluster, process: Process, log_file: Path) -> None:
        self.cluster = cluster
        self.pid = process.pid
        self.log_file = log_file
        self._process = process

    async def exited(self) -> None:
        await self._process.wait()


@asynccontextmanager
async def embedded_broker(
    settings: Settings, properties: Mapping[str, str] = MappingProxyType({})
) -> AsyncIterator[EmbeddedBroker]:
    """Run this home's broker, which is ready for use on entry. `properties` override the server's."""
    async with AsyncExitStack() as stack:
        client_log = logging.getLogger("aiokafka.conn")
        client_log.addFilter(_is_not_the_cleartext_warning)
        stack.callback(client_log.removeFilter, _is_not_the_cleartext_warning)
        try:
            broker = await _start(settings, properties, stack)
        except OSError as error:
            raise HeadraceError(f"The embedded broker can't start: {error}") from None
        yield broker


def stored_cluster(settings: Settings) -> Cluster:
    """How to reach this home's broker, from another process."""
    folder = settings.home / "broker"
    if not (ports := stored_ports(folder / "ports")):
        raise HeadraceError(
            f"No embedded broker has run in {settings.home}; start `headrace up` or `headrace broker` first"
        )
    return _cluster(ports.client, stored_secret(folder / "password"))


def broker_environment(settings: Settings, *, for_processor: bool = False) -> dict[str, str]:
    """The variables with which Headrace's services and rpk reach this home's broker."""
    cluster = stored_cluster(settings)
    username, file = (
        (PROCESSOR_USERNAME, PROCESSOR_PASSWORD_FILE) if for_processor else (USERNAME, "password")
    )
    address, password = cluster.brokers[0], stored_secret(settings.home / "broker" / file)
    return {
        "HEADRACE_BROKERS": address,
        "HEADRACE_SASL_MECHANISM": "PLAIN",
        "HEADRACE_SASL_USERNAME": username,
        "HEADRACE_SASL_PASSWORD": password,
        "HEADRACE_PARTITIONS": str(cluster.partitions),
        "HEADRACE_SESSION_TIMEOUT_SECONDS": f"{cluster.session_timeout_seconds:g}",
        "RPK_BROKERS": address,
        "RPK_SASL_MECHANISM": "PLAIN",
        "RPK_USER": username,
        "RPK_PASS": password,
    }


async def _start(settings: Settings, overrides: Mapping[str, str], stack: AsyncExitStack) -> EmbeddedBroker:
    folder = settings.folder("broker")
    in_use = f"Headrace is already running in {settings.home}; stop it, or set another HEADRACE_HOME"
    await stack.enter_async_context(locked(folder / "owner.lock", DYING_OWNER_WAIT_SECONDS, in_use))
    class_path = await cached(pinned_jars(), cache_folder())
    stuck = f"An earlier broker is still running in {folder}; end that java process and start again"
    output = await stack.enter_async_context(locked(folder / OUTPUT_FILE, OLD_JVM_WAIT_SECONDS, stuck))
    output.truncate(0)
    java = Java(class_path, folder, output)

    password = stored_secret(folder / "password")
    ports = choose_ports(folder / "ports")
    cluster = _cluster(ports.client, password)
    processor_password = stored_secret(folder / PROCESSOR_PASSWORD_FILE)
    properties = {**server_properties(ports, password, processor_password), **overrides}
    write_private(folder / "server.properties", render(properties))
    write_private(folder / "logging.properties", render(LOGGING))
    if not (folder / DATA_FOLDER).exists():
        await _format_storage(java, properties)

    # Compression libraries unpack themselves there, and a killed JVM leaves them behind.
    shutil.rmtree(folder / "tmp", ignore_errors=True)
    options = (f"-Djava.io.tmpdir={settings.folder('broker', 'tmp')}", _LOG_OPTION)
    process = await stack.enter_async_context(java.running(*options, "kafka.Kafka", "server.properties"))
    try:
        async with asyncio.timeout(START_LIMIT_SECONDS):
            while not await is_ready(ports.client, password):
                if process.returncode is not None:
                    raise _failure("stopped while starting", folder)
                await asyncio.sleep(READY_POLL_SECONDS)
    except TimeoutError:
        raise _failure(f"was not ready after {START_LIMIT_SECONDS} s", folder) from None
    await grant_processor_rights(cluster)
    return EmbeddedBroker(cluster, process, folder / LOG_FILE)


async def _format_storage(java: Java, properties: Mapping[str, str]) -> None:
    """Format under another name, so that a data folder exists only once it is whole."""
    draft, config = java.folder / f"{DATA_FOLDER}.new", java.folder / "format.properties"
    shutil.rmtree(draft, ignore_errors=True)
    write_private(config, render({**properties, "log.dirs": draft.name}))
    arguments = ("format", f"--cluster-id={secrets.token_urlsafe(16)}", f"--config={config.name}")
    async with java.running(_LOG_OPTION, "kafka.tools.StorageTool", *arguments) as process:
        if await process.wait() != 0:
            raise _failure("could not format its storage", java.folder)
    config.unlink()
    publish(draft, java.folder / DATA_FOLDER)


def _cluster(port: int, password: str) -> Cluster:
    given = load(Cluster)
    defaults = {"partitions": DEFAULT_PARTITIONS, "session_timeout_seconds": DEFAULT_SESSION_TIMEOUT_SECONDS}
    return given.model_copy(
        update={name: value for name, value in defaults.items() if name not in given.model_fields_set}
        | {
            "brokers": (f"{LOOPBACK}:{port}",),
            "sasl_mechanism": "PLAIN",
            "sasl_username": USERNAME,
            "sasl_password": SecretStr(password),
            "tls": False,
            "tls_ca_file": None,
            "tls_cert_file": None,
            "tls_key_file": None,
        }
    )


def _failure(what: str, folder: Path) -> HeadraceError:
    """Quote the last exception that the JVM reported, which is the innermost cause."""
    for file in (folder / OUTPUT_FILE, folder / LOG_FILE):
        text = file.read_text(errors="replace") if file.exists() else ""
        if causes := re.findall(r"\w+(?:Exception|Error): .+", text):
            return HeadraceError(f"The embedded broker {what} ({causes[-1]}); see {file}")
    return HeadraceError(f"The embedded broker {what}; see {LOG_FILE} and {OUTPUT_FILE} in {folder}")


def _is_not_the_cleartext_warning(record: logging.LogRecord) -> bool:
    """aiokafka gives it for every PLAIN connection, though these never leave the machine."""
    return record.msg != "Sending username and password in the clear"
