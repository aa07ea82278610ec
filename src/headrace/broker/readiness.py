"""Tells when a starting broker can be used."""

import asyncio

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.errors import KafkaError

from headrace.broker.ports import LOOPBACK
from headrace.broker.properties import USERNAME


async def is_ready(port: int, password: str) -> bool:
    """Whether the broker takes our password, lists itself, and would create a topic."""
    if not await _is_listening(port):
        return False
    admin = AIOKafkaAdminClient(
        bootstrap_servers=f"{LOOPBACK}:{port}",
        security_protocol="SASL_PLAINTEXT",
        sasl_mechanism="PLAIN",
        sasl_plain_username=USERNAME,
        sasl_plain_password=password,
    )
    try:
        await admin.start()
        answer = await admin.create_topics([NewTopic("readiness-probe", 1, 1)], validate_only=True)
    except (KafkaError, OSError):
        return False
    finally:
        await admin.close()
    return all(error_code == 0 for _, error_code, *_ in answer.topic_errors)


async def _is_listening(port: int) -> bool:
    # Asked first, because aiokafka logs an error for each refused connection.
    try:
        _, writer = await asyncio.open_connection(LOOPBACK, port)
    except OSError:
        return False
    writer.close()
    return True
