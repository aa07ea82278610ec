import os
import secrets
from collections.abc import Iterator

import pytest

from tests.fakes.model import FakeModel, Reply
from tests.support.deployment import Deployment
from tests.support.kafka import KafkaBroker, Redpanda, redpanda

# Each pass of the cleaner looks at every topic that earlier tests have left.
SHARED_BROKER = {"log.cleaner.backoff.ms": "1500"}


@pytest.fixture(scope="session")
def kafka(tmp_path_factory: pytest.TempPathFactory) -> Iterator[KafkaBroker | Redpanda]:
    """One broker for the whole run. A test that stops or kills a broker starts its own `KafkaBroker`."""
    if os.environ.get("HEADRACE_TEST_REDPANDA") == "1":
        with redpanda() as container:
            yield container
    else:
        with KafkaBroker(tmp_path_factory.mktemp("kafka"), SHARED_BROKER) as broker:
            yield broker


@pytest.fixture
def cluster_env(kafka: KafkaBroker | Redpanda) -> dict[str, str]:
    """Variables that reach the shared broker, under topic names that no other test uses."""
    return kafka.env | {"HEADRACE_TOPIC_PREFIX": f"test-{secrets.token_hex(4)}", "HEADRACE_PARTITIONS": "2"}


@pytest.fixture
async def model():
    """Echoes, until a test sets `model.script`."""
    async with FakeModel(lambda request: Reply(f"You said: {request.last_user_text}")) as fake:
        yield fake
        assert not fake.rejections


@pytest.fixture
async def headrace(tmp_path, cluster_env, model):
    """On the shared broker, with no process started yet."""
    async with Deployment(tmp_path, cluster_env | model.env) as deployment:
        yield deployment
