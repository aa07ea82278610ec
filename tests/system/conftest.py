import pytest

from tests.fakes.model import FakeModel, Reply
from tests.support.deployment import Deployment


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
