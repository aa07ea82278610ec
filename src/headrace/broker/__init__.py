"""One Apache Kafka node, run as a child process."""

from headrace.broker.embedded import EmbeddedBroker, broker_environment, embedded_broker

__all__ = ["EmbeddedBroker", "broker_environment", "embedded_broker"]
