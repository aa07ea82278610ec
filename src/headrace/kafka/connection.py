"""What every Kafka client needs in order to connect."""

import ssl
from typing import Any

from headrace.errors import HeadraceError
from headrace.redaction import protect
from headrace.settings import Cluster

# A consumer that asks a former leader where to start keeps asking it until its metadata is this old.
CONSUMER_METADATA_MAX_AGE_MS = 5000


def tls_context(cluster: Cluster) -> ssl.SSLContext | None:
    if not (cluster.tls or cluster.tls_ca_file or cluster.tls_cert_file):
        return None
    try:
        context = ssl.create_default_context(cafile=cluster.tls_ca_file)
        if cluster.tls_cert_file:
            context.load_cert_chain(cluster.tls_cert_file, cluster.tls_key_file)
    except ssl.SSLError as error:
        raise HeadraceError(f"a HEADRACE_TLS_*_FILE is not usable PEM: {error}") from None
    return context


def client_options(cluster: Cluster) -> dict[str, Any]:
    tls = tls_context(cluster)
    options = {
        "bootstrap_servers": list(cluster.brokers),
        "client_id": "headrace",
        "security_protocol": "SSL" if tls else "PLAINTEXT",
        "ssl_context": tls,
    }
    if cluster.sasl_password:
        protect(password := cluster.sasl_password.get_secret_value())
        options |= {
            "security_protocol": f"SASL_{options['security_protocol']}",
            "sasl_mechanism": cluster.sasl_mechanism,
            "sasl_plain_username": cluster.sasl_username,
            "sasl_plain_password": password,
        }
    return options
