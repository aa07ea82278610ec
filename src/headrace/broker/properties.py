"""What the broker is told.

Paths are relative to its folder, because Kafka splits `log.dirs` at commas and Java's logger expands `%`.
"""

import re
from collections.abc import Mapping

from headrace.broker.ports import LOOPBACK, Ports

USERNAME = "headrace"
PROCESSOR_USERNAME = "processor"
DATA_FOLDER = "data"
LOG_FILE = "kafka.log.0"
LOG_FILE_LIMIT_BYTES = 4 * 2**20
OFFSET_RETENTION_MINUTES = 100 * 365 * 24 * 60
CLEANER_BUFFER_BYTES = 16 * 2**20
_NEEDS_ESCAPE = re.compile(r"\\|[^ -~]")

LOGGING = {
    "handlers": "java.util.logging.FileHandler",
    ".level": "WARNING",
    "java.util.logging.FileHandler.pattern": "kafka.log",
    "java.util.logging.FileHandler.limit": str(LOG_FILE_LIMIT_BYTES),
    "java.util.logging.FileHandler.count": "2",
    "java.util.logging.FileHandler.append": "true",
    "java.util.logging.FileHandler.encoding": "UTF-8",
    "java.util.logging.FileHandler.formatter": "java.util.logging.SimpleFormatter",
    "java.util.logging.SimpleFormatter.format": "%1$tF %1$tT.%1$tL %4$s %3$s: %5$s%6$s%n",
}


def server_properties(ports: Ports, password: str, processor_password: str) -> dict[str, str]:
    client, controller = f"{LOOPBACK}:{ports.client}", f"{LOOPBACK}:{ports.controller}"
    login = (
        "org.apache.kafka.common.security.plain.PlainLoginModule required "
        f'username="{USERNAME}" password="{password}" user_{USERNAME}="{password}"'
    )
    processor = f'user_{PROCESSOR_USERNAME}="{processor_password}"'
    return {
        "process.roles": "broker,controller",
        "node.id": "1",
        "log.dirs": DATA_FOLDER,
        # A static quorum stores no address, so the ports may differ from one start to the next.
        "controller.quorum.voters": f"1@{controller}",
        "listeners": f"CLIENT://{client},CONTROLLER://{controller}",
        "advertised.listeners": f"CLIENT://{client}",
        "controller.listener.names": "CONTROLLER",
        "inter.broker.listener.name": "CLIENT",
        "listener.security.protocol.map": "CLIENT:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT",
        "sasl.enabled.mechanisms": "PLAIN",
        "sasl.mechanism.inter.broker.protocol": "PLAIN",
        "sasl.mechanism.controller.protocol": "PLAIN",
        "listener.name.client.plain.sasl.jaas.config": f"{login} {processor};",
        "listener.name.controller.plain.sasl.jaas.config": f"{login};",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": f"User:{USERNAME}",
        # There is no replica, so only the disk makes an acknowledgement true.
        "log.flush.interval.messages": "1",
        "offsets.retention.minutes": str(OFFSET_RETENTION_MINUTES),
        "offsets.topic.num.partitions": "1",
        "offsets.topic.replication.factor": "1",
        "transaction.state.log.replication.factor": "1",
        "transaction.state.log.min.isr": "1",
        "share.coordinator.state.topic.replication.factor": "1",
        "share.coordinator.state.topic.min.isr": "1",
        "auto.create.topics.enable": "false",
        "group.initial.rebalance.delay.ms": "0",
        "group.min.session.timeout.ms": "1000",
        # After a crash the node can't register again until its old session has expired.
        "broker.session.timeout.ms": "1500",
        "broker.heartbeat.interval.ms": "300",
        # By default an idle node writes and syncs a record twice a second, for followers to measure lag by.
        "metadata.max.idle.interval.ms": "0",
        "log.cleaner.dedupe.buffer.size": str(CLEANER_BUFFER_BYTES),
        "num.network.threads": "1",
        "num.io.threads": "4",
    }


def render(properties: Mapping[str, str]) -> str:
    """A Java properties file, which Kafka reads as Latin-1."""
    return "".join(f"{name}={_NEEDS_ESCAPE.sub(_escape, value)}\n" for name, value in properties.items())


def _escape(match: re.Match[str]) -> str:
    return "".join(f"\\u{unit}" for unit in match[0].encode("utf-16-be").hex(" ", 2).split())
