"""How commands that only look at Kafka reach it."""

import logging

from headrace.broker.embedded import stored_cluster
from headrace.redaction import protect
from headrace.settings import Cluster, Settings, load


def find_cluster() -> Cluster:
    """The one in HEADRACE_BROKERS, or else this home's embedded broker."""
    cluster = load(Cluster)
    cluster = cluster if cluster.brokers else stored_cluster(load(Settings))
    if cluster.sasl_password:
        protect(cluster.sasl_password.get_secret_value())
    return cluster


def quiet_clients() -> None:
    """The command reports each fault itself, once."""
    logging.disable()
