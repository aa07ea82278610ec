"""The processors' broker user reads the journal and writes `late-context`. It may do nothing else."""

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.protocol.admin import CreateAclsRequest

from headrace.broker.properties import PROCESSOR_USERNAME
from headrace.errors import HeadraceError
from headrace.kafka.connection import client_options
from headrace.rights import GROUP_PREFIX
from headrace.settings import Cluster

# Codes of Kafka's protocol.
_TOPIC, _GROUP = 2, 3
_LITERAL, _PREFIXED = 3, 4
_READ, _WRITE = 3, 4
_ALLOW = 3

_GRANTS = (
    (_TOPIC, "journal", _LITERAL, _READ),
    (_TOPIC, "blobs", _LITERAL, _READ),
    (_TOPIC, "late-context", _LITERAL, _WRITE),
    (_GROUP, GROUP_PREFIX, _PREFIXED, _READ),
)


async def grant_processor_rights(cluster: Cluster) -> None:
    admin = AIOKafkaAdminClient(**client_options(cluster))
    try:
        await admin.start()
        for kind, name, pattern, operation in _GRANTS:
            resource, user = f"{cluster.topic_prefix}.{name}", f"User:{PROCESSOR_USERNAME}"
            # aiokafka has the request, but no method that sends it.
            answer = await admin._send_request(
                CreateAclsRequest(kind, resource, pattern, user, "*", operation, _ALLOW)
            )
            for code, message in answer.creation_responses:
                if code:
                    raise HeadraceError(f"The embedded broker refused an ACL for {resource}: {message}")
    finally:
        await admin.close()
